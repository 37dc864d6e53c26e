package doctor

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/objects"
)

// Usage is what fills one member's database. Scripts read it as JSON, so fields are only ever added.
type Usage struct {
	Member string `json:"member"`
	Size   int64  `json:"size"`
	InUse  int64  `json:"inUse"`
	// Current estimates the bytes of the keys and their values, without old revisions.
	Current int64 `json:"current"`
	// Measured is less than Keys if Problem says why the measuring ended early. The other keys are then estimated roughly, or left out.
	Keys     int64   `json:"keys"`
	Measured int64   `json:"measured"`
	Problem  string  `json:"problem,omitempty"`
	Largest  []Share `json:"largest"`
}

// Share is what one Kubernetes type, one namespace of that type, or one prefix of plain keys takes.
type Share struct {
	Name string `json:"name"`
	// Plain is true if Name is a key's prefix, or a whole key.
	Plain      bool    `json:"plain,omitempty"`
	Keys       int64   `json:"keys"`
	Bytes      int64   `json:"bytes"`
	Namespaces []Share `json:"namespaces,omitempty"`
}

const mostTypes, mostNamespaces = 5, 3

// measure returns nil unless the database is nearly full. It spares the leader, if a follower answers.
func (x *examiner) measure(ctx context.Context) *Usage {
	serving := slices.DeleteFunc(slices.Clone(x.Main()), func(m *cluster.Master) bool { return !m.Serves() })
	if len(serving) == 0 || !x.IsFull() {
		return nil
	}
	m := serving[max(0, slices.IndexFunc(serving, func(m *cluster.Master) bool { return !m.Status.Leader }))]
	ctx, cancel := x.limit(ctx, 2*x.timeout)
	defer cancel()
	t := &tally{placeOf: objects.Keyspace{Prefix: m.Status.Prefix}.PlaceOf, types: shares{}, namespaces: map[string]shares{}}
	usage := &Usage{Member: m.Name, Size: m.Status.Size, InUse: m.Status.InUse}
	view, err := m.Etcd.View(ctx)
	if err == nil {
		defer view.Close()
		usage.Keys, err = view.Weigh(ctx, etcd.Scale{
			Section: func(key string) string { return t.placeOf(key).TypePrefix },
			Part:    func(key string) string { return t.placeOf(key).Prefix },
			Add:     t.add,
		})
	}
	if ctx.Err() != nil && err != nil {
		usage.Problem = "the time ran out; allow more with --ssh-timeout"
	} else if err != nil {
		usage.Problem = err.Error()
	}
	usage.Current, usage.Measured = t.bytes, t.measured.Keys
	usage.Largest = t.types.largest(mostTypes)
	for i, share := range usage.Largest {
		usage.Largest[i].Namespaces = t.namespaces[share.Name].largest(mostNamespaces)
	}
	x.CurrentSize = t.measured.Bytes
	return usage
}

// tally adds up weights by type, and by namespace within each type.
type tally struct {
	placeOf    func(key string) objects.Place
	types      shares
	namespaces map[string]shares
	bytes      int64
	// measured leaves out the rough weights.
	measured Share
}

func (t *tally) add(w etcd.Weight) {
	place := t.placeOf(w.Key)
	t.types.add(Share{Name: cmp.Or(place.Type, place.Prefix, w.Key), Plain: place.Type == "", Keys: w.Keys, Bytes: w.Bytes})
	if t.bytes += w.Bytes; w.Rough {
		return
	}
	t.measured.Keys += w.Keys
	t.measured.Bytes += w.Bytes
	if place.Namespace != "" {
		if t.namespaces[place.Type] == nil {
			t.namespaces[place.Type] = shares{}
		}
		t.namespaces[place.Type].add(Share{Name: place.Namespace, Keys: w.Keys, Bytes: w.Bytes})
	}
}

// shares are by name.
type shares map[string]Share

func (s shares) add(more Share) {
	more.Keys += s[more.Name].Keys
	more.Bytes += s[more.Name].Bytes
	s[more.Name] = more
}

func (s shares) largest(most int) []Share {
	all := slices.AppendSeq([]Share{}, maps.Values(s))
	slices.SortFunc(all, func(a, b Share) int { return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), strings.Compare(a.Name, b.Name)) })
	return all[:min(most, len(all))]
}
