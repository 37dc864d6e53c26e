package timeline

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/objects"
)

// Burst is what one manager did in one go. Scripts read it as JSON, so fields are only ever added.
type Burst struct {
	Lineage string    `json:"lineage"`
	From    time.Time `json:"from"`
	To      time.Time `json:"to"`
	// Earliest is the first moment at which the first write can have been made.
	Earliest      time.Time `json:"earliest"`
	FirstRevision int64     `json:"firstRevision"`
	LastRevision  int64     `json:"lastRevision"`
	Manager       string    `json:"manager"`
	Objects       []Object  `json:"objects"`
	// Consequences counts the writes that controllers made in turn, by type.
	Consequences map[string]int `json:"consequences,omitempty"`
	// Interleaved is true if another burst has writes among these revisions.
	Interleaved bool `json:"interleaved,omitempty"`
	// Routine is true if a program wrote the same objects in many bursts.
	Routine bool `json:"routine,omitempty"`
	// Command undoes the burst. Whoever knows the operator's flags sets it.
	Command string `json:"command"`
}

// Object is what a burst did to one object.
type Object struct {
	objects.ID
	What string `json:"event"`
	// Cascaded is true of a deletion that followed from that of a namespace, a CRD or an owner.
	Cascaded bool `json:"cascaded,omitempty"`
	// Replaced is true of a change that was made by deleting the object and creating it again.
	Replaced bool `json:"replaced,omitempty"`
	// Fields go From the value before the burst To the one after it.
	Fields []objects.Field `json:"fields,omitempty"`
	Unread string          `json:"unread,omitempty"`
}

// Count returns how many objects the burst has created, changed or deleted.
func (b Burst) Count(what string) (n int) {
	for _, o := range b.Objects {
		if o.What == what {
			n++
		}
	}
	return n
}

// Losses counts the objects that the burst has deleted, also if it has created them again.
func (b Burst) Losses() (n int) {
	for _, o := range b.Objects {
		if o.What == objects.Deleted || o.Replaced {
			n++
		}
	}
	return n
}

// Bursts returns those that have a wanted write, oldest first. With Options.Versions they have fields.
func (t *Tracker) Bursts(ctx context.Context, showSecrets bool) (bursts []Burst, err error) {
	writes, err := t.chosen()
	if err != nil {
		return nil, err
	}
	byBurst := map[*burst][]*write{}
	for _, w := range writes {
		byBurst[w.burst] = append(byBurst[w.burst], w)
	}
	for _, own := range slices.SortedFunc(maps.Values(byBurst), func(a, b []*write) int { return cmp.Compare(a[0].first.Revision, b[0].first.Revision) }) {
		b, err := t.describe(ctx, own, showSecrets)
		if err != nil {
			return nil, err
		}
		bursts = append(bursts, b)
	}
	markInterleaved(bursts)
	return slices.DeleteFunc(bursts, func(b Burst) bool { return len(b.Objects) == 0 }), nil
}

func (t *Tracker) describe(ctx context.Context, writes []*write, showSecrets bool) (Burst, error) {
	first := writes[0]
	last := slices.MaxFunc(writes, func(a, b *write) int { return cmp.Compare(a.last.Revision, b.last.Revision) }).last
	b := Burst{
		From: first.first.Time, Earliest: first.first.Earliest, To: last.Time, FirstRevision: first.first.Revision, LastRevision: last.Revision,
		Manager: cmp.Or(first.burst.manager, Unknown), Consequences: first.burst.consequences,
	}
	for _, own := range byObject(writes) {
		o := Object{ID: own[0].ID, What: netEffect(own), Cascaded: own[len(own)-1].cascaded, Replaced: replacement(own) >= 0}
		if o.What == objects.Changed && t.options.Versions {
			change, err := t.netChange(ctx, own)
			if err != nil {
				return b, err
			}
			if change.Before.Unread != nil {
				o.Unread = change.Before.Unread.Error()
			} else {
				o.Fields = objects.ForShow(o.Type, objects.Differences(change.Before.Editable(), change.After.Editable()), showSecrets)
			}
		}
		if o.What != "" {
			b.Objects = append(b.Objects, o)
		}
	}
	return b, nil
}

func markInterleaved(bursts []Burst) {
	var reached int64
	for i := range bursts {
		b := &bursts[i]
		b.Interleaved = reached >= b.FirstRevision || i+1 < len(bursts) && bursts[i+1].FirstRevision <= b.LastRevision
		reached = max(reached, b.LastRevision)
	}
}

// routineBursts is how often a program must write the same objects for that to be its routine.
const routineBursts = 5

// MarkRoutine finds the programs that keep their state in objects, as an autoscaler does in a ConfigMap.
func MarkRoutine(bursts []Burst) {
	alike := map[string][]int{}
	for i, b := range bursts {
		if objects.IsTool(b.Manager) || b.Manager == Unknown || b.Count(objects.Changed) < len(b.Objects) {
			continue
		}
		names := []string{b.Manager}
		for _, o := range b.Objects {
			names = append(names, o.String())
		}
		slices.Sort(names[1:])
		key := strings.Join(names, "\x00")
		alike[key] = append(alike[key], i)
	}
	for _, indexes := range alike {
		for _, i := range indexes {
			bursts[i].Routine = len(indexes) >= routineBursts
		}
	}
}
