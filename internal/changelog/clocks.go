package changelog

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// Every time in the log comes from a follower's clock, which may have been wrong. Revisions are never wrong, so
// their order, and the dates that the store gave the files, show which times cannot be trusted.

const (
	// clockSlack is how far two clocks may differ before one of them counts as wrong.
	clockSlack = time.Minute
	// longestSilence is twice the longest time for which a running follower writes no segment.
	longestSilence = 10 * time.Minute
)

func inFuture(t time.Time) bool { return time.Until(t) > clockSlack }

// storedBy is the store's date for the file, if that is before Until. Copying a file only makes its date later. A date
// from before etcd existed comes from a tool that drops dates.
func (s Segment) storedBy() time.Time {
	if s.stored.Year() < 2010 {
		return s.Until
	}
	return earlier(s.Until, s.stored)
}

// aheadOfStore is true for a segment that was in the store before the time that it claims.
func (s Segment) aheadOfStore() bool { return s.Until.Sub(s.storedBy()) > clockSlack }

// closed is Until, unless another clock has shown that to be too late.
func (s Segment) closed() time.Time { return cmp.Or(s.closedBy, s.Until) }

// notAfter records that, by another clock, the segment was closed by a given time.
func (s *Segment) notAfter(t time.Time) {
	if s.Until.Sub(t) > clockSlack {
		s.disputed, s.closedBy = true, earlier(s.closed(), t)
	}
}

// compareClocks marks the segments whose times are disputed, and notes which lineage took over from which.
func (log Log) compareClocks() {
	for _, l := range log {
		l.disputeByOrder()
		l.disputeByStuckClock()
	}
	for _, l := range log {
		if i := slices.IndexFunc(log, func(other *Lineage) bool { return other.ID == l.Previous }); i >= 0 {
			l.takeOverFrom(log[i])
		}
	}
}

// disputeByOrder uses the fact that a segment is closed before it is stored, and before any later revision is seen.
func (l *Lineage) disputeByOrder() {
	newestFirst := make([]*Segment, len(l.segments))
	for i := range l.segments {
		newestFirst[i] = &l.segments[i]
	}
	slices.SortFunc(newestFirst, func(a, b *Segment) int { return cmp.Compare(b.Last, a.Last) })
	ofLaterRevisions := time.UnixMicro(math.MaxInt64)
	soFar := ofLaterRevisions
	for i, s := range newestFirst {
		if i > 0 && s.Last < newestFirst[i-1].Last {
			ofLaterRevisions = soFar
		}
		s.notAfter(earlier(s.storedBy(), ofLaterRevisions))
		soFar = earlier(soFar, s.storedBy())
	}
}

// longestFastRun limits how far back a stuck clock makes times disputed.
const longestFastRun = 24 * time.Hour

// disputeByStuckClock finds what earlier releases wrote when the log was ahead of their clock: each revision one
// microsecond after the last. The fast clock's own segments come before those, from a jump in time or the lineage's start.
func (l *Lineage) disputeByStuckClock() {
	var sinceJump int
	for i := 1; i < len(l.segments); i++ {
		s, before := l.segments[i], l.segments[i-1]
		step := s.Until.Sub(before.Until)
		if step > longestSilence {
			sinceJump = i
		}
		nearlyRight := s.Until.Sub(s.stored).Abs() <= clockSlack
		if !s.isStuckAfter(before) || nearlyRight || s.Until.Sub(l.segments[sinceJump].Until) > longestFastRun {
			continue
		}
		for ; sinceJump < i; sinceJump++ {
			l.segments[sinceJump].disputed = true
		}
	}
}

func (s Segment) isStuckAfter(before Segment) bool {
	return s.After < s.Last && s.Until.Sub(before.Until) == time.Duration(s.Last-s.After)*time.Microsecond
}

// takeOverFrom uses the fact that a follower had left one lineage when it started the next.
func (l *Lineage) takeOverFrom(previous *Lineage) {
	last, left := chain(previous.segments).last(), l.PreviousRevision
	// Earlier releases did not record where they left a lineage. But if it ends in the future, no other follower can have continued it.
	if left == 0 && inFuture(previous.until()) {
		left = last
	}
	for i, s := range previous.segments {
		if s.Last <= left {
			previous.segments[i].notAfter(l.Started.Add(-time.Millisecond))
		}
	}
	if last <= left && previous != l && !previous.follows(l) {
		l.predecessor = previous
	}
}

func (l *Lineage) follows(other *Lineage) bool {
	for p := l.predecessor; p != nil; p = p.predecessor {
		if p == other {
			return true
		}
	}
	return false
}

// compareEnds orders lineages by which ends later. It compares their times only if neither took over from the other.
func compareEnds(a, b *Lineage) int {
	switch {
	case a.follows(b):
		return 1
	case b.follows(a):
		return -1
	}
	return a.until().Compare(b.until())
}

// start is Started, unless a segment shows that to be too late.
func (l *Lineage) start() time.Time {
	start := l.Started
	for _, s := range l.segments {
		start = earlier(start, s.closed())
	}
	return start
}

// until is when the chain ends, after correcting disputed times.
func (r chain) until() (t time.Time) {
	for _, s := range r {
		t = later(t, s.closed())
	}
	return t
}

// claimedUntil is when the chain ends by the fastest clock that wrote to it.
func (r chain) claimedUntil() (t time.Time) {
	for _, s := range r {
		t = later(t, s.Until)
	}
	return t
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
