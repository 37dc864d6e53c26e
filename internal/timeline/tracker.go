// Package timeline tells what people did to a cluster's objects from what controllers did in turn, and groups that into bursts.
package timeline

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// Options say which writes to keep. Bursts are made from all writes, so that they are the same whatever is asked for.
type Options struct {
	Query objects.Query
	// Versions keeps each object as it was before and after a write. That takes as much memory as the objects that were written.
	Versions bool
	// Overwrite also takes back a field that someone else has changed again between two of the chosen writes.
	Overwrite bool
	// MoreKeys is called once, at the first value that the base's keys do not decrypt. It may be nil.
	MoreKeys func() kube.Keyring
}

// Moment is when a write was made.
type Moment struct {
	Revision int64
	// Time is when the write was seen, and Earliest the first moment at which it can have been made.
	Time, Earliest time.Time
	// Wanted is false for a write that only leads up to the ones that were asked for.
	Wanted bool
}

// Noise counts the writes that belong to no burst.
type Noise struct {
	objects.Churn
	Controllers int `json:"controllers"`
	OtherKeys   int `json:"otherKeys"`
}

// Add sums two counts.
func (n *Noise) Add(more Noise) {
	n.Leases, n.Events, n.StatusOnly = n.Leases+more.Leases, n.Events+more.Events, n.StatusOnly+more.StatusOnly
	n.Controllers, n.OtherKeys = n.Controllers+more.Controllers, n.OtherKeys+more.OtherKeys
}

// state is an object as it was last written.
type state struct {
	objects.Glance
	// matches is true if its labels fit the query.
	matches bool
	// stored is where the base has the object. It counts only if value is nil.
	stored snapshot.Revision
	value  []byte
	// last is the write that gave it its content, if that is one of the tracker's.
	last *write
}

// Tracker follows the objects from a base, through the writes after it.
type Tracker struct {
	options Options
	base    *objects.Snapshot
	decoder *objects.Decoder
	types   objects.Types
	objects map[string]*state
	causes  causes
	writes  []*write
	noise   Noise
	// first and last are the revisions that were wanted.
	first, last int64
	// isDifference is true if each write stands for all between two backups.
	isDifference bool
}

// Start reads a base, which must stay open while the tracker is used.
func Start(ctx context.Context, base *objects.Snapshot, o Options) (t *Tracker, err error) {
	t = &Tracker{options: o, base: base, decoder: base.Decoder(), objects: map[string]*state{}, causes: newCauses()}
	if t.types, err = base.Types(ctx); err != nil {
		return nil, err
	}
	return t, base.EachValue(ctx, func(key string, value []byte, stored snapshot.Revision) {
		if id := t.decoder.ID(key); isFollowed(id) {
			now := t.glance(key, value)
			now.stored = stored
			t.objects[key] = &now
		}
	})
}

func isFollowed(id objects.ID) bool {
	return id.Type != "" && id.Type != "leases" && id.Type != "events"
}

func (t *Tracker) glance(key string, value []byte) (s state) {
	var found labels.Set
	selector := t.options.Query.Selector
	if selector != nil {
		found = labels.Set{}
	}
	s.Glance = t.decoder.Glance(key, value, found)
	if more := t.options.MoreKeys; more != nil && s.Unread != nil && errors.Is(s.Unread, kube.ErrNoKey) {
		t.options.MoreKeys = nil
		t.decoder.AddKeys(more())
		return t.glance(key, value)
	}
	s.matches = selector == nil || s.Unread != nil || selector.Matches(found)
	return s
}

// Add takes the writes in order. value is nil for a deletion.
func (t *Tracker) Add(at Moment, key string, value []byte) {
	if at.Wanted && t.first == 0 {
		t.first = at.Revision
	}
	if at.Wanted {
		t.last = at.Revision
	}
	id := t.decoder.ID(key)
	if !isFollowed(id) {
		t.countUnfollowed(at, id, key)
		return
	}
	was := t.objects[key]
	if value == nil {
		if delete(t.objects, key); was != nil && !was.Terminating {
			t.deleted(at, id, key, was)
		}
		t.causes.gone(id)
		return
	}
	now := t.glance(key, value)
	// Only a comparison of two backups sees another object under the same name, with no deletion in between.
	if was != nil && was.UID != now.UID && was.Unread == nil && now.Unread == nil {
		t.Add(at, key, nil)
		was = nil
	}
	if t.options.Versions && t.reaches(id) && !now.IsControlledPod(id) {
		now.value = bytes.Clone(value)
	}
	if was == nil {
		was = &state{}
		t.objects[key] = was
		t.learnType(id, key, value)
	}
	switch isNew := was.UID == 0 && was.Unread == nil; {
	case now.Terminating && !was.Terminating && !isNew:
		t.deleted(at, id, key, was)
	case !now.Terminating && (isNew || now.Differs(was.Glance)):
		now.last = t.written(at, id, key, was, &now, isNew)
	default:
		if now.last = was.last; t.wants(at, id, now.matches) {
			t.noise.StatusOnly++
		}
	}
	*was = now
}

func (t *Tracker) wants(at Moment, id objects.ID, matches bool) bool {
	return at.Wanted && matches && t.reaches(id)
}

// reaches leaves out cluster-scoped objects if there are namespaces, unless they are named.
func (t *Tracker) reaches(id objects.ID) bool {
	q := t.options.Query
	return id.Within(q.Namespaces) || q.HasNames() && q.Reaches(id)
}

func (t *Tracker) countUnfollowed(at Moment, id objects.ID, key string) {
	switch {
	case !t.wants(at, id, true):
	case id.Type == "events":
		t.noise.Events++
	case id.Type == "leases" || objects.IsAPIServersLease(key):
		t.noise.Leases++
	case key != kube.CompactionKey:
		t.noise.OtherKeys++
	}
}

func (t *Tracker) learnType(id objects.ID, key string, value []byte) {
	if t.types.Meet(id.Type); id.Type == objects.Definitions {
		t.types.Define(t.decoder.Decode(key, value))
	}
}

// written records a creation or a change. It returns nil unless that is a person's, and is wanted.
func (t *Tracker) written(at Moment, id objects.ID, key string, was, now *state, isNew bool) *write {
	writer, wanted := now.Writer(was.Glance, at.Earliest), t.wants(at, id, was.matches || now.matches)
	if t.isDifference && !isNew && writer.IsController() {
		writer = objects.Manager{} // A person may have removed a field too, which leaves no trace.
	}
	if now.ByController(id, was.Glance, writer) {
		t.follows(at, id, now.Glance, wanted)
		return nil
	}
	w := &write{ID: id, key: key, what: objects.Changed, before: version{was.stored, was.value}, after: now.value, burst: t.causes.burstFor(at, id, writer.Name, isNew)}
	if isNew {
		w.what = objects.Created
	}
	t.causes.link(at, id, now.Glance, w.burst, false)
	switch {
	case !wanted:
		return nil
	case was.last != nil && was.last.burst == w.burst:
		was.last.after, was.last.last = w.after, at
		return was.last
	}
	return t.keep(at, w)
}

// deleted records the request to delete. What follows until the object is gone is a part of that.
func (t *Tracker) deleted(at Moment, id objects.ID, key string, was *state) {
	w := &write{ID: id, key: key, what: objects.Deleted, before: version{was.stored, was.value}}
	wanted := t.wants(at, id, was.matches)
	cause, hasCause := t.causes.of(at, id, was.Glance)
	// An operator removes objects in answer to an edit. What cannot be made again is shown, whoever has deleted it.
	isPrecious := id.Type == "secrets" || id.Type == objects.Claims
	answersEdit := hasCause && !cause.deleted && cause.burst != nil && was.Controlled && at.Time.Sub(cause.time) < burstGap && !isPrecious
	switch {
	case was.IsAutomatic(id), hasCause && cause.deleted && cause.burst == nil, answersEdit:
		t.causes.link(at, id, was.Glance, t.follows(at, id, was.Glance, wanted), true)
		return
	case hasCause && cause.deleted:
		w.burst, w.cascaded = cause.burst, true
	default:
		w.burst = t.causes.burstFor(at, id, "", false)
	}
	if t.causes.link(at, id, was.Glance, w.burst, true); wanted {
		t.keep(at, w)
	}
}

func (t *Tracker) keep(at Moment, w *write) *write {
	w.first, w.last = at, at
	t.writes = append(t.writes, w)
	return w
}

// follows counts a controller's write under its cause, and returns that. It returns nil if there is none.
func (t *Tracker) follows(at Moment, id objects.ID, g objects.Glance, wanted bool) *burst {
	cause, _ := t.causes.of(at, id, g)
	if cause.burst == nil {
		cause = t.causes.ownCause(at, g)
	}
	if cause.burst != nil {
		t.causes.link(at, id, g, cause.burst, false)
	}
	switch {
	case !wanted:
	case cause.burst == nil:
		t.noise.Controllers++
	default:
		cause.burst.follow(id.Type)
	}
	return cause.burst
}

// Noise counts the wanted writes that belong to no burst.
func (t *Tracker) Noise() Noise { return t.noise }

// Revisions returns the first and the last revision that was wanted, or zeros.
func (t *Tracker) Revisions() (first, last int64) { return t.first, t.last }

// chosen returns the writes to the query's types. Those are known only now, since the writes may define them.
func (t *Tracker) chosen() ([]*write, error) {
	targets, err := t.types.ResolveAll(t.options.Query.Targets)
	return slices.DeleteFunc(slices.Clone(t.writes), func(w *write) bool { return !targets.Has(w.ID) }), err
}
