package backup

import (
	"testing"
	"time"
)

func TestAFutureBackupDecidesNothing(t *testing.T) {
	for _, ahead := range []time.Duration{20 * time.Second, 50 * time.Minute, 200 * day} {
		s := newSchedule(t, 3*time.Hour)
		s.take(100)
		future := s.take(100, dated(time.Now().Add(ahead)))
		taken := s.take(100, dated(time.Now()))
		must(0, s.tryPrune(PruneOptions{Policy: Policy{Last: 1, Within: time.Minute}, taken: taken.ID}))
		s.wantOnly(future, taken)
		if got := s.choice(""); got != taken.ID {
			t.Errorf("%s ahead: the store stands for %s", ahead, got)
		}
	}
}

func TestAFutureBackupIsNoYardstick(t *testing.T) {
	for _, c := range []struct {
		future, taken int64
		suspect       bool
	}{{1000, 100, false}, {60, 40, true}} {
		s := newSchedule(t, 3*time.Hour)
		s.take(100)
		s.take(c.future, dated(time.Now().Add(50*time.Minute)))
		if taken := s.take(c.taken); (len(taken.Suspect) > 0) != c.suspect {
			t.Errorf("%+v: suspect for %q", c, taken.Suspect)
		}
	}
}

func TestAWrongDateDoesNotComeTrueWithTime(t *testing.T) {
	s := newSchedule(t, 0)
	misdated := s.take(100, dated(time.Now().Add(-time.Hour)))
	taken := s.take(100, dated(time.Now().Add(-2*time.Hour)))
	s.keepLast(1)
	s.wantOnly(misdated, taken)
	if got := s.choice(""); got != taken.ID {
		t.Errorf("the store stands for %s", got)
	}
	next := s.take(100, dated(time.Now()))
	s.keepLast(1)
	s.wantOnly(next)
}

func TestTheBackupJustTakenOutlastsANewerOne(t *testing.T) {
	s := newSchedule(t, day)
	taken, other := s.take(100), s.take(100)
	must(0, s.tryPrune(PruneOptions{Policy: Policy{Last: 1}, taken: taken.ID}))
	s.wantOnly(taken, other)
}
