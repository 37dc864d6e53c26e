package store

import (
	"context"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/wait"
)

// pauses are the waits between attempts. The clouds' clients retry single requests themselves; these waits cover a server's restart.
var pauses = []time.Duration{time.Second, 4 * time.Second}

// retry repeats a request that may yet succeed. It ends an attempt that has not called alive for the timeout.
func (b *bucket) retry(ctx context.Context, attempt func(ctx context.Context, alive func()) error) error {
	for i := 0; ; i++ {
		watched, cancel := context.WithCancel(ctx)
		watchdog := time.AfterFunc(b.timeout, cancel)
		alive := func() { watchdog.Reset(b.timeout) }
		err := b.inItsRegion(watched, func() error { return attempt(watched, alive) })
		stalled := !watchdog.Stop()
		cancel()
		if err == nil {
			return nil
		}
		switch kind := kindOf(err); {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case kind != ErrUnavailable: //nolint:errorlint // The narrower kinds wrap it, and no attempt gets past those.
			return cloudError{kind, err, b}
		case stalled && i > 0:
			return cloudError{errStalled, err, b}
		case i == len(pauses):
			return cloudError{ErrUnavailable, err, b}
		}
		_ = wait.Sleep(ctx, pauses[i]) // The next attempt reports an interruption.
	}
}
