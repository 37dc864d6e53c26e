package backup

import (
	"cmp"
	"context"
	"io"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// Objects opens the Kubernetes objects, with the given keys and those among the masters' files.
func (b *Backup) Objects(ctx context.Context, keys kube.Keyring, report progress.Reporter) (*objects.Snapshot, error) {
	return objects.Open(ctx, b.File, b.Summary, keys.With(b.keys), report)
}

// OfSnapshot wraps a plain snapshot so that it can be compared like a backup. The caller closes the file.
func OfSnapshot(file *snapshot.File, summary objects.Summary) *Backup {
	return &Backup{File: file, Summary: summary}
}

// Comparison is what restoring a backup would change in the live cluster, or in a later backup of it.
type Comparison struct {
	Backup Brief     `json:"backup"`
	Live   *LiveSide `json:"live,omitempty"`
	Second *Brief    `json:"second,omitempty"`
	*objects.Diff
}

// LiveSide says where the live data was read.
type LiveSide struct {
	Member   string `json:"member"`
	Revision int64  `json:"revision"`
}

// CompareOptions are objects.DiffOptions as the operator gave them.
type CompareOptions struct {
	objects.DiffOptions
	// TypeNames is a comma list, as kubectl takes it.
	TypeNames string
	Keys      kube.Keyring
	// NeedsObjects refuses two sides with no Kubernetes, where "no object would change" would mislead.
	NeedsObjects bool
}

// withBoth opens two backups at once.
func withBoth(ctx context.Context, first, second OpenOptions, report progress.Reporter, use func(first, second *Backup) error) error {
	var opened [2]*Backup
	reporters := []progress.Reporter{report, progress.WithoutTasks{Reporter: report}}
	errs := wait.Each([]OpenOptions{first, second}, func(i int, o OpenOptions) (err error) {
		opened[i], err = Open(ctx, o, reporters[i])
		return err
	})
	for _, b := range opened {
		if b != nil {
			defer b.Close()
		}
	}
	if err := cmp.Or(errs...); err != nil {
		return err
	}
	return use(opened[0], opened[1])
}

// CompareTwo compares a backup with a second backup in place of the live cluster.
func CompareTwo(ctx context.Context, first, second OpenOptions, o CompareOptions, report progress.Reporter) (c Comparison, err error) {
	err = withBoth(ctx, first, second, report, func(first, second *Backup) error {
		c = Comparison{Backup: first.Brief(), Second: new(second.Brief())}
		present, err := second.Objects(ctx, o.Keys, report)
		if err == nil {
			c.Diff, err = first.compare(ctx, present, c.Second.Cluster.UID, o, report)
		}
		return err
	})
	return c, err
}

const notLatest = "the members are not one healthy cluster, so the data on %s may not be the latest"

// CompareLive reads the member that a backup would be taken from: one of the endpoints, or else of the masters.
func (b *Backup) CompareLive(ctx context.Context, endpoints []etcd.Endpoint, facts *cluster.Facts, o CompareOptions, report progress.Reporter) (Comparison, error) {
	c := Comparison{Backup: b.Brief()}
	if space := b.Summary.Keyspace; len(space.Others) > 0 {
		endpoints = slices.Clone(endpoints)
		for i := range endpoints {
			endpoints[i].Prefix = space.Prefix
		}
	}
	sources, doubts, err := chooseSources(ctx, endpoints, facts, report)
	if err != nil {
		return c, err
	}
	best := sources[0]
	if len(doubts) > 0 {
		report.Warn(notLatest, best.Name)
	}
	o.Keys = o.Keys.With(facts.Keyring())
	live, err := objects.OpenLive(ctx, best.Endpoint, best.Status.Prefix, best.ClusterUID, o.Keys)
	if err != nil {
		return c, err
	}
	defer live.Close()
	c.Live = &LiveSide{best.Name, live.Revision()}
	c.Diff, err = b.compare(ctx, live, best.ClusterUID, o, report)
	return c, err
}

func (b *Backup) compare(ctx context.Context, present objects.Side, presentUID string, o CompareOptions, report progress.Reporter) (diff *objects.Diff, err error) {
	if err := b.NeedKubernetes(); err != nil && o.NeedsObjects && present.Keyspace().Prefix == "" {
		return nil, err
	}
	if then, now := b.Summary.Keyspace.Prefix, present.Keyspace().Prefix; then != "" && now != "" && then != now {
		report.Warn("the backup's cluster is under %s and the other side's is under %s; only the keys under %s are compared as objects", then, now, then)
	} else if uid := b.Summary.Identity.UID; uid != "" && presentUID != "" && uid != presentUID {
		report.Warn("the two sides are from different clusters, or one cluster was emptied in between")
	}
	past, err := b.Objects(ctx, o.Keys, report)
	if err != nil {
		return nil, err
	}
	if o.TypeNames != "" {
		types, err := past.TypesWith(ctx, present)
		if err != nil {
			return nil, err
		}
		chosen, err := types.Resolve(o.TypeNames)
		if err != nil {
			return nil, err
		}
		o.Types = objects.Names(chosen)
	}
	err = progress.Do(report, "Comparing the objects", 0, func(io.Writer) error {
		diff, err = objects.Compare(ctx, past, present, o.DiffOptions)
		return err
	})
	if err != nil || len(o.Namespaces) == 0 || diff.Total() > 0 {
		return diff, err
	}
	held, err := past.Find(ctx, func(id objects.ID) bool { return id.Type == objects.Namespaces && id.Within(o.Namespaces) })
	if err == nil && len(held) == 0 {
		err = outcome.New(outcome.Failed, "neither side has a namespace named %q", o.Namespaces[0]).Hint("leave -n off to see the differences in all namespaces")
	}
	return diff, err
}
