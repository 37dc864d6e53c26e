package objects

import (
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/kube"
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
}

// Timeline gathers the writes to objects of one name. Their type is chosen afterwards, since the writes may define it.
type Timeline struct {
	query  Query
	space  Keyspace
	keys   kube.Keyring
	types  Types
	events []Event
	latest map[ID]*Object
	// elsewhere are the other namespaces in which the name was written.
	elsewhere []string
	lineage   string
}

// Timeline decodes with the snapshot's keys and types.
func (s *Snapshot) Timeline(q Query, types Types) *Timeline {
	return &Timeline{query: q, space: s.space, keys: s.keys, types: types}
}

// Skip says that writes are missing here, so the versions before are not known.
func (t *Timeline) Skip() { t.latest = map[ID]*Object{} }

// Add takes writes in order. version is etcd's count of writes to the key, which is 0 for a deletion.
func (t *Timeline) Add(e Event, key, value []byte, version int64) {
	if e.ID = t.space.idOf(string(key)); e.Type == Definitions && version > 0 {
		t.types.define(t.space.decode(string(key), value, t.keys))
	}
	if e.Type == "" || e.Name != t.query.Name {
		return
	}
	if _, known := t.types[e.Type]; !known {
		t.types[e.Type] = newType(e.Type)
	}
	if t.query.Namespace != "" && e.Namespace != "" && e.Namespace != t.query.Namespace {
		if !slices.Contains(t.elsewhere, e.Namespace) {
			t.elsewhere = append(t.elsewhere, e.Namespace)
		}
		return
	}
	if e.Lineage != t.lineage {
		t.lineage = e.Lineage
		t.Skip()
	}
	before := t.latest[e.ID]
	if delete(t.latest, e.ID); version == 0 {
		e.What = Deleted
	} else {
		t.latest[e.ID] = t.space.decode(string(key), value, t.keys)
		e.Terminating = t.latest[e.ID].GetDeletionTimestamp() != nil
		e.What, e.Fields = describeWrite(before, t.latest[e.ID], version, e.Earliest)
	}
	t.events = append(t.events, e)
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
		if !field.IsChurn() {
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
	types, err := t.types.Resolve(t.query.Types)
	names := Names(types)
	return slices.DeleteFunc(append([]Event{}, t.events...), func(e Event) bool { return !slices.Contains(names, e.Type) }), t.elsewhere, err
}
