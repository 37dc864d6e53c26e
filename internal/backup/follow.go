package backup

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync/atomic"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/changelog"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/store"
)

// Followed is a cluster as a follower sees it: members to watch, and a way to back it up.
type Followed struct {
	options TakeOptions
	store   store.Path
	report  progress.Reporter
	facts   *cluster.Facts
	// past is used to find the other masters when the named one is gone.
	past cluster.Past
	// live is the manifest that a backup taken now would have. It tells this cluster's backups from those of a copy.
	live atomic.Pointer[Manifest]
	// omission is as it was last seen. The health check reads it from another goroutine.
	omission atomic.Pointer[Omission]
	keys     watchedKeys
}

// NewFollowed takes the options of the base backups, which go to one store.
func NewFollowed(o TakeOptions, in store.Path, report progress.Reporter) *Followed {
	return &Followed{options: o, store: in, report: report, facts: &cluster.Facts{}}
}

// Close ends the connections.
func (f *Followed) Close() { f.facts.Close() }

// Incomplete says why the change log and its bases lack some of the cluster's objects. It returns nil if they lack no lasting objects.
func (f *Followed) Incomplete() error {
	if omission := f.omission.Load(); omission != nil {
		return omission.Failure()
	}
	return nil
}

// Members implements changelog.Cluster.
func (f *Followed) Members(ctx context.Context) (members []etcd.Endpoint, best etcd.Status, err error) {
	facts := cluster.Survey(ctx, f.options.Access, cluster.ForBackup, f.past)
	sources, _, err := chooseSources(ctx, f.options.Endpoints, facts, progress.Silent{})
	if err != nil {
		facts.Close()
		return nil, best, err
	}
	f.facts.Close()
	f.facts, f.past.Members, best = facts, sources[0].Members, sources[0].Status
	f.keys.learn(facts)
	// If this fails, the next base backup tries again and reports the error.
	if omission, err := findOmission(ctx, facts, sources[0], f.options.Waive); err == nil {
		f.omission.Store(&omission)
	}
	f.live.Store(&Manifest{
		Created: time.Now(), Cluster: kube.Identity{UID: best.ClusterUID}, ControlPlane: ControlPlane{CAs: mastersCAs(facts)},
		Prefixes: objects.Keyspace{Prefix: best.Prefix}.All(), Etcd: Etcd{ClusterID: best.ClusterID, Members: best.Members},
	})
	for _, s := range sources {
		members = append(members, s.Endpoint)
	}
	// A master reaches the other members with its own client certificate.
	if f.options.Access.Local && len(f.options.Endpoints) == 0 {
		members = append(members, members[0].Peers(ctx)...)
	}
	for _, given := range f.options.Endpoints {
		if !slices.ContainsFunc(members, func(e etcd.Endpoint) bool { return e.URL == given.URL }) {
			members = append(members, given)
		}
	}
	return members, best, nil
}

// Bases implements changelog.Cluster.
func (f *Followed) Bases(ctx context.Context) ([]changelog.Base, error) {
	// A backup that cannot be read is no base, and must not keep the follower from taking one.
	found, err := readStore(ctx, f.store)
	if errors.Is(err, fs.ErrNotExist) && f.store.OnDisk() != "" {
		return nil, nil
	}
	live, entries := withNewest(cmp.Or(f.live.Load(), &Manifest{}), found.entries)
	var bases []changelog.Base
	for _, e := range entries {
		for _, base := range Bases([]Entry{e}) {
			base.Foreign = e.Cluster.UID != "" && e.Cluster.UID == live.Cluster.UID && !sameCluster(e, live)
			base.LacksKeys = !f.keys.areAmong(e.EncryptionKeys)
			bases = append(bases, base)
		}
	}
	return bases, err
}

// TakeBase implements changelog.Cluster. A backup that is stored counts, even if its drill or its prune then fails,
// unless the prune has found it damaged.
func (f *Followed) TakeBase(ctx context.Context, from etcd.Endpoint) (changelog.Base, error) {
	o := f.options
	o.Endpoints = []etcd.Endpoint{from}
	prepared, err := Prepare(ctx, o, progress.WithoutTasks{Reporter: f.report})
	if err != nil {
		return changelog.Base{}, err
	}
	defer prepared.Close()
	omission := prepared.Omission
	f.omission.Store(&omission)
	taken, err := prepared.Take(ctx)
	if taken.Manifest == nil || taken.Damage != "" {
		return changelog.Base{}, err
	}
	if err != nil && ctx.Err() == nil {
		f.report.Warn("%v", err)
	}
	return taken.base(), nil
}
