package putback

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/objects"
)

type object = unstructured.Unstructured

var (
	namespaceKind  = schema.GroupVersionKind{Version: "v1", Kind: "Namespace"}
	claimKind      = schema.GroupVersionKind{Version: "v1", Kind: "PersistentVolumeClaim"}
	definitionKind = schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}
)

var (
	// errNoAnswer ends the run, since every later object would wait as long.
	errNoAnswer  = errors.New("no answer")
	errNotServed = errors.New("the cluster does not serve")
)

// api finds each kind's path through the server's discovery.
type api struct {
	client *kube.Client
	// served has only what was found: a new CustomResourceDefinition adds to it.
	served map[schema.GroupVersionKind]resource
	// wrote is true once a write may have been stored.
	wrote bool
}

// resource is where the server has a kind.
type resource struct {
	metav1.APIResource
	version schema.GroupVersion
	// separateStatus is true if the status is a subresource.
	separateStatus bool
}

func newAPI(client *kube.Client) *api {
	return &api{client: client.Patient(), served: map[schema.GroupVersionKind]resource{}}
}

// answered tells the server's verdict on one request from a failure to reach it.
func answered(err error) error {
	if err == nil || errors.As(err, new(*kube.StatusError)) {
		return err
	}
	return fmt.Errorf("%w: %w", errNoAnswer, err)
}

// join keeps names from a backup from reaching another path (invariant 11). Empty segments are left out.
func join(segments ...string) (path string, err error) {
	for _, segment := range segments {
		if segment == "." || segment == ".." || strings.ContainsAny(segment, "/%") {
			return "", fmt.Errorf("%q cannot be a name in the API", segment)
		} else if segment != "" {
			path += "/" + url.PathEscape(segment)
		}
	}
	return path, nil
}

func root(version schema.GroupVersion) []string {
	if version.Group == "" {
		return []string{"api", version.Version}
	}
	return []string{"apis", version.Group, version.Version}
}

// read leaves into alone, and reports false, for a path that does not exist.
func (a *api) read(ctx context.Context, into any, segments ...string) (found bool, err error) {
	path, err := join(segments...)
	if err != nil {
		return false, err
	}
	if err = a.client.Get(ctx, path, into); kube.HasStatus(err, http.StatusNotFound) {
		return false, nil
	}
	return err == nil, answered(err)
}

// find falls back on another version of the group, if the one that was stored is no longer served.
func (a *api) find(ctx context.Context, kind schema.GroupVersionKind) (resource, error) {
	if r, known := a.served[kind]; known {
		return r, nil
	}
	versions := []string{kind.Version}
	for i := 0; i < len(versions); i++ {
		version := schema.GroupVersion{Group: kind.Group, Version: versions[i]}
		var list metav1.APIResourceList
		if _, err := a.read(ctx, &list, root(version)...); err != nil {
			return resource{}, err
		}
		if at := slices.IndexFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Kind == kind.Kind && !strings.Contains(r.Name, "/") }); at >= 0 {
			found := list.APIResources[at]
			separate := slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == found.Name+"/status" })
			a.served[kind] = resource{found, version, separate}
			return a.served[kind], nil
		}
		if i == 0 && kind.Group != "" {
			var group metav1.APIGroup
			if _, err := a.read(ctx, &group, "apis", kind.Group); err != nil {
				return resource{}, err
			}
			for _, other := range group.Versions {
				if other.Version != extraVersion {
					versions = append(versions, other.Version)
				}
			}
		}
	}
	return resource{}, fmt.Errorf("%w the type %s", errNotServed, kind.GroupKind())
}

func (r resource) segments(namespace, name string) []string {
	if r.Namespaced {
		return append(root(r.version), "namespaces", namespace, r.Name, name)
	}
	return append(root(r.version), r.Name, name)
}

// get returns nil for an object that does not exist.
func (a *api) get(ctx context.Context, kind schema.GroupVersionKind, id objects.ID) (*object, error) {
	r, err := a.find(ctx, kind)
	if err != nil || id.Name == "" || r.Namespaced && id.Namespace == "" {
		return nil, err
	}
	live := &object{}
	if found, err := a.read(ctx, live, r.segments(id.Namespace, id.Name)...); !found {
		return nil, err
	}
	return live, nil
}

// getIfServed also returns nil if the cluster does not have the type.
func (a *api) getIfServed(ctx context.Context, kind schema.GroupVersionKind, id objects.ID) (*object, error) {
	live, err := a.get(ctx, kind, id)
	if errors.Is(err, errNotServed) {
		return nil, nil
	}
	return live, err
}

// replicas reads an object's size as an autoscaler does. It is 0 for a type that cannot be scaled.
func (a *api) replicas(ctx context.Context, live *object) (int64, error) {
	r, err := a.find(ctx, live.GroupVersionKind())
	if err != nil {
		return 0, err
	}
	var scale object
	_, err = a.read(ctx, &scale, append(r.segments(live.GetNamespace(), live.GetName()), "scale")...)
	return number(scale.Object, "spec", "replicas"), err
}

// checkServed asks for the objects themselves, since discovery can be ahead of them.
func (a *api) checkServed(ctx context.Context, r resource) error {
	path, err := join(append(root(r.version), r.Name)...)
	if err != nil {
		return err
	}
	return answered(a.client.Get(ctx, path+"?limit=1", nil))
}

// list reads a collection in pages. The result is nil only beside an error.
func (a *api) list(ctx context.Context, segments ...string) ([]object, error) {
	path, err := join(segments...)
	if err != nil {
		return nil, err
	}
	all := []object{}
	for next, more := "", true; more; more = next != "" {
		var page unstructured.UnstructuredList
		if err := a.client.Get(ctx, path+"?limit=500&continue="+url.QueryEscape(next), &page); err != nil {
			return nil, answered(err)
		}
		all, next = append(all, page.Items...), page.GetContinue()
	}
	return all, nil
}

// write creates an object, or replaces it if it has a resource version. It returns what the server made of it.
func (a *api) write(ctx context.Context, o *object) (*object, error) {
	r, err := a.find(ctx, o.GroupVersionKind())
	if err != nil {
		return nil, err
	}
	return a.writeTo(ctx, r, o)
}

func (a *api) writeTo(ctx context.Context, r resource, o *object) (*object, error) {
	send, name := a.client.Create, ""
	if o.GetResourceVersion() != "" {
		send, name = a.client.Replace, o.GetName()
	}
	path, err := join(r.segments(o.GetNamespace(), name)...)
	if err != nil {
		return nil, err
	}
	// Nothing converts the fields, so one that the other version lacks must not be dropped in silence.
	if o.GetAPIVersion() != r.version.String() {
		o.SetAPIVersion(r.version.String())
		path += "?fieldValidation=Strict"
	}
	stored := &object{}
	return stored, a.sent(send(ctx, path, o.Object, stored))
}

// patch changes an object, provided that it still has its UID, and its resource version if one is set.
func (a *api) patch(ctx context.Context, live *object, metadata, spec map[string]any) error {
	r, err := a.find(ctx, live.GroupVersionKind())
	if err != nil {
		return err
	}
	path, err := join(r.segments(live.GetNamespace(), live.GetName())...)
	if err != nil {
		return err
	}
	if metadata["uid"] = live.GetUID(); live.GetResourceVersion() != "" {
		metadata["resourceVersion"] = live.GetResourceVersion()
	}
	patch := map[string]any{"metadata": metadata}
	if spec != nil {
		patch["spec"] = spec
	}
	return a.sent(a.client.Patch(ctx, path, patch))
}

// patchStatus writes the status subresource, provided that the object still has its UID.
func (a *api) patchStatus(ctx context.Context, live *object, status map[string]any) error {
	r, err := a.find(ctx, live.GroupVersionKind())
	if err != nil {
		return err
	}
	path, err := join(append(r.segments(live.GetNamespace(), live.GetName()), "status")...)
	if err != nil {
		return err
	}
	return a.sent(a.client.Patch(ctx, path, map[string]any{"metadata": map[string]any{"uid": live.GetUID()}, "status": status}))
}

func (a *api) sent(err error) error {
	refusal, refused := errors.AsType[*kube.StatusError](err)
	a.wrote = a.wrote || !refused || refusal.Code == http.StatusGatewayTimeout
	return answered(err)
}
