// Package wait polls until a condition holds, and runs one job on several things at once.
package wait

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

const (
	firstPause = 30 * time.Millisecond
	lastPause  = time.Second
)

type final struct{ error }

func (f final) Unwrap() error { return f.error }

// GiveUp wraps an error so that Until stops waiting at once.
func GiveUp(err error) error { return final{err} }

// ErrTimeout is in the error of a wait that has used up its time.
var ErrTimeout = errors.New("gave up")

// Until calls observe until it returns nil. A timeout quotes the last observation.
func Until(ctx context.Context, what string, limit time.Duration, observe func(context.Context) error) error {
	began := time.Now()
	timed, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var last error
	for {
		err := observe(timed)
		if err == nil || errors.As(err, &final{}) {
			return err
		}
		// Keep the previous error if the deadline interrupted this attempt: that error says more.
		if last == nil || timed.Err() == nil {
			last = err
		}
		// Pausing for a fiftieth of the time spent adds at most 2% to any wait.
		select {
		case <-time.After(min(max(time.Since(began)/50, firstPause), lastPause)):
		case <-timed.Done():
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return fmt.Errorf("%w after %s waiting for %s: %w", ErrTimeout, limit, what, last)
		}
	}
}

// Sleep waits for a time, or until ctx ends. It then returns why that ended.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Each calls job for every item at once and returns the errors in the items' order.
// A failure does not cancel the others, so each reaches a known state.
func Each[T any](items []T, job func(i int, item T) error) []error {
	errs := make([]error, len(items))
	var group sync.WaitGroup
	for i, item := range items {
		group.Go(func() { errs[i] = job(i, item) })
	}
	group.Wait()
	return errs
}

// All is Each with the errors joined.
func All[T any](items []T, job func(i int, item T) error) error {
	return errors.Join(Each(items, job)...)
}

// Any calls job for every item at once, and cancels the others once one succeeds. If none does, it returns the first item's error.
func Any[T any](ctx context.Context, items []T, job func(context.Context, T) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	errs := Each(items, func(_ int, item T) error {
		err := job(ctx, item)
		if err == nil {
			cancel()
		}
		return err
	})
	if slices.Contains(errs, nil) {
		return nil
	}
	return cmp.Or(errs...)
}
