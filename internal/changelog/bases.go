package changelog

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/store"
	"github.com/etcd-restore/etcd-restore/internal/wait"
)

// bases tracks when the current lineage needs its next base backup.
type bases struct {
	mu sync.Mutex
	baseState
}

type baseState struct {
	lineage *Lineage
	member  etcd.Endpoint
	// created is the newest base's time, or zero. since counts the bytes of change log after it.
	created time.Time
	since   int64
	suspect bool
	// lacksKeys is true while the store may have no key for what is being recorded.
	lacksKeys bool
	// unbroken is when the present watch began. Any later backup belongs to this lineage.
	unbroken time.Time
}

func (b *bases) with(use func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	use()
}

func (b *bases) grow(size int64) { b.with(func() { b.since += size }) }

func (b *bases) newest() (created time.Time) {
	b.with(func() { created = b.created })
	return created
}

// keepBases takes base backups in the background, so that the watch never waits for one.
func (f *Follower) keepBases(ctx context.Context) {
	var reviewed time.Time
	for pause := time.Duration(0); ctx.Err() == nil; _ = wait.Sleep(ctx, max(pause, f.options.MaxLag/50)) {
		var was baseState
		hasNewKey := f.cluster.HasNewKey(ctx)
		f.bases.with(func() {
			f.bases.lacksKeys = f.bases.lacksKeys || hasNewKey
			was = f.bases.baseState
		})
		if f.isRecent(was.created) && was.since < f.options.BaseAfter && !was.lacksKeys {
			if was.suspect && time.Since(reviewed) > min(idleLags*f.options.MaxLag, time.Minute) {
				reviewed = time.Now()
				f.reviewSuspect(ctx, was)
			}
			continue
		}
		next, err := f.nextBase(ctx, was)
		if err != nil && ctx.Err() == nil {
			pause = min(2*pause+time.Second, time.Minute)
			f.report.Warn("the base backup failed, and is tried again in %s: %v", pause, err)
			continue
		}
		pause = 0
		f.bases.with(func() {
			if f.bases.lineage == was.lineage && err == nil {
				f.bases.created, f.bases.suspect, f.bases.lacksKeys = next.Created, next.Suspect, false
				f.bases.since -= was.since
			}
		})
	}
}

// isRecent is false for a date in the future, which would otherwise delay the next base.
func (f *Follower) isRecent(created time.Time) bool {
	return time.Since(created) < f.options.BaseEvery && !inFuture(created)
}

// reviewSuspect notices that a suspect base has been accepted, or that a good backup has followed it.
func (f *Follower) reviewSuspect(ctx context.Context, was baseState) {
	stored, _ := f.cluster.Bases(ctx) // The base stays suspect until the store answers.
	i := slices.IndexFunc(stored, func(b Base) bool { return f.canUse(b, was.lineage) && !b.Created.Before(was.created) })
	f.bases.with(func() {
		if i >= 0 && f.bases.lineage == was.lineage {
			f.bases.created, f.bases.suspect = stored[i].Created, false
		}
	})
}

func (f *Follower) canUse(b Base, l *Lineage) bool {
	return b.EtcdClusterID == l.EtcdClusterID && !b.Foreign && !b.Suspect && !b.Archived && !b.LacksKeys && f.isRecent(b.Created)
}

// nextBase takes a backup, unless a schedule or another follower has just taken one.
func (f *Follower) nextBase(ctx context.Context, was baseState) (Base, error) {
	stored, err := f.cluster.Bases(ctx)
	if err != nil {
		return Base{}, err
	}
	// For a moment a new lineage has no watch, and a backup from before its start belongs to another lineage.
	known := later(was.created, later(was.unbroken, was.lineage.Started))
	for _, b := range stored {
		if f.canUse(b, was.lineage) && b.Created.After(known) {
			return b, nil
		}
	}
	taken, err := f.cluster.TakeBase(ctx, was.member)
	if err == nil {
		f.report.Note("Took the base backup %s, at revision %d", store.Label(taken.Location), taken.Revision)
	}
	return taken, err
}
