package wait

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

var errNotYet = errors.New("not yet")

func TestUntilStopsAtSuccessOrWhenToldToGiveUp(t *testing.T) {
	hopeless := errors.New("hopeless")
	for last, want := range map[error]error{nil: nil, fmt.Errorf("node: %w", GiveUp(hopeless)): hopeless} {
		synctest.Test(t, func(t *testing.T) {
			calls := 0
			err := Until(t.Context(), "etcd", time.Hour, func(context.Context) error {
				if calls++; calls < 3 {
					return errNotYet
				}
				return last
			})
			if !errors.Is(err, want) || calls != 3 {
				t.Errorf("got %v after %d calls; want %v after 3", err, calls, want)
			}
		})
	}
}

func TestUntilQuotesTheLastCompleteObservation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls := 0
		err := Until(t.Context(), "etcd", time.Minute, func(ctx context.Context) error {
			if calls++; calls < 3 {
				return fmt.Errorf("attempt %d: %w", calls, errNotYet)
			}
			<-ctx.Done()
			return ctx.Err()
		})
		if !errors.Is(err, errNotYet) || err.Error() != "gave up after 1m0s waiting for etcd: attempt 2: not yet" {
			t.Errorf("got %v", err)
		}
	})
}

func TestUntilDoesNotCallAnInterruptATimeout(t *testing.T) {
	interrupted := errors.New("interrupted")
	ctx, cancel := context.WithCancelCause(t.Context())
	err := Until(ctx, "etcd", time.Hour, func(context.Context) error {
		cancel(interrupted)
		return errNotYet
	})
	if !errors.Is(err, interrupted) {
		t.Errorf("got %v", err)
	}
}

func TestEachRunsAllAtOnceAndKeepsTheOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		items, handover := []error{nil, errNotYet}, make(chan struct{})
		got := Each(items, func(i int, err error) error {
			if i == 0 {
				<-handover
			} else {
				close(handover)
			}
			return err
		})
		if !slices.Equal(got, items) {
			t.Errorf("got %v", got)
		}
	})
}
