package timeline

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// version is an object's value, or else its place in the base.
type version struct {
	stored snapshot.Revision
	value  []byte
}

// write is what one burst did to one object, with no other change in between.
type write struct {
	objects.ID
	key, what   string
	first, last Moment
	burst       *burst
	// cascaded is true of a deletion that followed from that of a namespace, a CRD or an owner.
	cascaded bool
	before   version
	after    []byte
}

// byObject groups writes, in the order in which their objects first come.
func byObject(writes []*write) (groups [][]*write) {
	index := map[objects.ID]int{}
	for _, w := range writes {
		if _, known := index[w.ID]; !known {
			index[w.ID], groups = len(groups), append(groups, nil)
		}
		groups[index[w.ID]] = append(groups[index[w.ID]], w)
	}
	return groups
}

// netEffect is "" for an object that came and went. One that was deleted and created again has changed.
func netEffect(writes []*write) string {
	switch created, deleted := writes[0].what == objects.Created, writes[len(writes)-1].what == objects.Deleted; {
	case created && deleted:
		return ""
	case created:
		return objects.Created
	case deleted:
		return objects.Deleted
	}
	return objects.Changed
}

// replacement returns the index of the deletion after which an object was created again, or -1.
func replacement(writes []*write) int {
	if netEffect(writes) != objects.Changed {
		return -1
	}
	return slices.IndexFunc(writes, func(w *write) bool { return w.what == objects.Deleted })
}

// Unknown is the manager of a burst whose objects record none. A deletion never does.
const Unknown = "unknown"

// Choice narrows the wanted writes by their bursts. The zero value takes all.
type Choice struct {
	Managers []string
	// FirstBurst takes only the burst of the first write that is left.
	FirstBurst bool
}

// Changes returns what the wanted writes did to each object. It needs Options.Versions.
func (t *Tracker) Changes(ctx context.Context, c Choice) (changes []objects.NetChange, err error) {
	writes, err := t.chosen()
	if err != nil {
		return nil, err
	}
	writes = slices.DeleteFunc(writes, func(w *write) bool {
		return len(c.Managers) > 0 && !slices.ContainsFunc(c.Managers, func(name string) bool { return strings.EqualFold(name, cmp.Or(w.burst.manager, Unknown)) })
	})
	if c.FirstBurst && len(writes) > 0 {
		first := writes[0].burst
		writes = slices.DeleteFunc(writes, func(w *write) bool { return w.burst != first })
	}
	for _, own := range byObject(writes) {
		// A new claim of the same name has another disk, which no change of fields brings back.
		if i := replacement(own); i >= 0 && (own[0].Type == objects.Claims || own[0].Type == objects.Volumes) {
			own = own[:i+1]
		}
		change, err := t.netChange(ctx, own)
		if err != nil {
			return nil, err
		}
		if change.What != "" {
			changes = append(changes, change)
		}
	}
	return changes, nil
}

// Managers lists those of the bursts that have a wanted write.
func (t *Tracker) Managers() (names []string) {
	for _, w := range t.writes {
		names = append(names, cmp.Or(w.burst.manager, Unknown))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// netChange starts from the last version and takes each write back out of it. So what others wrote in between is on both sides.
func (t *Tracker) netChange(ctx context.Context, writes []*write) (c objects.NetChange, err error) {
	c = objects.NetChange{ID: writes[0].ID, What: netEffect(writes)}
	if c.What == "" {
		return c, nil
	}
	// created is the version that an earlier deletion, if there is one, is the other side of.
	var created *objects.Object
	for _, w := range slices.Backward(writes) {
		var before, after *objects.Object
		if w.what != objects.Created {
			if before, err = t.read(ctx, w.key, w.before); err != nil {
				return c, err
			}
		}
		if w.what != objects.Deleted {
			after = t.decoder.Decode(w.key, w.after)
		}
		if c.Before == nil {
			c.Before, c.After = cmp.Or(after, before), after
		}
		switch {
		case w.what == objects.Created:
			created = after
		case w.what == objects.Changed:
			t.takeOut(&c, before, after)
		case created != nil:
			t.takeOut(&c, before, created)
		}
	}
	if c.What == objects.Created {
		// What remains of the difference is what others did to the new object.
		c.Edited = c.Before.Unread == nil && len(objects.Differences(objects.WithoutControllersFields(c.Before, created).Editable(), created.Editable())) > 0
		c.Before = nil
	}
	return c, nil
}

// takeOut takes the change from before to after out of c.Before, which is a later version.
func (t *Tracker) takeOut(c *objects.NetChange, before, after *objects.Object) {
	later := c.Before
	unread := cmp.Or(later.Unread, before.Unread, after.Unread)
	if unread == nil && before.GetAPIVersion() != later.GetAPIVersion() {
		unread = fmt.Errorf("the object was stored as %.80s and then as %.80s, whose fields cannot be compared", before.GetAPIVersion(), later.GetAPIVersion())
	}
	if unread != nil {
		c.Before = &objects.Object{ID: later.ID, Unstructured: later.Unstructured, Unread: unread}
		return
	}
	if t.isDifference {
		after = objects.WithoutControllersFields(after, before)
		before = objects.WithoutRemovedControllersFields(before, after)
	}
	// A new object must keep what others have set on it, so that this shows.
	overwrite := t.options.Overwrite && c.What != objects.Created
	reverted := objects.Revert(before.Editable(), after.Editable(), later.Editable(), overwrite)
	c.Before, c.Conflicts = later.WithReverted(reverted.Object, before), append(c.Conflicts, reverted.Conflicts...)
	c.Before.SetManagedFields(before.GetManagedFields())
}

func (t *Tracker) read(ctx context.Context, key string, v version) (_ *objects.Object, err error) {
	if v.value == nil && v.stored != (snapshot.Revision{}) {
		v.value, err = t.base.ValueAt(ctx, v.stored)
	}
	return t.decoder.Decode(key, v.value), err
}
