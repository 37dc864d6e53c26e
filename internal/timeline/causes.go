package timeline

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/objects"
)

const (
	// burstGap ends a manager's burst. A write with no manager, such as a deletion, must be within joinGap of another to join its burst.
	burstGap, joinGap = 5 * time.Second, 2 * time.Second
	// rolloutTime is how long controllers' writes still count as a burst's consequences. It is a Deployment's default deadline.
	rolloutTime = 10 * time.Minute
)

// burst is the writes of one manager that came close together.
type burst struct {
	// manager is "" until a write shows it.
	manager      string
	began, ended time.Time
	// namespace is that of the latest write.
	namespace string
	// consequences counts controllers' writes, by type.
	consequences map[string]int
}

func (b *burst) follow(typeName string) {
	if b.consequences == nil {
		b.consequences = map[string]int{}
	}
	b.consequences[typeName]++
}

// cause is the latest thing that happened to an object. burst is nil if that was a controller's own doing.
type cause struct {
	burst   *burst
	deleted bool
	time    time.Time
}

// causes remembers the recent writes that others may follow from.
type causes struct {
	open []*burst
	// byUID is for owners. byID is for namespaces, CRDs, Services and Helm's records, which other objects know by name.
	byUID map[uint64]cause
	byID  map[objects.ID]cause
	swept time.Time
}

func newCauses() causes { return causes{byUID: map[uint64]cause{}, byID: map[objects.ID]cause{}} }

// helmRelease returns one ID for all the records of a release, and false for any other object.
func helmRelease(id objects.ID) (objects.ID, bool) {
	if id.Type != "secrets" || !strings.HasPrefix(id.Name, "sh.helm.release.v1.") {
		return id, false
	}
	id.Name = id.Name[:strings.LastIndex(id.Name, ".")]
	return id, true
}

// burstFor returns the burst that a person's write belongs to.
func (c *causes) burstFor(at Moment, id objects.ID, manager string, isNew bool) *burst {
	c.open = slices.DeleteFunc(c.open, func(b *burst) bool { return at.Time.Sub(b.ended) > burstGap })
	var found *burst
	for _, b := range c.open {
		if b.takes(at, id, manager) && (found == nil || manager == "" && b.ended.After(found.ended) || manager != "" && b.manager != "") {
			found = b
		}
	}
	// Helm creates a record at the start of each upgrade. With --wait, it changes the records only minutes later.
	if release, isRecord := helmRelease(id); isRecord && strings.EqualFold(manager, "helm") {
		if earlier := c.byID[release]; isNew && earlier.burst == found && found != nil {
			c.open, found = slices.DeleteFunc(c.open, func(b *burst) bool { return b == earlier.burst }), nil
		} else if !isNew && earlier.burst != nil && at.Time.Sub(earlier.time) < rolloutTime {
			return earlier.burst
		}
	}
	if found == nil {
		found = &burst{began: at.Time}
		c.open = append(c.open, found)
	}
	if found.ended, found.namespace = at.Time, id.Namespace; manager != "" {
		found.manager = manager
	}
	return found
}

func (b *burst) takes(at Moment, id objects.ID, manager string) bool {
	if strings.EqualFold(b.manager, manager) {
		return true
	}
	if b.manager != "" && manager != "" || at.Time.Sub(b.ended) > joinGap {
		return false
	}
	// A program that writes all the time must not be blamed for whatever else happens.
	return objects.IsTool(b.manager+manager) || b.namespace == id.Namespace && at.Time.Sub(b.began) < burstGap
}

// link records a write that others may follow from.
func (c *causes) link(at Moment, id objects.ID, g objects.Glance, to *burst, deleted bool) {
	latest := cause{to, deleted, at.Time}
	if g.UID != 0 {
		c.byUID[g.UID] = latest
	}
	if release, isRecord := helmRelease(id); isRecord && !deleted || id.Type == objects.Namespaces || id.Type == objects.Definitions || id.Type == "services" {
		c.byID[release] = latest
	}
	if at.Time.Sub(c.swept) > rolloutTime {
		c.swept = at.Time
		maps.DeleteFunc(c.byUID, func(_ uint64, old cause) bool { return !old.holds(at) })
		// A namespace or a CRD can take any time to empty.
		maps.DeleteFunc(c.byID, func(id objects.ID, old cause) bool { return !old.holds(at) && (!old.deleted || id.Type == "services") })
	}
}

func (c cause) holds(at Moment) bool {
	if c.deleted || c.burst == nil {
		return at.Time.Sub(c.time) < rolloutTime
	}
	return at.Time.Sub(c.burst.ended) < rolloutTime
}

// gone ends the deletion of a namespace or a CRD.
func (c *causes) gone(id objects.ID) {
	if id.Type == objects.Namespaces || id.Type == objects.Definitions {
		delete(c.byID, id)
	}
}

// of looks for what has happened to an object's namespace, its CRD, its owners or its Service.
func (c *causes) of(at Moment, id objects.ID, g objects.Glance) (found cause, ok bool) {
	namespace := c.byID[objects.ID{Type: objects.Namespaces, Name: id.Namespace}]
	if namespace.deleted {
		return namespace, true
	}
	if definition := c.byID[objects.ID{Type: objects.Definitions, Name: id.Type}]; definition.deleted {
		return definition, true
	}
	for _, uid := range g.Owners {
		if owner, known := c.byUID[uid]; known && owner.holds(at) && !found.deleted {
			found, ok = owner, true
		}
	}
	switch {
	case ok || len(g.Owners) > 0 || !g.IsAutomatic(id):
	case id.Type == "endpoints":
		found = c.byID[objects.ID{Type: "services", Namespace: id.Namespace, Name: id.Name}]
		ok = found.burst != nil && found.holds(at)
	default:
		found, ok = namespace, namespace.burst != nil && namespace.holds(at)
	}
	if !ok {
		return cause{}, false
	}
	return found, true
}

// ownCause is the recent write to the object itself, if there was one.
func (c *causes) ownCause(at Moment, g objects.Glance) cause {
	if own := c.byUID[g.UID]; own.holds(at) {
		return own
	}
	return cause{}
}
