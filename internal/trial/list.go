package trial

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// resource is a type that the API serves.
type resource struct {
	// name is PLURAL, or PLURAL.GROUP.
	name, plural, path string
}

// resources returns the types that can be listed, each in its preferred version.
func (c *Cluster) resources(ctx context.Context) (all []resource, err error) {
	var groups metav1.APIGroupList
	if err := c.client.Get(ctx, "/apis", &groups); err != nil {
		return nil, err
	}
	core := metav1.APIGroup{Versions: []metav1.GroupVersionForDiscovery{{GroupVersion: "v1"}}}
	for _, group := range append(groups.Groups, core) {
		for _, version := range group.Versions {
			root := "/apis/" + version.GroupVersion
			if group.Name == "" {
				root = "/api/v1"
			}
			var list metav1.APIResourceList
			if err := c.client.Get(ctx, root, &list); err != nil {
				return nil, fmt.Errorf("%s: %w", root, err)
			}
			for _, r := range list.APIResources {
				name := strings.TrimSuffix(r.Name+"."+group.Name, ".")
				// Listing componentstatuses would probe this machine's ports.
				if slices.Contains(r.Verbs, "list") && name != "componentstatuses" && !slices.ContainsFunc(all, func(known resource) bool { return known.name == name }) {
					all = append(all, resource{name, r.Name, root + "/" + r.Name})
				}
			}
		}
	}
	return all, nil
}

func (c *Cluster) checkDefinitions(served []resource) error {
	for _, name := range c.data.definitions {
		if !slices.ContainsFunc(served, func(r resource) bool { return r.name == name }) {
			return fmt.Errorf("the API does not serve %s", name)
		}
	}
	return nil
}

// fleeting are the types whose objects expire, or that an API server deletes by itself.
var fleeting = []string{"events", "leases", "apiservices", "flowschemas", "prioritylevelconfigurations", "ipaddresses", "servicecidrs"}

// ListAll reads every object through the API, and fails if a type has fewer than the data holds.
func (c *Cluster) ListAll(ctx context.Context) (objects, types int, err error) {
	// A refused connection is the API server's failure, and must not pass for one of this machine.
	defer func() {
		if errors.As(err, new(syscall.Errno)) {
			brief, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			err = cmp.Or(c.Wait(brief), errors.New(err.Error()))
		}
	}()
	served, err := c.resources(ctx)
	if err = cmp.Or(err, c.checkDefinitions(served)); err != nil {
		return 0, 0, err
	}
	for _, r := range served {
		// Events are served under two names.
		if slices.Contains(c.Unlistable, r.name) || r.name == "events.events.k8s.io" {
			continue
		}
		count, err := c.count(ctx, r.path)
		if err != nil {
			return 0, 0, fmt.Errorf("list %s: %w", r.name, err)
		}
		stored := c.data.stored[r.name]
		if !slices.Contains(c.data.definitions, r.name) {
			stored = max(stored, c.data.stored[r.plural]) // A built-in type's key has no group.
		}
		if count < stored && !slices.Contains(fleeting, r.plural) {
			return 0, 0, fmt.Errorf("the API lists %d %s, and the data holds %d", count, r.name, stored)
		}
		objects, types = objects+count, types+1
	}
	return objects, types, nil
}

func (c *Cluster) count(ctx context.Context, path string) (count int, err error) {
	for next := ""; ; {
		var page struct {
			Metadata metav1.ListMeta
			Items    []struct{}
		}
		if err := c.client.Get(ctx, path+"?limit=200&continue="+url.QueryEscape(next), &page); err != nil {
			return 0, err
		}
		if count, next = count+len(page.Items), page.Metadata.Continue; next == "" {
			return count, nil
		}
	}
}
