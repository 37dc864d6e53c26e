package changelog

import (
	"strings"
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/store"
)

const (
	minute   = time.Minute
	halfPast = 30 * time.Second
	fast     = 8 * time.Hour
	refused  = 0
)

// want asks again after a merge, which must keep all evidence about clocks.
func (s *scribe) want(t *testing.T, revisions map[time.Duration]int64) {
	t.Helper()
	s.wantNow(t, revisions)
	must(Merge(t.Context(), store.Local(s.dir)))
	s.wantNow(t, revisions)
}

func (s *scribe) wantNow(t *testing.T, revisions map[time.Duration]int64) {
	t.Helper()
	for at, want := range revisions {
		plan, err := s.read(t).Plan(t.Context(), s.bases, Target{Time: s.time(at)}, nil)
		if want == refused && (err == nil || outcome.Of(err).Code != outcome.Refused) || want != refused && (err != nil || plan.Revision != want) {
			t.Errorf("at %s: got revision %d, %v; want %d", at, plan.Revision, err, want)
		}
	}
}

// stores says how far the store's dates are off while the follower's clock is fast, and at other times.
var stores = map[string]struct{ whileFast, otherwise time.Duration }{
	"a bucket":                     {0, 0},
	"a folder on the same machine": {fast, 0},
	"a copy":                       {40 * time.Hour, 40 * time.Hour},
}

func TestOneStartWithAFastClock(t *testing.T) {
	for name, dates := range stores {
		for release, restart := range map[string]func(*scribe, time.Duration, time.Duration){"this": (*scribe).restart, "earlier": (*scribe).restartOld} {
			t.Run(name+", "+release+" release", func(t *testing.T) {
				s := newScribe(t)
				s.storeFast = dates.otherwise
				s.write(1*minute, 3*minute) // 11 to 13
				s.storeFast = dates.whileFast
				restart(s, 4*minute, fast)
				s.write(5*minute, 7*minute) // 14 to 16
				s.storeFast = dates.otherwise
				restart(s, 8*minute, 0)
				s.write(9*minute, 11*minute) // 17 to 19
				s.restart(12*minute, 0)
				s.write(13*minute, 15*minute) // 20 to 22

				wanted := map[time.Duration]int64{
					2*minute + halfPast: 12, 6*minute + halfPast: refused, 10*minute + halfPast: 18, 14*minute + halfPast: 21,
					time.Hour: refused, fast + 6*minute + halfPast: refused,
				}
				if release == "earlier" {
					wanted[10*minute+halfPast] = refused
				}
				s.want(t, wanted)
				if end := s.read(t).Ranges(s.bases)[0].To; !end.Time.Equal(s.clock) || end.Revision != 22 {
					t.Errorf("the range ends at %+v", end)
				}
			})
		}
	}
}

func TestAChangeLogThatStillEndsWithAStuckClock(t *testing.T) {
	for name, dates := range stores {
		t.Run(name, func(t *testing.T) {
			s := newScribe(t)
			s.write(1*minute, 3*minute)
			s.storeFast = dates.whileFast
			s.restartOld(4*minute, fast)
			s.write(5*minute, 7*minute)
			s.storeFast = dates.otherwise
			s.restartOld(8*minute, 0)
			s.write(9*minute, 11*minute)
			s.want(t, map[time.Duration]int64{2*minute + halfPast: 12, 6 * minute: refused, 10 * minute: refused, fast + 6*minute + halfPast: refused})
		})
	}
}

func TestABackupShowsThatTheLastFollowerWasFast(t *testing.T) {
	s := newScribe(t)
	s.write(1*minute, 3*minute)
	s.storeFast = fast
	s.restart(4*minute, fast)
	s.write(5*minute, 7*minute)
	s.bases = append(s.bases, s.backup(time.Hour, 100))
	s.want(t, map[time.Duration]int64{2*minute + halfPast: 12, fast + 6*minute + halfPast: refused})
}

func TestTheStoresClockDecidesBetweenTwoFollowers(t *testing.T) {
	for storeFast, want := range map[time.Duration]int64{0: 17, 5 * minute: refused} {
		s := newScribe(t)
		s.storeFast = storeFast
		s.restart(0, 5*minute)
		s.write(1*minute, 3*minute) // 11 to 13, dated 6 to 8
		s.storeFast = 0
		s.restart(3*minute+halfPast, 0)
		s.write(4*minute, 9*minute) // 14 to 19
		s.want(t, map[time.Duration]int64{7*minute + halfPast: want})
	}
}

func TestASlowClockNeverGivesALaterWrite(t *testing.T) {
	s := newScribe(t)
	s.write(1*minute, 9*minute) // 11 to 19
	s.restart(10*minute, -5*minute)
	s.write(11*minute, 12*minute) // 20 and 21, dated 6 and 7
	s.want(t, map[time.Duration]int64{2*minute + halfPast: 12, 6*minute + halfPast: refused})

	slow := s.backup(7*minute+time.Second, 21)
	s.restart(13*minute, 0)
	s.write(14*minute, 15*minute)
	trim := s.read(t).TrimBefore(t.Context(), s.time(7*minute+halfPast), append(s.bases, slow), time.Now())
	if len(trim.Needed) != 1 || trim.Needed[0] != s.bases[0] {
		t.Errorf("the log from after the horizon would be cut back to %+v", trim.Needed)
	}
}

func TestALineageThatBeganWithAFastClock(t *testing.T) {
	s := &scribe{dir: t.TempDir(), origin: time.Now().UTC().Add(-time.Hour).Truncate(time.Second), revision: 10, fast: fast, storeFast: fast}
	s.begin("one", 0)
	s.write(1*minute, 2*minute)
	s.storeFast = 0
	s.restart(3*minute, 0)
	s.bases = append(s.bases, s.backup(3*minute+time.Second, 12))
	s.write(4*minute, 6*minute)
	s.want(t, map[time.Duration]int64{1*minute + halfPast: refused, 5*minute + halfPast: 14})
}

func TestAFastLineageDoesNotHideTheGapOrTheNext(t *testing.T) {
	s := newScribe(t)
	s.write(1*minute, 2*minute)
	s.storeFast = fast
	s.restart(3*minute, fast)
	s.write(4*minute, 6*minute)
	s.fast, s.storeFast = 0, 0
	s.begin("two", 20*minute)
	s.write(21*minute, 23*minute) // 16 to 18
	s.want(t, map[time.Duration]int64{10 * minute: refused, 22*minute + halfPast: 17, fast + 5*minute + halfPast: refused})
	end, err := s.read(t).Latest(t.Context(), s.bases, s.bases, Target{Latest: true}, nil, progress.Silent{})
	if err != nil || end.Target != (Target{Revision: 18, Lineage: "two"}) {
		t.Errorf("got %+v, %v", end, err)
	}
}

// A restore with stock tools to the log's very end leaves no other trace of the writes that it undid.
func TestATimeWhenNoFollowerRanIsRefused(t *testing.T) {
	s := newScribe(t)
	s.write(1*minute, 2*minute)
	s.restart(4*minute, 0)
	s.write(5*minute, 5*minute)
	s.want(t, map[time.Duration]int64{2*minute + time.Second: 12, 3 * minute: refused, 4*minute + halfPast: 12})
	_, err := s.read(t).Plan(t.Context(), append(s.bases, s.backup(2*minute+halfPast, 40)), Target{Time: s.time(3 * minute)}, nil)
	if hints := outcome.Of(err).Hints; len(hints) < 2 || !strings.HasSuffix(hints[0].Text, "backup-2m30s") || !strings.HasSuffix(hints[1].Text, "--revision 12") {
		t.Errorf("got %q", hints)
	}
}

func TestARunningFollowerGoesBackWithItsClock(t *testing.T) {
	f := NewFollower(&backedUp{}, Options{Store: store.Local(t.TempDir()), MaxLag: time.Second}, progress.Silent{})
	r := f.newRecorder(&Lineage{ID: "one", path: f.options.Store}, position{revision: 10}, time.Now(), time.Now())
	// These are what it would hold after its clock was set back by 8 hours.
	r.clock, r.complete = time.Now().Add(fast).Round(0), time.Now().Add(fast).Round(0)
	name := f.name
	must(0, r.add(nil, observed{Revision: numbered(11)}))
	if seen := must(parseRevisions(r.records))[0].Seen; inFuture(seen) || inFuture(r.complete) || f.name == name {
		t.Errorf("the write is dated %s, by the writer %s after %s", seen, f.name, name)
	}
}
