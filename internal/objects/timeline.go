package objects

import (
	"context"
	"maps"
	"slices"
	"time"
)

// The words for what a write did. Scripts depend on them.
const (
	Created = "created"
	Changed = "changed"
	// Deleting is the request, after which finalizers may hold the object for a while. A namespace is emptied then.
	Deleting = "deleting"
	Deleted  = "deleted"
)

// Event is one write to an object.
type Event struct {
	Time     time.Time `json:"time"`
	Revision int64     `json:"revision"`
	Lineage  string    `json:"lineage"`
	ID
	What string `json:"event"`
	// Terminating is true if its deletion had been asked for by then.
	Terminating bool `json:"terminating,omitempty"`
	// Earliest is the first moment at which the write can have been made.
	Earliest time.Time `json:"earliest"`
	// Fields are the paths that changed, if the version before is known.
	Fields []string `json:"fields,omitempty"`
	// Manager made the write, if the object shows that. ByController is true if the write only follows from others.
	Manager      string `json:"manager,omitempty"`
	ByController bool   `json:"byController,omitempty"`
}

// written is one version of an object.
type written struct {
	key   string
	value []byte
}

// Timeline gathers the writes to objects of one name. Their type is chosen afterwards, since the writes may define it.
type Timeline struct {
	query   Query
	decoder *Decoder
	types   Types
	events  []Event
	latest  map[ID]written
	// unknown has the events, by index, whose version before is not in the writes.
	unknown map[int]written
	// elsewhere are the other namespaces in which the name was written.
	elsewhere []string
	lineage   string
}

// Timeline decodes with the snapshot's keys and types.
func (s *Snapshot) Timeline(q Query, types Types) *Timeline {
	return &Timeline{query: q, decoder: s.Decoder(), types: types, unknown: map[int]written{}}
}

// Skip says that writes are missing here, so the versions before are not known.
func (t *Timeline) Skip() { t.latest = map[ID]written{} }

// Add takes writes in order. version is etcd's count of writes to the key, which is 0 for a deletion.
func (t *Timeline) Add(e Event, key, value []byte, version int64) {
	if e.ID = t.decoder.ID(string(key)); e.Type == Definitions && version > 0 {
		t.types.Define(t.decoder.Decode(string(key), value))
	}
	if e.Type == "" || e.Name != t.query.Targets[0].Name {
		return
	}
	if t.types.Meet(e.Type); !t.query.Reaches(e.ID) {
		if !slices.Contains(t.elsewhere, e.Namespace) {
			t.elsewhere = append(t.elsewhere, e.Namespace)
		}
		return
	}
	if e.Lineage != t.lineage {
		t.lineage = e.Lineage
		t.Skip()
	}
	before, isKnown := t.latest[e.ID]
	if delete(t.latest, e.ID); version == 0 {
		e.What = Deleted
	} else {
		t.latest[e.ID] = written{string(key), value}
		if t.describe(&e, before.value, t.latest[e.ID], version); !isKnown && version > 1 {
			t.unknown[len(t.events)] = t.latest[e.ID]
		}
	}
	t.events = append(t.events, e)
}

func (t *Timeline) describe(e *Event, beforeValue []byte, w written, version int64) {
	var before *Object
	var was Glance
	if beforeValue != nil {
		before, was = t.decoder.Decode(w.key, beforeValue), t.decoder.Glance(w.key, beforeValue, nil)
	}
	after, now := t.decoder.Decode(w.key, w.value), t.decoder.Glance(w.key, w.value, nil)
	e.Terminating = after.GetDeletionTimestamp() != nil
	if e.What, e.Fields = describeWrite(before, after, version, e.Earliest); e.What == Created || e.What == Changed && before != nil {
		writer := now.Writer(was, e.Earliest)
		isOnlyChurn := before != nil && !now.Differs(was)
		if e.Manager, e.ByController = writer.Name, isOnlyChurn || now.ByController(e.ID, was, writer); isOnlyChurn && !writer.IsController() {
			e.Manager = ""
		}
	}
}

// Complete describes the first writes again, with the versions from before them. open calls use with the data at a revision, if it can.
func (t *Timeline) Complete(ctx context.Context, open func(lineage string, revision int64, use func(*Snapshot) error)) {
	// Each takes a replay, and a name can be in any number of namespaces.
	const mostReplays = 8
	types, _ := t.types.Resolve(t.query.Targets[0].Types) // Events reports the error.
	indexes := slices.DeleteFunc(slices.Sorted(maps.Keys(t.unknown)), func(i int) bool { return !slices.Contains(Names(types), t.events[i].Type) })
	for _, i := range indexes[max(0, len(indexes)-mostReplays):] {
		e, w := &t.events[i], t.unknown[i]
		open(e.Lineage, e.Revision-1, func(s *Snapshot) error {
			return s.values(ctx, []string{w.key}, func(_ string, before []byte) error {
				t.describe(e, before, w, 2)
				return nil
			})
		})
	}
}

func describeWrite(before, after *Object, version int64, earliest time.Time) (what string, paths []string) {
	switch {
	case version == 1:
		return Created, nil
	case after.GetDeletionTimestamp() != nil && (before == nil && askedSince(after, earliest) || before != nil && before.GetDeletionTimestamp() == nil):
		return Deleting, nil
	case before == nil || before.Unread != nil || after.Unread != nil:
		return Changed, nil
	}
	for _, field := range Differences(before.Object, after.Object) {
		if !field.IsChurn() && !field.IsBookkeeping() {
			paths = append(paths, field.Path)
		} else if field.isUnder("status") {
			paths = append(paths, "status")
		}
	}
	return Changed, slices.Compact(paths)
}

// askedSince reports whether the deletion was requested at t or later. It allows for timestamps in whole seconds,
// and for the API server's clock skew.
func askedSince(o *Object, t time.Time) bool {
	asked := o.GetDeletionTimestamp().Time
	if grace := o.GetDeletionGracePeriodSeconds(); grace != nil {
		asked = asked.Add(-time.Duration(*grace) * time.Second)
	}
	return t.Sub(asked) < 2*time.Second
}

// Events returns the events of the query's type, and other namespaces in which its name was written.
func (t *Timeline) Events() (events []Event, elsewhere []string, err error) {
	types, err := t.types.Resolve(t.query.Targets[0].Types)
	names := Names(types)
	return slices.DeleteFunc(append([]Event{}, t.events...), func(e Event) bool { return !slices.Contains(names, e.Type) }), t.elsewhere, err
}
