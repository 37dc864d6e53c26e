package changelog

import (
	"context"
	"fmt"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/signature"
)

const (
	segmentBytes = 4 << 20
	// An idle log gets a segment after this many times the allowed lag.
	idleLags = 12
	// clockJitter is more than the microseconds that are added to keep revisions apart.
	clockJitter = 10 * time.Millisecond
)

// recorder turns a lineage's revisions into segments. It outlives each watch.
type recorder struct {
	*Follower
	lineage *Lineage
	position
	// complete is a time up to which there is no write after the position.
	complete time.Time
	// clock gives each revision a later time than the previous segment. It goes back only when the writer's name changes.
	clock time.Time
	// resumed is when the watch began, or the clock went back. began is the clock at the open segment's start.
	resumed, began time.Time
	warnedOfExpiry time.Time

	// The rest is the open segment.
	open     header
	records  []byte
	opened   time.Time
	closedAt time.Time
	leases   *leases
}

func (f *Follower) newRecorder(l *Lineage, at position, complete, clock time.Time) *recorder {
	// A stored time gets a monotonic reading, so that the lag stays right whatever the clock does later.
	now := time.Now()
	r := &recorder{Follower: f, lineage: l, position: at, complete: now.Add(complete.Sub(now)), clock: clock, resumed: now, leases: newLeases()}
	if r.ahead() > clockJitter {
		r.setClockBack()
	}
	r.reopen()
	return r
}

// ahead is how far the log's times are beyond this machine's clock.
func (r *recorder) ahead() time.Duration { return time.Until(later(r.clock, r.complete.Round(0))) }

// setClockBack continues with this machine's time under a new writer name, so that a reader can keep the two clocks apart.
func (r *recorder) setClockBack() {
	now, step := time.Now(), r.ahead()
	if step > MuchDoubt {
		r.report.Warn("the change log is dated %s ahead of this machine's clock, so one of the two clocks was wrong; new writes get this machine's time", step.Round(time.Second))
	}
	r.name = randomName()
	r.clock = now.Truncate(time.Microsecond)
	r.complete = now.Add(-step)
	r.resumed = now
}

// followClock notices a clock that is set back while the follower runs.
func (r *recorder) followClock() error {
	if r.ahead() <= clockJitter {
		return nil
	}
	if len(r.records) > 0 {
		if err := r.closeSegment(); err != nil {
			return err
		}
	}
	r.setClockBack()
	r.reopen()
	return r.closeSegment()
}

func (r *recorder) reopen() {
	r.began = r.clock
	r.open = header{Lineage: r.lineage.ID, After: r.revision, AfterMark: r.mark, Since: r.complete.UTC()}
	r.records = nil
}

// record runs until the watch ends, and then closes the open segment.
func (r *recorder) record(ctx context.Context, w *watch) error {
	defer w.close()
	r.resumed = time.Now()
	err := r.receive(ctx, w)
	if len(r.records) > 0 || r.complete.After(r.closedAt) {
		if err := r.closeSegment(); err != nil {
			return err
		}
	}
	return err
}

func (r *recorder) receive(ctx context.Context, w *watch) error {
	if w.first != nil {
		if err := r.add(w, *w.first); err != nil {
			return err
		}
	}
	lag := r.options.MaxLag
	probes, ticker := w.probeEvery(min(lag/5, time.Second)), time.NewTicker(lag/50)
	defer ticker.Stop()
	// awaited is the oldest probe that the watch has not caught up with.
	var awaited *probe
	for progressed := time.Now(); ; {
		select {
		case o := <-w.revisions:
			if err := r.add(w, o); err != nil {
				return err
			}
			progressed = time.Now()
		case p := <-probes:
			if p.etcdClusterID != r.etcdClusterID {
				return broken{"the member now belongs to another cluster"}
			} else if awaited == nil {
				awaited, progressed = &p, time.Now()
			}
		case <-ticker.C:
			if awaited != nil && time.Since(progressed) > stallTimeout {
				return fmt.Errorf("etcd at %s: the watch is behind, and sent nothing for %s", w.member.URL, stallTimeout)
			}
		case <-w.ctx.Done():
			return context.Cause(w.ctx)
		}
		if err := r.followClock(); err != nil {
			return err
		}
		// A probe from before the clock went back has the old clock's time.
		if awaited != nil && awaited.time.Before(r.resumed) {
			awaited = nil
		}
		if awaited != nil && awaited.revision <= r.revision {
			if r.complete, awaited = later(r.complete, awaited.time), nil; len(r.records) == 0 {
				r.outbox.confirm(r.complete)
			}
		}
		if r.due() {
			if err := r.closeSegment(); err != nil {
				return err
			}
			r.outbox.awaitBelow(ctx, outboxBytes)
			progressed = time.Now() // The store may have delayed the watch.
		}
	}
}

// due reports whether to close the open segment. It leaves two fifths of the allowed lag for the upload.
func (r *recorder) due() bool {
	if len(r.records) > 0 {
		lag, open := r.options.MaxLag, time.Since(r.opened)
		// Writes that arrive late, as after a reconnection, have used up a part of their time. A probe is at most a fifth of the lag old.
		isLate := r.opened.Sub(r.open.Since)+open >= lag*4/5 && open >= lag/10
		return len(r.records) >= segmentBytes || isLate || open >= min(lag*3/5, longestSilence/2)
	}
	// A backup counts as a base once the log has gone past its time.
	newBase := r.bases.newest()
	return r.complete.Sub(r.closedAt) >= min(idleLags*r.options.MaxLag, longestSilence/2) || r.complete.After(newBase) && !r.closedAt.After(newBase)
}

func (r *recorder) add(w *watch, o observed) error {
	if o.Number != r.revision+1 {
		return broken{fmt.Sprintf("the cluster went from revision %d to %d, as after a restore", r.revision, o.Number)}
	}
	if err := r.followClock(); err != nil {
		return err
	}
	now := time.Now()
	if len(r.records) == 0 {
		r.opened, r.open.Since = now, r.complete.UTC()
	}
	r.clock = later(now, r.clock.Add(time.Microsecond)).Truncate(time.Microsecond)
	o.Seen, o.Doubt = r.clock, max(0, r.clock.Sub(r.complete))
	r.records = o.appendTo(r.records)
	r.revision, r.mark = o.Number, o.mark()
	for _, pair := range o.pairs {
		r.cluster.Notice(pair.GetKey(), pair.GetValue())
	}
	for _, id := range o.leases {
		r.leases.lookUp(id, w.leaseTTL)
	}
	return nil
}

func (r *recorder) closeSegment() error {
	// A replay skips a segment that has no writes, so a late TTL waits for one that has.
	if len(r.records) > 0 {
		r.open.Leases = r.leases.take(r.options.MaxLag / 10)
	}
	r.clock = later(r.clock, r.complete).Truncate(time.Microsecond)
	r.open.Last, r.open.LastMark = r.revision, r.mark
	r.open.Until, r.open.Complete = r.clock.UTC(), r.complete.UTC()
	if !r.resumed.Before(r.began) {
		r.open.Resumed = r.resumed.UTC()
	}
	signer := r.signerAt(r.clock)
	if signer != nil {
		r.open.Writer, r.open.LineageSHA256 = r.name, r.lineage.origin.sum
	}
	content, err := pack(r.open, r.records, r.options.Recipients, signer)
	if err != nil {
		return err
	}
	name := Segment{After: r.open.After, Last: r.revision, Until: r.clock, writer: r.name, signed: signer != nil}.name()
	path := r.lineage.path.Join(r.open.Until.Format(hourFolder)).Join(name)
	r.bases.grow(int64(len(content)))
	r.closedAt = later(r.clock, r.complete)
	r.reopen()
	r.outbox.add(pendingFile{path: path, content: content, revision: r.revision, complete: r.complete})
	return nil
}

// signerAt returns nil once the certificate has expired. A watch outlives its certificate, and an unsigned segment can still be used, unlike one with a wrong signature.
func (r *recorder) signerAt(t time.Time) *signature.Signer {
	signer := r.cluster.Signer()
	if signer.CanSignAt(t) {
		return signer
	}
	if signer != nil && time.Since(r.warnedOfExpiry) > time.Hour {
		r.warnedOfExpiry = time.Now()
		r.report.Warn("the certificate of %s has expired, so the change log is unsigned from now on; renew it, and restart follow", signer.Name())
	}
	return nil
}
