package changelog

import (
	"context"
	"sync"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/store"
	"github.com/etcd-restore/etcd-restore/internal/wait"
)

// outboxBytes is what waits in memory while the store is unavailable. Above it the watch waits, and etcd holds the rest until it compacts.
const outboxBytes = 64 << 20

// pendingFile is a file on its way to the store. Once it is stored, the log has every write up to a revision and a time.
type pendingFile struct {
	path     store.Path
	content  []byte
	revision int64
	complete time.Time
}

// outbox stores files in order, so that a crash leaves no hole in the log.
type outbox struct {
	mu       sync.Mutex
	waiting  []pendingFile
	size     int64
	revision int64
	complete time.Time
	// added wakes the sender.
	added chan struct{}
}

func newOutbox() *outbox { return &outbox{added: make(chan struct{}, 1)} }

func (o *outbox) add(p pendingFile) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.waiting, o.size = append(o.waiting, p), o.size+int64(len(p.content))
	select {
	case o.added <- struct{}{}:
	default:
	}
}

// awaitBelow returns once no more than that many bytes wait, or the context ends.
func (o *outbox) awaitBelow(ctx context.Context, limit int64) bool {
	for ; ; _ = wait.Sleep(ctx, 20*time.Millisecond) {
		if _, _, size := o.state(); size <= limit || ctx.Err() != nil {
			return size <= limit
		}
	}
}

// confirm records that the files already added hold every write up to the given time.
func (o *outbox) confirm(complete time.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.waiting) == 0 {
		o.complete = complete
	}
}

func (o *outbox) state() (revision int64, complete time.Time, size int64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.revision, o.complete, o.size
}

func (o *outbox) next() (p pendingFile, found bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.waiting) == 0 {
		return p, false
	}
	return o.waiting[0], true
}

func (o *outbox) stored(p pendingFile) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.waiting[0] = pendingFile{}
	o.waiting = o.waiting[1:]
	o.size -= int64(len(p.content))
	o.revision = p.revision
	o.complete = later(o.complete, p.complete)
}

// send stores the waiting files, and retries each until it succeeds.
func (o *outbox) send(ctx context.Context, report progress.Reporter) {
	trouble := outage{what: "the store", report: report}
	for ctx.Err() == nil {
		p, found := o.next()
		if !found {
			select {
			case <-o.added:
			case <-ctx.Done():
			}
		} else if err := p.path.WriteBytes(ctx, p.content); err != nil {
			trouble.failed(ctx, err)
		} else {
			trouble.over()
			o.stored(p)
		}
	}
}

// outage limits the rate of retries, and of warnings, while something fails.
type outage struct {
	what          string
	report        progress.Reporter
	began, warned time.Time
}

func (o *outage) failed(ctx context.Context, err error) {
	if o.began.IsZero() {
		o.began = time.Now()
	}
	if time.Since(o.warned) > time.Minute && ctx.Err() == nil {
		o.warned = time.Now()
		o.report.Warn("%s is unavailable; retrying until it is back: %v", o.what, err)
	}
	_ = wait.Sleep(ctx, min(100*time.Millisecond+time.Since(o.began)/10, 2*time.Second))
}

func (o *outage) over() {
	if !o.began.IsZero() {
		o.report.Note("Reached %s again after %s", o.what, time.Since(o.began).Round(100*time.Millisecond))
	}
	o.began, o.warned = time.Time{}, time.Time{}
}
