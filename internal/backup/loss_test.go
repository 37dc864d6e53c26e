package backup

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/etcd-restore/etcd-restore/internal/store"
)

const day = 24 * time.Hour

func TestTheBackupBeforeALossStays(t *testing.T) {
	for name, c := range map[string]struct {
		counts []int64
		keep   int
	}{
		"47% at once":           {[]int64{530, 530, 530, 530}, 3},
		"85% in three steps":    {[]int64{530, 281, 150, 150, 150}, 1},
		"85% in small steps":    {[]int64{920, 840, 760, 680, 600, 520, 440, 360, 280, 200, 150}, 1},
		"others take its place": {[]int64{530, 1200, 1200}, 1},
	} {
		for release, traits := range map[string][]trait{"counted": nil, "uncounted": {uncounted}} {
			t.Run(name+"/"+release, func(t *testing.T) {
				s := newSchedule(t, day)
				earlier, before := s.take(1000, traits...), s.take(1000, traits...)
				for _, count := range c.counts {
					s.take(count, traits...)
					s.keepLast(c.keep)
				}
				if !s.has(before) || s.has(earlier) {
					t.Fatalf("the last backup before the loss is there: %t; the one before it: %t", s.has(before), s.has(earlier))
				}
				if kept := s.entry(before).Kept; kept == nil || !kept.Large || kept.Until.Before(before.Created.Add(7*day)) || !strings.Contains(kept.Reason, "has 1000") {
					t.Errorf("it is listed as %v", kept)
				}
			})
		}
	}
}

func TestALossIsKeptForSevenDaysFromWhenItWasSeen(t *testing.T) {
	for ago, stays := range map[time.Duration]bool{7*day - time.Minute: true, 7*day + time.Minute: false} {
		s := newSchedule(t, time.Hour)
		before := s.take(1000, dated(time.Now().Add(-60*day)))
		s.take(600, dated(time.Now().Add(-ago)))
		s.take(600)
		s.keepLast(1)
		if s.keepLast(1); s.has(before) != stays {
			t.Errorf("%s after the loss, the backup stays: %t", ago, !stays)
		}
	}
}

func TestARecordedLossEndsOnTimeAndNotByAFastClock(t *testing.T) {
	s := newSchedule(t, day)
	before := s.take(1000)
	s.take(600)
	s.take(600)
	s.keepLast(1)
	keptAt := func(now time.Time) bool { return assessed(now, s.list()...)[1].Kept != nil }
	future := time.Now().Add(8 * day)
	if !keptAt(future) {
		t.Error("one machine's clock ended it")
	}
	must(0, os.Chtimes(filepath.Join(s.dir, before.ID, manifestFile), future, future))
	if keptAt(future) {
		t.Error("it never ends")
	}
}

func TestEventsAndSmallChangesAreNoLoss(t *testing.T) {
	s := newSchedule(t, day)
	s.take(1000, withEvents(9000))
	s.take(1020)
	last := s.take(980)
	s.keepLast(1)
	s.wantOnly(last)
	if masked := s.take(400, withEvents(9000)); len(last.Suspect) > 0 || len(masked.Suspect) == 0 {
		t.Errorf("with Events gone it is suspect for %q, and with Events in place of objects for %q", last.Suspect, masked.Suspect)
	}
}

func TestADipIsLetGoWhenTheCountRecovers(t *testing.T) {
	s := newSchedule(t, day)
	before, dip := s.take(1000), s.take(900)
	s.keepLast(1)
	s.wantOnly(before, dip)
	recovered := s.take(990)
	s.keepLast(1)
	s.wantOnly(recovered)
}

func TestALossInStepsIsSuspectUntilItIsAccepted(t *testing.T) {
	s := newSchedule(t, day)
	before := s.take(1000)
	first, second := s.take(530), s.take(281)
	if len(first.Suspect) > 0 || len(second.Suspect) == 0 {
		t.Fatalf("the steps are suspect for %q and %q", first.Suspect, second.Suspect)
	}
	must(Accept(t.Context(), store.Local(s.dir).Join(second.ID), nil, false))
	for range 3 {
		if later := s.take(281); len(later.Suspect) > 0 {
			t.Fatalf("after the accept it is suspect for %q", later.Suspect)
		}
		s.keepLast(1)
	}
	if !s.has(before) || s.has(second) {
		t.Error("accepting the loss changed what stays")
	}
}

func TestAnUncountedBackupIsKeptWhenEventsHideALoss(t *testing.T) {
	s := newSchedule(t, day)
	before, after := s.take(1000, uncounted), s.take(530, withEvents(600))
	s.keepLast(1)
	s.wantOnly(before, after)
}

func TestALossThatCannotBeRecordedKeepsItsEvidence(t *testing.T) {
	s := newSchedule(t, day)
	before, after, regrown := s.take(1000), s.take(530), s.take(1000)
	must(0, os.MkdirAll(filepath.Join(s.dir, before.ID, keptFile, "in-the-way"), 0o700))
	s.keepLast(1)
	s.wantOnly(before, after, regrown)
}

// However the count moves and however little the rules keep, a backup from close to each peak outlasts a large fall from it.
func TestLossProperties(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		_ = flag.Set("rapid.seed", "1")
	}
	rapid.Check(t, func(t *rapid.T) {
		policy := Policy{Last: rapid.IntRange(1, 3).Draw(t, "last")}
		var stored []Entry
		var counts []int64
		count := int64(100_000)
		for hour, percent := range rapid.SliceOfN(rapid.SampledFrom([]int64{50, 80, 93, 97, 98, 99, 99, 100, 104, 150}), 1, 40).Draw(t, "steps") {
			count = count * percent / 100
			counts = append(counts, count)
			now := sunday.Add(time.Duration(hour) * time.Hour)
			e := entryAt(now, "a", false)
			e.Lasting = &Lasting{Count: count}
			e.Suspect = e.placeAmong(stored)
			all := assessed(now, append(stored, e)...)
			stored = nil
			for i, v := range policy.judge(all) {
				if all[i].Kept != nil && all[i].Kept.Large {
					all[i].recorded = all[i].Kept
				}
				if v.Keep {
					stored = append(stored, all[i])
				}
			}
			peak := slices.Max(counts)
			if fellMuch(peak, count) && !slices.ContainsFunc(stored, func(e Entry) bool { return !fellSlightly(peak, e.objects()) }) {
				t.Fatalf("after the counts %v, no backup from near the peak is left", counts)
			}
		}
	})
}
