package engine

import (
	"testing"
	"time"
)

func TestTurnOfTheThirdStep(t *testing.T) {
	for _, c := range []struct {
		phase Phase
		after int
		limit time.Duration
	}{
		{Phase{Stagger: time.Second}, 1, 2 * time.Second},
		{Phase{HeadStart: time.Second}, 0, time.Second},
		{Phase{}, 1, 0},
	} {
		if after, limit := c.phase.turnOf(2); after != c.after || limit != c.limit {
			t.Errorf("in %+v it waits for step %d, for up to %s", c.phase, after, limit)
		}
	}
}
