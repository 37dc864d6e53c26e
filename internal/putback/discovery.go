package putback

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/singleflight"
	"k8s.io/client-go/discovery"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/restmapper"
)

var errNotServed = errors.New("the cluster does not serve")

// resource is where the server has a kind.
type resource struct {
	schema.GroupVersionResource
	namespaced, statusSubresource bool
}

// scope drops the namespace for a cluster-scoped resource.
func (r resource) scope(namespace string) string {
	if r.namespaced {
		return namespace
	}
	return ""
}

// served caches only the kinds that were found, so the kind of a new CRD is looked up again.
type served struct {
	// found has a resource for each schema.GroupVersionKind.
	found sync.Map
	// lookups lets the objects of a wave share one.
	lookups singleflight.Group
}

// find returns where the server has a kind.
func (a *api) find(ctx context.Context, kind schema.GroupVersionKind) (_ resource, err error) {
	found, known := a.served.found.Load(kind)
	if !known {
		found, err, _ = a.served.lookups.Do(kind.String(), func() (any, error) { return a.lookUp(ctx, kind) })
	}
	r, _ := found.(resource)
	return r, err
}

// lookUp falls back on another version of the group, if the version in the backup is no longer served.
func (a *api) lookUp(ctx context.Context, kind schema.GroupVersionKind) (resource, error) {
	if err := checkNames(kind.Group, kind.Version); err != nil {
		return resource{}, err
	}
	r, err := a.discover(ctx, kind.GroupKind(), kind.Version)
	if errors.Is(err, errNotServed) && kind.Group != "" {
		var versions []string
		if versions, err = a.versionsOf(ctx, kind.Group); err == nil {
			r, err = a.discover(ctx, kind.GroupKind(), versions...)
		}
	}
	if err == nil {
		a.served.found.Store(kind, r)
	}
	return r, err
}

// versionsOf returns a group's versions in the server's order of preference, without temporaryVersion.
func (a *api) versionsOf(ctx context.Context, name string) (versions []string, err error) {
	list, err := a.discovery.ServerGroupsWithContext(ctx)
	if err != nil {
		return nil, classify(err)
	}
	for _, group := range list.Groups {
		for _, version := range group.Versions {
			if group.Name == name && version.Version != temporaryVersion {
				versions = append(versions, version.Version)
			}
		}
	}
	return versions, nil
}

// discover maps a kind in the first of the versions that has it. It asks only about that group, so an aggregated API
// that is down affects only its own objects. A version that cannot be read gives its error, and never errNotServed.
func (a *api) discover(ctx context.Context, kind schema.GroupKind, versions ...string) (resource, error) {
	group := &restmapper.APIGroupResources{Group: metav1.APIGroup{Name: kind.Group}, VersionedResources: map[string][]metav1.APIResource{}}
	var unread error
	for _, version := range versions {
		if version == "" {
			continue // The backup has an apiVersion that cannot be parsed.
		}
		list, err := a.discovery.ServerResourcesForGroupVersionWithContext(ctx, kind.WithVersion(version).GroupVersion().String())
		if err == nil {
			group.Group.Versions = append(group.Group.Versions, metav1.GroupVersionForDiscovery{Version: version})
			group.VersionedResources[version] = list.APIResources
		} else if !apierrors.IsNotFound(err) {
			unread = cmp.Or(unread, classify(err))
		}
	}
	mapping, err := restmapper.NewDiscoveryRESTMapper([]*restmapper.APIGroupResources{group}).RESTMapping(kind)
	if err != nil {
		return resource{}, cmp.Or(unread, fmt.Errorf("%w the type %s", errNotServed, kind))
	}
	isStatus := func(r metav1.APIResource) bool { return r.Name == mapping.Resource.Resource+"/status" }
	return resource{
		GroupVersionResource: mapping.Resource,
		namespaced:           mapping.Scope.Name() == meta.RESTScopeNameNamespace,
		statusSubresource:    slices.ContainsFunc(group.VersionedResources[mapping.Resource.Version], isStatus),
	}, nil
}

// namespacedResources returns all that a namespace can store. It fails if any group does not answer.
func (a *api) namespacedResources(ctx context.Context) (found []schema.GroupVersionResource, err error) {
	lists, err := a.discovery.ServerPreferredNamespacedResourcesWithContext(ctx)
	if err != nil {
		return nil, err
	}
	// What cannot be deleted, such as metrics, is not stored either.
	stored, err := discovery.GroupVersionResources(discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "delete"}}, lists))
	return slices.SortedFunc(maps.Keys(stored), func(a, b schema.GroupVersionResource) int { return strings.Compare(a.String(), b.String()) }), err
}
