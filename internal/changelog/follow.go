package changelog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/memory"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/seal"
	"github.com/etcd-restore/etcd-restore/internal/signature"
	"github.com/etcd-restore/etcd-restore/internal/store"
)

// Options say where the log goes, and how closely it follows.
type Options struct {
	Store      store.Path
	Recipients seal.Recipients
	// MaxLag is how long a write may take to reach the store.
	MaxLag time.Duration
	// A new base is taken after BaseEvery, or after BaseAfter bytes of segments.
	BaseEvery time.Duration
	BaseAfter int64
}

// Cluster is what is followed, with its backups.
type Cluster interface {
	// Members discovers the members again. It returns the best member first, and that member's status.
	Members(ctx context.Context) ([]etcd.Endpoint, etcd.Status, error)
	// Bases returns the store's backups, newest first.
	Bases(ctx context.Context) ([]Base, error)
	TakeBase(ctx context.Context, from etcd.Endpoint) (Base, error)
	// Notice is shown each value that is recorded, and must not block.
	Notice(key, value []byte)
	// HasNewKey reports, once, that the cluster has got a new key for encryption at rest.
	HasNewKey(ctx context.Context) bool
	// Signer is nil if there is no key to sign with. It must not block.
	Signer() *signature.Signer
}

// Follower records a cluster's changes until it is stopped.
type Follower struct {
	options Options
	cluster Cluster
	report  progress.Reporter
	// name is part of each file name. It differs between followers, and changes when the clock is set back.
	name     string
	members  []etcd.Endpoint
	recorder *recorder
	outbox   *outbox
	bases    bases
	breaks   atomic.Int64
}

// NewFollower does nothing until Run.
func NewFollower(cluster Cluster, o Options, report progress.Reporter) *Follower {
	return &Follower{options: o, cluster: cluster, report: report, name: randomName(), outbox: newOutbox()}
}

// Status is how a follower is doing.
type Status struct {
	// Revision is the last revision in the store. The store has every write up to the time Complete.
	Revision int64     `json:"revision"`
	Complete time.Time `json:"complete"`
	// Base is the time of the newest base backup. It is zero until the lineage has one.
	Base time.Time `json:"base,omitzero"`
	// BaseSuspect is true while that base is suspect.
	BaseSuspect bool  `json:"baseSuspect,omitempty"`
	Waiting     int64 `json:"waitingBytes"`
	Breaks      int64 `json:"breaks"`
}

// Status may be called at any time.
func (f *Follower) Status() Status {
	s := Status{Breaks: f.breaks.Load()}
	f.bases.with(func() { s.Base, s.BaseSuspect = f.bases.created, f.bases.suspect })
	s.Revision, s.Complete, s.Waiting = f.outbox.state()
	return s
}

// flushTimeout is how long a follower that is stopped waits for the store.
const flushTimeout = 20 * time.Second

// Run fails if it cannot start. After that it retries every failure, and returns when the context ends.
func (f *Follower) Run(ctx context.Context) error {
	w, err := f.connect(ctx)
	if err != nil && ctx.Err() != nil {
		return nil // Being stopped is no failure, and nothing has been recorded yet.
	} else if err != nil {
		return err
	}
	// Test a write now, so that a read-only store fails at the start and not in a later alert.
	if first, found := f.outbox.next(); found {
		if err := first.path.WriteBytes(ctx, first.content); err != nil {
			w.close()
			return fmt.Errorf("write the change log: %w", err)
		}
		f.outbox.stored(first)
	}
	var helpers sync.WaitGroup
	defer helpers.Wait()
	sending, stopSending := context.WithCancel(context.WithoutCancel(ctx))
	defer stopSending()
	helpers.Go(func() { f.outbox.send(sending, f.report) })
	helpers.Go(func() { f.keepBases(ctx) })
	helpers.Go(func() { f.keepMerged(ctx) })

	for trouble := (outage{what: "etcd", report: f.report}); ctx.Err() == nil; {
		if err == nil {
			trouble.over()
			err = f.recorder.record(ctx, w)
			// The member that failed is tried last.
			f.members = append(slices.DeleteFunc(f.members, func(e etcd.Endpoint) bool { return e.URL == w.member.URL }), w.member)
		}
		trouble.failed(ctx, err)
		f.outbox.awaitBelow(ctx, outboxBytes)
		w, err = f.connect(ctx)
	}
	if err == nil {
		w.close()
	}
	flushing, cancel := context.WithTimeout(sending, flushTimeout)
	defer cancel()
	if !f.outbox.awaitBelow(flushing, 0) {
		return outcome.New(outcome.Failed, "the store did not accept the writes after revision %d", f.Status().Revision).
			Hint("start follow again soon: it reads those writes from etcd, unless etcd has compacted them")
	}
	return nil
}

// connect continues the lineage on any member that has its history. Only the best member can start a new lineage,
// since a master that has lost its data serves a different history.
func (f *Follower) connect(ctx context.Context) (w *watch, err error) {
	defer func() {
		if err == nil {
			f.bases.with(func() { f.bases.member, f.bases.unbroken = w.member, time.Now() })
		}
	}()
	for _, member := range f.members {
		if w, err := f.rejoin(ctx, member); err == nil || ctx.Err() != nil {
			return w, err
		}
	}
	members, best, err := f.cluster.Members(ctx)
	if err == nil && f.recorder == nil {
		err = f.resume(ctx, best)
	}
	if err != nil {
		return nil, err
	}
	f.members = members
	next := &Lineage{Format: format, Cluster: best.ClusterUID}
	if r := f.recorder; r != nil {
		w, err := f.rejoin(ctx, members[0])
		reason, isBroken := errors.AsType[broken](err)
		if !isBroken {
			if err == nil && r.closedAt.IsZero() {
				f.report.Note("Following %s: the lineage %s (one unbroken part of the change log) continues after revision %d", best.Name, r.lineage.ID, r.revision)
				err = r.closeSegment()
			}
			return w, err
		}
		next.Previous, next.PreviousRevision = r.lineage.ID, r.revision
		next.Break = reason.reason
	}
	if w, err = f.begin(ctx, members[0], next); err == nil {
		f.report.Note("Following %s: the lineage %s (one unbroken part of the change log) starts after revision %d", best.Name, next.ID, next.Revision)
	}
	return w, err
}

// rejoin resumes the watch. If another follower has extended the lineage meanwhile, and the store answers, it checks that the member has those revisions too.
func (f *Follower) rejoin(ctx context.Context, member etcd.Endpoint) (*watch, error) {
	r := f.recorder
	w, err := watchFrom(ctx, member, r.position)
	if err != nil {
		return nil, err
	}
	brief, cancel := context.WithTimeout(ctx, f.options.MaxLag+time.Second)
	defer cancel()
	stored := Lineage{ID: r.lineage.ID, path: r.lineage.path, origin: r.lineage.origin}
	if stored.listSegments(brief, 2) != nil || len(stored.segments) == 0 || stored.end().Last <= r.revision {
		return w, nil
	}
	end, err := stored.end().readFinal(brief)
	if err != nil {
		return w, nil
	}
	further, err := watchFrom(ctx, member, position{r.etcdClusterID, end.Segment.Last, end.LastMark})
	if err != nil {
		w.close()
		r.clock = later(r.clock, stored.until())
		return nil, err
	}
	further.close()
	return w, nil
}

// resume finds where the store's log of this cluster ends.
func (f *Follower) resume(ctx context.Context, best etcd.Status) error {
	// No anchor is needed, since etcd itself shows whether the log ends at one of its writes.
	log, err := read(ctx, f.options.Store, signature.Trust{}, f.report, func(l *Lineage) bool {
		return l.EtcdClusterID == best.ClusterID || l.Cluster != "" && l.Cluster == best.ClusterUID
	})
	if err != nil || len(log) == 0 {
		return err
	}
	stored, err := f.cluster.Bases(ctx)
	if err != nil {
		return err
	}
	log = slices.DeleteFunc(log, func(l *Lineage) bool {
		return l.EtcdClusterID != best.ClusterID && slices.ContainsFunc(stored, func(b Base) bool { return b.Foreign && b.EtcdClusterID == l.EtcdClusterID })
	})
	if len(log) == 0 {
		return nil
	}
	// Continuing after an unsigned end would leave a gap in what is signed.
	if signed, _ := log.signedPart(nil); len(signed) > 0 && f.cluster.Signer() != nil {
		log = signed
	}
	l := slices.MaxFunc(log, compareEnds)
	for len(l.segments) > 0 {
		last := l.end()
		c, err := last.readFinal(ctx)
		if errors.As(err, new(*Damage)) || errors.Is(err, store.ErrArchived) {
			f.report.Warn("%v; its revisions are recorded again, if etcd still has them", err)
			log.Forget(last)
			continue
		}
		// The header is all that is needed of a segment whose records do not fit in memory.
		if hasHeader := c.Format != 0; err != nil && (!hasHeader || !errors.Is(err, memory.ErrShort)) {
			return err
		}
		f.recorder = f.newRecorder(l, position{l.EtcdClusterID, last.Last, c.LastMark}, c.Complete, last.Until)
		f.bases.with(func() {
			f.bases.lineage = l
			if ranges := (Log{l}).Ranges(stored); len(ranges) > 0 && ranges[len(ranges)-1].To.Revision == last.Last {
				r := ranges[len(ranges)-1]
				f.bases.created, f.bases.since = r.NewestBase().Created, (&Plan{segments: r.chain.between(r.NewestBase().Revision, last.Last)}).Size()
				f.bases.lacksKeys = r.NewestBase().LacksKeys
				if newest := r.bases[len(r.bases)-1]; newest.Suspect {
					f.bases.created, f.bases.suspect = newest.Created, true
				}
			}
		})
		l.segments = nil // Free the list, since a follower runs for months.
	}
	return nil
}

// begin starts a lineage at the newest backup if etcd still has every write since, and otherwise now.
func (f *Follower) begin(ctx context.Context, member etcd.Endpoint, l *Lineage) (*watch, error) {
	var w *watch
	var at position
	var base time.Time
	// If the store is unavailable, the change log still starts, and waits in memory.
	stored, err := f.cluster.Bases(ctx)
	if err != nil && f.recorder == nil {
		return nil, err
	}
	stored = slices.DeleteFunc(stored, func(b Base) bool { return b.Foreign })
	// Starting from a backup older than this would give two histories for the same time.
	var ended time.Time
	if f.recorder != nil {
		ended = f.recorder.clock
	}
	if len(stored) > 0 && stored[0].Mark != "" && !stored[0].Suspect && stored[0].Created.After(ended) && stored[0].Created.Before(time.Now()) {
		at, base = position{stored[0].EtcdClusterID, stored[0].Revision, stored[0].Mark}, stored[0].Created
		w, _ = watchFrom(ctx, member, at)
	}
	if l.Started = base; w == nil {
		if w, at, l.Started, err = watchFromNow(ctx, member); err != nil {
			return nil, err
		}
		base, l.Started = time.Time{}, l.Started.UTC().Truncate(time.Millisecond)
	}
	l.ID, l.EtcdClusterID, l.Revision = fmt.Sprintf("%s-%s", l.Started.Format("20060102T150405Z"), randomName()), at.etcdClusterID, at.revision
	l.path = f.options.Store.Join(logFolder).Join(l.ID)
	text, _ := json.MarshalIndent(l, "", "  ") // It holds only text, numbers and a time.
	text = append(text, '\n')
	l.origin = &origin{lineage: l.ID, sum: sumOf(text)}
	f.outbox.add(pendingFile{path: l.path.Join(lineageFile), content: text, revision: at.revision})
	if l.Break != "" {
		f.breaks.Add(1)
		f.report.Warn("the lineage %s ends, since %s", l.Previous, l.Break)
	}
	f.bases.with(func() {
		f.bases.baseState = baseState{lineage: l, member: member, created: base, lacksKeys: len(stored) > 0 && stored[0].LacksKeys}
	})
	f.recorder = f.newRecorder(l, at, l.Started, l.Started)
	return w, f.recorder.closeSegment()
}
