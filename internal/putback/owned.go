package putback

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/etcd-restore/etcd-restore/internal/objects"
)

// addContents chooses what is deleted together with a CRD or a custom resource, recursively.
func (c *chooser) addContents(ctx context.Context) error {
	var queue []*item
	for _, it := range slices.SortedFunc(maps.Values(c.chosen), inOrder) {
		if it.Type == objects.Definitions || isCustom(it.Type) {
			queue = append(queue, it)
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		parent := queue[0]
		if parent.stored == nil {
			continue
		}
		contents, err := c.contents(ctx, parent)
		if err != nil {
			return err
		}
		for _, entry := range contents {
			it, err := c.chooseImplied(ctx, entry)
			if err != nil {
				return err
			}
			if it != nil {
				it.parent = parent
				queue = append(queue, it)
			}
		}
	}
	return nil
}

func (c *chooser) contents(ctx context.Context, parent *item) ([]objects.Entry, error) {
	if parent.Type == objects.Definitions {
		return c.customResources(parent.Name), nil
	}
	owned, err := c.ownedBy(ctx, parent.stored)
	if parent.Type == objects.Namespaces {
		return slices.Concat(owned, c.byNamespace[parent.Name]), err
	}
	return owned, err
}

// customResources are those of one CRD, in the namespaces of the query.
func (c *chooser) customResources(typeName string) (found []objects.Entry) {
	for namespace, entries := range c.byNamespace {
		if !c.options.Query.Reaches(objects.ID{Namespace: namespace}) {
			continue
		}
		for _, entry := range entries {
			if entry.Type == typeName {
				found = append(found, entry)
			}
		}
	}
	slices.SortFunc(found, func(a, b objects.Entry) int { return a.Compare(b.ID) })
	return found
}

// ownedBy looks only where the owner's objects can be: in its namespace, or anywhere if it has none.
func (c *chooser) ownedBy(ctx context.Context, owner *objects.Object) ([]objects.Entry, error) {
	namespaces := []string{owner.ID.Namespace}
	if owner.ID.Namespace == "" {
		namespaces = slices.Sorted(maps.Keys(c.byNamespace))
	}
	for _, namespace := range namespaces {
		if err := c.indexOwners(ctx, namespace); err != nil {
			return nil, err
		}
	}
	return c.owned[owner.GetUID()], nil
}

func (c *chooser) indexOwners(ctx context.Context, namespace string) error {
	if c.indexed[namespace] {
		return nil
	}
	c.indexed[namespace] = true
	for _, entry := range c.byNamespace[namespace] {
		o, err := c.snapshot.Read(ctx, entry)
		if err != nil {
			return err
		}
		if o.Unread != nil && o.GetUID() == "" {
			c.unread = append(c.unread, o)
		}
		for _, reference := range o.GetOwnerReferences() {
			c.owned[reference.UID] = append(c.owned[reference.UID], entry)
		}
	}
	return nil
}

// warnOfUnread is for objects that may have had a chosen owner. One that is chosen itself fails with its reason.
func (c *chooser) warnOfUnread() {
	left := slices.DeleteFunc(c.unread, func(o *objects.Object) bool { return c.chosen[o.ID] != nil })
	if len(left) > 0 {
		c.report.Warn("%d objects cannot be read, so they are not put back with their owners; the first is %s: %v", len(left), left[0].ID, left[0].Unread)
	}
}

// orderOwned has each custom resource wait for what it owned. Without those, its operator would create new passwords and empty disks.
func (j *Job) orderOwned() {
	for _, it := range j.byUID {
		for _, owner := range j.customOwners(it, map[types.UID]bool{it.stored.GetUID(): true}) {
			it.depth++
			owner.after = append(owner.after, it)
			if it.Type == statefulSets {
				owner.after = append(owner.after, it.needs...)
			}
		}
	}
	for _, it := range j.byUID {
		slices.SortFunc(it.after, func(a, b *item) int { return a.Compare(b.ID) })
	}
}

// customOwners returns the chosen custom resources above an object. seen ends a loop of owners.
func (j *Job) customOwners(it *item, seen map[types.UID]bool) (found []*item) {
	for _, reference := range it.stored.GetOwnerReferences() {
		owner := j.byUID[reference.UID]
		if owner == nil || seen[reference.UID] {
			continue
		}
		seen[reference.UID] = true
		if isCustom(owner.Type) {
			found = append(found, owner)
		}
		found = append(found, j.customOwners(owner, seen)...)
	}
	return found
}

// whySkipOwned skips an object that was not deleted together with its owner. If the owner still exists, its operator or a user removed the object.
func (p *pass) whySkipOwned(ctx context.Context, it *item) (*skip, error) {
	for owner := it.parent; owner != nil; owner = owner.parent {
		if !isCustom(owner.Type) {
			continue
		}
		live, err := p.api.getIfServed(ctx, owner.stored.GroupVersionKind(), p.target(owner.ID))
		if err != nil {
			return nil, err
		}
		if live != nil && live.GetUID() == owner.stored.GetUID() && live.GetDeletionTimestamp() == nil {
			return unlessNamed("the owner, %s, was not deleted, so this object was probably deleted on purpose", owner.noun()), nil
		}
	}
	return nil, nil
}
