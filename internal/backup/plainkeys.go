package backup

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/plainkeys"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// NoKubernetesError is that of a command that needs objects, on data with only plain keys.
type NoKubernetesError struct{ Keys plainkeys.Census }

func (e NoKubernetesError) Error() string {
	return "the backup holds no Kubernetes data; " + describeKeys(e.Keys)
}

func describeKeys(keys plainkeys.Census) string {
	var parts []string
	for _, top := range keys.Top(5) {
		parts = append(parts, fmt.Sprintf("%.80s (%d)", top.Prefix, top.Keys))
	}
	if len(parts) == 0 {
		return "it has no plain keys"
	}
	return "the prefixes with the most keys are " + strings.Join(parts, ", ")
}

// NeedKubernetes returns a NoKubernetesError, or nil.
func (b *Backup) NeedKubernetes() error {
	if b.Summary.Keyspace.Prefix != "" {
		return nil
	}
	return &outcome.Error{Code: outcome.Refused, Err: NoKubernetesError{b.Summary.PlainKeys}}
}

// NoSuchKeys is the error for a prefix that matches nothing, which is most often a mistyped one.
func (b *Backup) NoSuchKeys(prefix string) error {
	return outcome.New(outcome.Failed, "the backup holds no key that starts with %s", plainkeys.Bytes(prefix)).
		Hint("try an earlier backup, or another prefix; in this backup, %s", describeKeys(b.Summary.PlainKeys))
}

// KeyComparison is Comparison for plain keys. Scripts read it as JSON, so fields are only ever added.
type KeyComparison struct {
	Backup Brief           `json:"backup"`
	Live   *LiveSide       `json:"live,omitempty"`
	Second *Brief          `json:"second,omitempty"`
	Prefix plainkeys.Bytes `json:"prefix"`
	objects.Counts
	Changes []KeyChange `json:"changes"`
}

// KeyChange is what a restore would do to one key. A side that lacks the key is nil.
type KeyChange struct {
	Key    plainkeys.Bytes    `json:"key"`
	Effect objects.Effect     `json:"effect"`
	Now    *plainkeys.Version `json:"now,omitempty"`
	Then   *plainkeys.Version `json:"then,omitempty"`
}

func (b *Backup) compareKeys(prefix string, past, present []plainkeys.Key) (KeyComparison, error) {
	c := KeyComparison{Backup: b.Brief(), Prefix: plainkeys.Bytes(prefix), Changes: []KeyChange{}}
	if len(past)+len(present) == 0 {
		return c, b.NoSuchKeys(prefix)
	}
	for _, change := range plainkeys.Compare(past, present) {
		effect := objects.EffectChangedBack
		if change.Then == nil {
			effect = objects.EffectDeleted
		} else if change.Now == nil {
			effect = objects.EffectRecreated
		}
		c.Add(effect)
		c.Changes = append(c.Changes, KeyChange{change.Name, effect, change.Now, change.Then})
	}
	return c, nil
}

// CompareKeysOfTwo is CompareTwo for plain keys.
func CompareKeysOfTwo(ctx context.Context, first, second OpenOptions, q plainkeys.Query, report progress.Reporter) (c KeyComparison, err error) {
	err = withBoth(ctx, first, second, report, func(first, second *Backup) error {
		past, err := q.Read(ctx, first.File)
		if err != nil {
			return err
		}
		present, err := q.Read(ctx, second.File)
		if err != nil {
			return err
		}
		c, err = first.compareKeys(q.Prefix, past, present)
		c.Second = new(second.Brief())
		return err
	})
	return c, err
}

// liveKeys is a prefix as a backup and a live member have it.
type liveKeys struct {
	member        source
	revision      int64
	past, present []plainkeys.Key
	doubts        []string
}

// readWithLive needs credentials only for the prefix, as an application's own are.
func (b *Backup) readWithLive(ctx context.Context, endpoints []etcd.Endpoint, facts *cluster.Facts, q plainkeys.Query, report progress.Reporter) (l liveKeys, err error) {
	endpoints = slices.Clone(endpoints)
	for i := range endpoints {
		endpoints[i].Readable = q.Prefix
	}
	sources, doubts, err := chooseSources(ctx, endpoints, facts, report)
	if err != nil {
		return l, err
	}
	l.member, l.doubts = sources[0], doubts
	err = progress.Do(report, "Comparing the keys", 0, func(io.Writer) (err error) {
		if l.past, err = q.Read(ctx, b.File); err == nil {
			l.present, l.revision, err = q.ReadLive(ctx, l.member.Endpoint, l.past)
		}
		return err
	})
	if etcd.Denied(err) {
		err = (&outcome.Error{Code: outcome.Failed, Err: err}).Hint("use the credentials of a user who may read every key that starts with %s", plainkeys.Bytes(q.Prefix))
	}
	return l, err
}

// CompareLiveKeys is CompareLive for plain keys.
func (b *Backup) CompareLiveKeys(ctx context.Context, endpoints []etcd.Endpoint, facts *cluster.Facts, q plainkeys.Query, report progress.Reporter) (KeyComparison, error) {
	live, err := b.readWithLive(ctx, endpoints, facts, q, report)
	if err != nil {
		return KeyComparison{}, err
	}
	if len(live.doubts) > 0 {
		report.Warn(notLatest, live.member.Name)
	}
	if !b.isOf(live.member.Status) {
		report.Warn("the backup is of another etcd: it has none of this one's members")
	}
	c, err := b.compareKeys(q.Prefix, live.past, live.present)
	c.Live = &LiveSide{live.member.Name, live.revision}
	return c, err
}

// isOf goes by the members' addresses and names too, since a restore changes every ID.
func (b *Backup) isOf(live etcd.Status) bool {
	if uid := b.Summary.Identity.UID; uid != "" && uid == live.ClusterUID || b.manifestOrEmpty().Etcd.ClusterID == live.ClusterID {
		return true
	}
	return slices.ContainsFunc(b.File.Info().Members, func(past snapshot.Member) bool {
		return slices.ContainsFunc(live.Members, func(now snapshot.Member) bool {
			return past.ID == now.ID || past.Name == now.Name && cluster.SharePeerURL(past, now)
		})
	})
}

// PutBackKeysOptions say which plain keys to put back, and how.
type PutBackKeysOptions struct {
	Prefix    string
	Overwrite bool
	Waive     []string
}

// PlanPutBackKeys reads the live keys, checks that they may be written, and changes nothing. The plan needs the backup and the facts open.
func (b *Backup) PlanPutBackKeys(ctx context.Context, endpoints []etcd.Endpoint, facts *cluster.Facts, o PutBackKeysOptions, report progress.Reporter) (*plainkeys.PutBack, error) {
	if err := plainkeys.RefuseKubernetes(o.Prefix, b.Summary.Keyspace.All(), nil); err != nil {
		return nil, err
	}
	live, err := b.readWithLive(ctx, endpoints, facts, plainkeys.Query{Prefix: o.Prefix}, report)
	if err != nil {
		return nil, err
	}
	member := live.member
	clusters, err := member.Prefixes(ctx)
	if err != nil && !etcd.Denied(err) {
		return nil, fmt.Errorf("cannot tell whether Kubernetes uses this etcd: %w", err)
	}
	clusters = append(clusters, objects.Keyspace{Prefix: member.Status.Prefix}.All()...)
	if err := plainkeys.RefuseKubernetes(o.Prefix, clusters, slices.Concat(live.past, live.present)); err != nil {
		return nil, err
	}
	switch {
	case len(live.past) == 0:
		return nil, b.NoSuchKeys(o.Prefix)
	case len(live.doubts) > 0:
		return nil, outcome.New(outcome.Refused, "the members are not one healthy cluster: there is no quorum, a CORRUPT alarm, or more than one cluster").
			Hint("name only the members of one cluster; to see what is wrong with it, run: %s", outcome.Command("etcd-restore doctor"))
	case !b.isOf(member.Status) && !slices.Contains(o.Waive, checks.SameCluster):
		return nil, outcome.New(outcome.Refused, "the backup is of another etcd than the one at %s: they have no member in common", member.URL).
			Hint("check the backup and the address; to continue anyway, add --waive %s", checks.SameCluster)
	}
	job := plainkeys.PlanPutBack(b.File, live.past, live.present, member.Endpoint, o.Overwrite)
	return job, job.Check(ctx)
}
