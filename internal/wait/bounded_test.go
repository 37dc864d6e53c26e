package wait

import (
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestBoundedFinishesWhatItHasStartedAndStartsNoMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var finished atomic.Int32
		broken := errors.New("broken")
		err := Bounded(4, make([]int, 100), func(i, _ int) error {
			if i == 5 {
				time.Sleep(time.Millisecond)
				return broken
			}
			time.Sleep(time.Second)
			finished.Add(1)
			return nil
		})
		if !errors.Is(err, broken) || finished.Load() != 7 {
			t.Errorf("got %v after %d others", err, finished.Load())
		}
	})
}
