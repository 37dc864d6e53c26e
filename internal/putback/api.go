package putback

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/objects"
)

type object = unstructured.Unstructured

// errNoAnswer ends the run, since every later object would wait as long.
var errNoAnswer = errors.New("no answer")

// api reads and writes objects of any kind.
type api struct {
	server    string
	discovery *discovery.DiscoveryClient
	dynamic   dynamic.Interface
	served    *served
	// dryRun is the option of that name in every write.
	dryRun []string
	// wrote is true once a write may have been stored.
	wrote atomic.Bool
}

func newAPI(client *kube.Client) (a *api, err error) {
	config := client.RESTConfig()
	a = &api{server: config.Host, served: &served{}}
	if a.discovery, err = discovery.NewDiscoveryClientForConfig(config); err != nil {
		return nil, err
	}
	// Aggregated discovery leaves out a version whose server is down, as if it did not exist.
	a.discovery.UseLegacyDiscovery = true
	a.dynamic, err = dynamic.NewForConfig(config)
	return a, err
}

// withDryRun returns a copy whose writes the server validates and does not store (invariant 8).
func (a *api) withDryRun() *api {
	return &api{server: a.server, discovery: a.discovery, dynamic: a.dynamic, served: a.served, dryRun: []string{metav1.DryRunAll}}
}

// withoutClientLog keeps client-go from printing to stderr the errors that it also returns.
func withoutClientLog(ctx context.Context) context.Context {
	return klog.NewContext(ctx, klog.Logger{})
}

// classify tells the server's refusal of one request from a failure to reach the server.
func classify(err error) error {
	if refusal, refused := errors.AsType[*apierrors.StatusError](err); refused {
		return &kube.StatusError{Code: int(refusal.ErrStatus.Code), Message: refusal.ErrStatus.Message}
	}
	if err != nil {
		return fmt.Errorf("%w: %w", errNoAnswer, err)
	}
	return nil
}

// checkNames keeps names from a backup from reaching another URL path (invariant 11).
// client-go checks only some of them, and its error would be taken for a server that does not answer.
func checkNames(names ...string) error {
	for _, name := range names {
		if len(rest.IsValidPathSegmentName(name)) > 0 {
			return fmt.Errorf("%q is not a valid name in the Kubernetes API", name)
		}
	}
	return nil
}

// read returns nil for an object that does not exist.
func (a *api) read(ctx context.Context, r schema.GroupVersionResource, namespace, name string, subresource ...string) (*object, error) {
	if err := checkNames(namespace, name); err != nil {
		return nil, err
	}
	live, err := a.dynamic.Resource(r).Namespace(namespace).Get(ctx, name, metav1.GetOptions{}, subresource...)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return live, classify(err)
}

// get is read for a kind that must first be looked up.
func (a *api) get(ctx context.Context, kind schema.GroupVersionKind, id objects.ID) (*object, error) {
	r, err := a.find(ctx, kind)
	if err != nil || id.Name == "" || r.namespaced && id.Namespace == "" {
		return nil, err
	}
	return a.read(ctx, r.GroupVersionResource, r.scope(id.Namespace), id.Name)
}

// getIfServed also returns nil if the cluster does not have the kind.
func (a *api) getIfServed(ctx context.Context, kind schema.GroupVersionKind, id objects.ID) (*object, error) {
	live, err := a.get(ctx, kind, id)
	if errors.Is(err, errNotServed) {
		return nil, nil
	}
	return live, err
}

// replicas reads an object's size as an autoscaler does. It is 0 for a kind that cannot be scaled.
func (a *api) replicas(ctx context.Context, live *object) (int64, error) {
	r, err := a.find(ctx, live.GroupVersionKind())
	if err != nil {
		return 0, err
	}
	scale, err := a.read(ctx, r.GroupVersionResource, live.GetNamespace(), live.GetName(), "scale")
	if scale == nil {
		return 0, err
	}
	return number(scale.Object, "spec", "replicas"), nil
}

// checkServed asks for the objects themselves, since discovery can list a version before it is served.
func (a *api) checkServed(ctx context.Context, r resource) error {
	_, err := a.dynamic.Resource(r.GroupVersionResource).List(ctx, metav1.ListOptions{Limit: 1})
	return classify(err)
}

// list reads a collection in pages. The result is nil only with an error.
func (a *api) list(ctx context.Context, r schema.GroupVersionResource, namespace string) ([]object, error) {
	all := []object{}
	options := metav1.ListOptions{Limit: 500}
	for {
		page, err := a.dynamic.Resource(r).Namespace(namespace).List(ctx, options)
		if err != nil {
			return nil, classify(err)
		}
		all = append(all, page.Items...)
		if options.Continue = page.GetContinue(); options.Continue == "" {
			return all, nil
		}
	}
}

// write creates an object, or replaces it if it has a resource version. It returns the object as the server has it.
func (a *api) write(ctx context.Context, o *object) (*object, error) {
	r, err := a.find(ctx, o.GroupVersionKind())
	if err != nil {
		return nil, err
	}
	return a.writeTo(ctx, r, o)
}

func (a *api) writeTo(ctx context.Context, r resource, o *object) (stored *object, err error) {
	// Nothing converts the fields, so the server must refuse a field that the other version lacks.
	var validation string
	if version := r.GroupVersion().String(); o.GetAPIVersion() != version {
		o.SetAPIVersion(version)
		validation = metav1.FieldValidationStrict
	}
	client := a.dynamic.Resource(r.GroupVersionResource).Namespace(r.scope(o.GetNamespace()))
	if o.GetResourceVersion() == "" {
		stored, err = client.Create(ctx, o, metav1.CreateOptions{DryRun: a.dryRun, FieldValidation: validation})
	} else {
		stored, err = client.Update(ctx, o, metav1.UpdateOptions{DryRun: a.dryRun, FieldValidation: validation})
	}
	return stored, a.recordWrite(err)
}

// patch changes an object, provided that it still has its UID, and its resource version if one is set.
func (a *api) patch(ctx context.Context, live *object, metadata, spec map[string]any) error {
	metadata["uid"] = live.GetUID()
	if live.GetResourceVersion() != "" {
		metadata["resourceVersion"] = live.GetResourceVersion()
	}
	patch := map[string]any{"metadata": metadata}
	if spec != nil {
		patch["spec"] = spec
	}
	return a.mergePatch(ctx, live, patch)
}

// patchStatus writes the status subresource, provided that the object still has its UID.
func (a *api) patchStatus(ctx context.Context, live *object, status map[string]any) error {
	return a.mergePatch(ctx, live, map[string]any{"metadata": map[string]any{"uid": live.GetUID()}, "status": status}, "status")
}

func (a *api) mergePatch(ctx context.Context, live *object, patch map[string]any, subresource ...string) error {
	r, err := a.find(ctx, live.GroupVersionKind())
	if err != nil {
		return err
	}
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	client := a.dynamic.Resource(r.GroupVersionResource).Namespace(live.GetNamespace())
	_, err = client.Patch(ctx, live.GetName(), types.MergePatchType, body, metav1.PatchOptions{DryRun: a.dryRun}, subresource...)
	return a.recordWrite(err)
}

// delete removes an object only if it is still the version that was read.
func (a *api) delete(ctx context.Context, live *object) error {
	r, err := a.find(ctx, live.GroupVersionKind())
	if err != nil {
		return err
	}
	options := metav1.DeleteOptions{
		DryRun: a.dryRun, PropagationPolicy: new(metav1.DeletePropagationBackground),
		Preconditions: &metav1.Preconditions{UID: new(live.GetUID()), ResourceVersion: new(live.GetResourceVersion())},
	}
	return a.recordWrite(a.dynamic.Resource(r.GroupVersionResource).Namespace(live.GetNamespace()).Delete(ctx, live.GetName(), options))
}

func (a *api) recordWrite(err error) error {
	err = classify(err)
	if err == nil || errors.Is(err, errNoAnswer) || kube.HasStatus(err, http.StatusGatewayTimeout) {
		a.wrote.Store(true)
	}
	return err
}
