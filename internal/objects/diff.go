package objects

import (
	"cmp"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/kube"
)

// Effect is what a restore would do to an object.
type Effect string

// The effects.
const (
	EffectDeleted     Effect = "vanish"
	EffectRecreated   Effect = "return"
	EffectChangedBack Effect = "revert"
)

// DiffOptions say what to compare, and in how much detail.
type DiffOptions struct {
	// Namespaces and Types narrow the comparison, if they are set.
	Namespaces, Types []string
	// Objects lists each change, and Fields also what differs in it.
	Objects, Fields        bool
	ShowChurn, ShowSecrets bool
}

// Diff is what a restore would change. Scripts read it as JSON, so fields are only ever added.
type Diff struct {
	Counts
	Groups []Group `json:"groups"`
	// Critical are the Nodes, PersistentVolumes, namespaces and CustomResourceDefinitions that only one side has.
	Critical []Change `json:"critical"`
	Hidden   Churn    `json:"hidden"`
	// OtherKeys counts differing keys that hold no object.
	OtherKeys int `json:"otherKeys"`
	// Unread counts the objects that cannot be decoded, and that count as changed back because their bytes differ.
	Unread  int      `json:"unread"`
	Changes []Change `json:"changes,omitempty"`
}

// Counts are numbers of objects.
type Counts struct {
	Deleted     int `json:"vanish"`
	Recreated   int `json:"return"`
	ChangedBack int `json:"revert"`
}

// Total adds them up.
func (c Counts) Total() int { return c.Deleted + c.Recreated + c.ChangedBack }

// Add counts one more.
func (c *Counts) Add(effect Effect) {
	switch effect {
	case EffectDeleted:
		c.Deleted++
	case EffectRecreated:
		c.Recreated++
	case EffectChangedBack:
		c.ChangedBack++
	}
}

// Group is the changes to one type in one namespace.
type Group struct {
	Namespace string `json:"namespace"`
	Type      string `json:"type"`
	Counts
}

// Churn counts the changes that are left out unless they are asked for.
type Churn struct {
	Leases     int `json:"leases"`
	Events     int `json:"events"`
	StatusOnly int `json:"statusOnly"`
}

// Change is what a restore would do to one object.
type Change struct {
	ID
	Effect Effect  `json:"effect"`
	Fields []Field `json:"fields,omitempty"`
	Unread string  `json:"unread,omitempty"`
}

// tally sorts differing keys into a Diff.
type tally struct {
	options DiffOptions
	space   Keyspace
	keys    kube.Keyring
	diff    Diff
	groups  map[ID]*Counts
}

func newTally(o DiffOptions, space Keyspace, keys kube.Keyring) *tally {
	return &tally{options: o, space: space, keys: keys, groups: map[ID]*Counts{}, diff: Diff{Groups: []Group{}, Critical: []Change{}}}
}

// wants reports whether a differing key must be decoded. If the key only needs counting, wants counts it.
func (t *tally) wants(key string) bool {
	id, o := t.space.idOf(key), t.options
	showChurn := o.ShowChurn || len(o.Types) > 0
	switch {
	case !id.Within(o.Namespaces) || len(o.Types) > 0 && !slices.Contains(o.Types, id.Type) || key == kube.CompactionKey || id.Type == "" && strings.Contains(key, "/ranges/"):
	case id.Type == "leases" && !showChurn, id.Type == "" && IsAPIServersLease(key):
		t.diff.Hidden.Leases++
	case id.Type == "events" && !showChurn:
		t.diff.Hidden.Events++
	case id.Type == "":
		t.diff.OtherKeys++
	default:
		return true
	}
	return false
}

func (t *tally) addOneSided(key string, effect Effect) {
	if !t.wants(key) {
		return
	}
	change := Change{ID: t.space.idOf(key), Effect: effect}
	if slices.Contains([]string{Nodes, Volumes, Namespaces, Definitions}, change.Type) {
		t.diff.Critical = append(t.diff.Critical, change)
	}
	t.add(change)
}

func (t *tally) addRewritten(key string, nowValue, thenValue []byte) {
	if !t.wants(key) {
		return
	}
	now, then := t.space.decode(key, nowValue, t.keys), t.space.decode(key, thenValue, t.keys)
	change := Change{ID: now.ID, Effect: EffectChangedBack}
	if err := cmp.Or(now.Unread, then.Unread); err != nil {
		change.Unread = err.Error()
		t.diff.Unread++
		t.add(change)
		return
	}
	fields := Differences(now.Object, then.Object)
	// Equal content can be stored as other bytes, as after a key rotation.
	if len(fields) == 0 {
		return
	}
	if !t.options.ShowChurn {
		if fields = slices.DeleteFunc(fields, Field.IsChurn); len(fields) == 0 {
			t.diff.Hidden.StatusOnly++
			return
		}
	}
	if t.options.Fields {
		for _, field := range fields {
			if !t.options.ShowSecrets && isSecret(change.Type, field.Path) {
				field.hide()
			}
			change.Fields = append(change.Fields, field)
		}
	}
	t.add(change)
}

func (t *tally) add(change Change) {
	group := ID{Type: change.Type, Namespace: change.Namespace}
	if t.groups[group] == nil {
		t.groups[group] = &Counts{}
	}
	t.groups[group].Add(change.Effect)
	t.diff.Add(change.Effect)
	if t.options.Objects || t.options.Fields {
		t.diff.Changes = append(t.diff.Changes, change)
	}
}

func (t *tally) finish() *Diff {
	d := &t.diff
	for id, counts := range t.groups {
		d.Groups = append(d.Groups, Group{id.Namespace, id.Type, *counts})
	}
	slices.SortFunc(d.Groups, func(a, b Group) int {
		return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Type, b.Type))
	})
	for _, changes := range [][]Change{d.Changes, d.Critical} {
		slices.SortFunc(changes, func(a, b Change) int { return cmp.Or(strings.Compare(a.Namespace, b.Namespace), a.Compare(b.ID)) })
	}
	return d
}
