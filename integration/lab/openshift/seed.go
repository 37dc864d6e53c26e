package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/yaml"
)

var asSeed = metav1.ApplyOptions{FieldManager: "lab-seed", Force: true}

// seed makes the API agree with what render put on the disks. Each step can be repeated.
func seed(ctx context.Context, s site) error {
	documents, err := s.documents()
	if err != nil {
		return err
	}
	var first map[string]resources
	saved, err := os.ReadFile(s.file(firstRevisionFile))
	if err != nil {
		return err
	}
	if err := json.Unmarshal(saved, &first); err != nil {
		return err
	}
	a, err := s.awaitAPI(ctx)
	if err != nil {
		return err
	}
	var steps []func(context.Context) error
	for _, document := range documents {
		steps = append(steps, func(ctx context.Context) error { return a.createObject(ctx, document) })
	}
	for _, o := range operands {
		steps = append(steps, func(ctx context.Context) error { return a.createFirstRevision(ctx, o, first[o.Name]) })
		for index := range s.Masters {
			steps = append(steps, func(ctx context.Context) error { return a.markInstalled(ctx, o, index) })
		}
	}
	for _, step := range steps {
		if err := retry(ctx, step); err != nil {
			return err
		}
	}
	return nil
}

// documents returns the CRDs and then the objects, as YAML.
func (s site) documents() ([]string, error) {
	crds, err := os.ReadDir(s.crds)
	if err != nil {
		return nil, err
	}
	var all []string
	for _, crd := range crds {
		text, err := os.ReadFile(filepath.Join(s.crds, crd.Name()))
		if err != nil {
			return nil, err
		}
		all = append(all, string(text))
	}
	topology := "HighlyAvailable"
	if len(s.Masters) == 1 {
		topology = "SingleReplica"
	}
	objects, err := expand("objects.yaml", map[string]any{
		"Operands": operands, "Masters": s.Masters, "VIP": s.VIP, "API": s.vipURL(), "Topology": topology,
		"Release": firstRelease, "ClusterID": string(uuid.NewUUID()), "Now": time.Now().UTC().Format(time.RFC3339),
	})
	return append(all, strings.Split(objects, "\n---\n")...), err
}

func (a api) createObject(ctx context.Context, document string) error {
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(document), object); err != nil {
		return err
	}
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	client := a.dynamic.Resource(resource).Namespace(object.GetNamespace())
	if _, err := client.Create(ctx, object, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("create %s %s: %w", object.GetKind(), object.GetName(), err)
	}
	// A Network has no status subresource, so its status was stored with the rest.
	if object.Object["status"] == nil || object.GetKind() == "Network" {
		return nil
	}
	_, err := client.ApplyStatus(ctx, object.GetName(), object, asSeed)
	return err
}

// createFirstRevision stores the operand's resources, and the copies that the revision controller would make.
func (a api) createFirstRevision(ctx context.Context, o operand, r resources) error {
	if err := a.applyResources(ctx, o, r, ""); err != nil {
		return err
	}
	if err := a.applyResources(ctx, o, r.pick(o.revisioned), "-1"); err != nil {
		return err
	}
	status := applycorev1.ConfigMap("revision-status-1", o.namespace()).
		WithAnnotations(map[string]string{"operator.openshift.io/revision-ready": "true"}).
		WithData(files{"revision": "1", "reason": "installation"})
	_, err := a.kube.CoreV1().ConfigMaps(o.namespace()).Apply(ctx, status, asSeed)
	return err
}

func (a api) applyResources(ctx context.Context, o operand, r resources, suffix string) error {
	core := a.kube.CoreV1()
	for name, data := range r.ConfigMaps {
		configMap := applycorev1.ConfigMap(name+suffix, o.namespace()).WithData(data)
		if _, err := core.ConfigMaps(o.namespace()).Apply(ctx, configMap, asSeed); err != nil {
			return err
		}
	}
	for name, data := range r.Secrets {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name + suffix}, StringData: data}
		if _, err := core.Secrets(o.namespace()).Create(ctx, secret, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
	return nil
}

// markInstalled is a step of its own because the CRD refuses a new node status that has a revision.
func (a api) markInstalled(ctx context.Context, o operand, index int) error {
	patch := fmt.Appendf(nil, `[{"op":"add","path":"/status/nodeStatuses/%d/currentRevision","value":1}]`, index)
	_, err := a.dynamic.Resource(o.operatorResource()).Patch(ctx, "cluster", types.JSONPatchType, patch, metav1.PatchOptions{}, "status")
	return err
}
