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
	"github.com/etcd-restore/etcd-restore/internal/signature"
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
	signing  atomic.Pointer[signing]
	// named is the newest base, which has the cluster's name.
	named atomic.Pointer[Entry]
}

// signing is who signs the change log, and whose backups count as the cluster's own. signer may be nil.
type signing struct {
	signer *signature.Signer
	trust  signature.Trust
}

// NewFollowed takes the options of the base backups, which go to one store.
func NewFollowed(o TakeOptions, in store.Path, report progress.Reporter) *Followed {
	f := &Followed{options: o, store: in, report: report, facts: &cluster.Facts{}}
	f.signing.Store(&signing{})
	return f
}

// Signer implements changelog.Cluster.
func (f *Followed) Signer() *signature.Signer { return f.signing.Load().signer }

// learnSigner takes a renewed certificate from the masters, since a watch may last longer than the one that it began with.
func (f *Followed) learnSigner(from etcd.Endpoint, facts *cluster.Facts) {
	if len(f.options.Endpoints) == 0 {
		if i := slices.IndexFunc(facts.Masters, func(m *cluster.Master) bool { return m.Status != nil }); i >= 0 {
			from = facts.Masters[i].Etcd
		}
	}
	signer := f.options.signerOf(from, facts)
	f.signing.Store(&signing{signer, trustOf(signer, facts)})
}

// Cluster returns the ID and the name of the cluster, once it has a base.
func (f *Followed) Cluster() (id, name string) {
	if e := f.named.Load(); e != nil {
		return e.ClusterID(), e.ClusterName
	}
	return "", ""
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
	f.learnSigner(sources[0].Endpoint, facts)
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
	own := f.signing.Load()
	found, err := readStore(ctx, f.store, own.trust)
	if errors.Is(err, fs.ErrNotExist) && f.store.OnDisk() != "" {
		return nil, nil
	}
	live, entries := withNewest(cmp.Or(f.live.Load(), &Manifest{}), found.entries)
	var bases []changelog.Base
	for _, e := range entries {
		for _, base := range Bases([]Entry{e}) {
			base.Foreign = e.Cluster.UID != "" && e.Cluster.UID == live.Cluster.UID && !sameCluster(e, live)
			base.LacksKeys = !f.keys.areAmong(e.EncryptionKeys)
			// A signed change log needs a base that is as trusted as itself.
			if !base.Foreign && own.signer.CanSignAt(time.Now()) && !e.isTrusted() {
				continue
			}
			if sameCluster(e, live) {
				f.named.CompareAndSwap(nil, &e)
			}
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
	f.learnSigner(from, prepared.facts)
	omission := prepared.Omission
	f.omission.Store(&omission)
	taken, err := prepared.Take(ctx)
	if taken.Manifest == nil || taken.Damage != "" {
		return changelog.Base{}, err
	}
	if err != nil && ctx.Err() == nil {
		f.report.Warn("%v", err)
	}
	f.named.Store(&taken.Entry)
	return taken.base(), nil
}
