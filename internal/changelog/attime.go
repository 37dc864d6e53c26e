package changelog

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/seal"
)

// MuchDoubt is a limit on the uncertainty of a write's time. A follower that is running stays below it.
const MuchDoubt = 2500 * time.Millisecond

// sighting is one follower's record of a given time. Point is the last revision that the follower had seen by then.
type sighting struct {
	Point
	in Range
	// by is the segment that the sighting comes from.
	by Segment
	// watched is false if there may have been writes between the point and the time.
	watched bool
}

// atTime returns the last revision that had been seen by a time, so the result never holds a later write.
// It needs a follower that was watching at that time, and whose clock no other clock contradicts.
func (log Log) atTime(ctx context.Context, ranges []Range, bases []Base, t Target, identities seal.Identities) (Range, int64, error) {
	var trusted, disputed, unwatched []sighting
	for _, r := range ranges {
		sightings, err := r.sightings(ctx, t.Time, identities)
		if err != nil {
			return Range{}, 0, err
		}
		for _, s := range sightings {
			switch {
			case s.Revision < r.From.Revision:
			case !s.watched:
				unwatched = append(unwatched, s)
			case s.by.disputed || r.overtakenBefore(t.Time, bases):
				disputed = append(disputed, s)
			default:
				trusted = append(trusted, s)
			}
		}
	}
	// If two followers' clocks disagree, either may be wrong, unless the store's clock agrees with one of them.
	undecided := slices.ContainsFunc(disputed, func(s sighting) bool { return !s.by.aheadOfStore() })
	switch {
	case len(trusted) > 0 && !undecided:
		var holding []Range
		for _, s := range trusted {
			holding = append(holding, s.in)
		}
		newest := slices.MaxFunc(trusted, func(a, b sighting) int { return cmp.Compare(a.Revision, b.Revision) })
		return newest.in, newest.Revision, requireSameWrites(holding, t)
	case len(disputed) > 0:
		return Range{}, 0, refuseDisputed(t, slices.Concat(trusted, disputed))
	case len(unwatched) > 0:
		return Range{}, 0, refuseUnwatched(t, unwatched, bases)
	}
	return Range{}, 0, log.refusal(ranges, bases, t)
}

// overtakenBefore reports whether a backup from well before t has a revision past the range's end. That is the only
// sign of a fast clock if no follower has run since.
func (r Range) overtakenBefore(t time.Time, bases []Base) bool {
	started := r.of.start()
	return slices.ContainsFunc(bases, func(b Base) bool {
		return b.EtcdClusterID == r.of.EtcdClusterID && b.Revision > r.To.Revision && b.Created.After(started) && t.Sub(b.Created) > clockSlack
	})
}

const historyHint = "etcd-restore history shows the revision of each write; --revision selects that point without any clock"

func refuseDisputed(t Target, sightings []sighting) error {
	refusal := outcome.New(outcome.Refused, "%s cannot be reached: a follower's clock was wrong: times in the change log are out of order, or later than the store's dates for its files", t)
	for _, s := range sightings {
		refusal = refusal.Hint("by a clock that may be wrong, that time is: --revision %d --lineage %s", s.Revision, s.in.Lineage)
	}
	refusal.Hints = slices.Compact(refusal.Hints)
	return refusal.Hint(historyHint)
}

func refuseUnwatched(t Target, sightings []sighting, bases []Base) error {
	before := slices.MaxFunc(sightings, func(a, b sighting) int { return a.Time.Compare(b.Time) }).Point
	refusal := outcome.New(outcome.Refused, "%s cannot be reached: the change log has no times for the writes around then, since no follower was watching or its clock was wrong", t)
	return hintNearest(refusal, t, &before, nil, bases).Hint(historyHint)
}

// sightings reads the segment that was open at a time, for each follower that had one. A follower takes a new
// name when its clock goes back, so one name's times only ever rise.
func (r Range) sightings(ctx context.Context, t time.Time, identities seal.Identities) (sightings []sighting, err error) {
	if t.After(r.chain.claimedUntil()) || !slices.ContainsFunc(r.bases, func(b Base) bool { return !b.Created.After(t) }) {
		return nil, nil
	}
	byWriter := map[string]chain{}
	for _, s := range r.chain {
		byWriter[s.writer] = append(byWriter[s.writer], s)
	}
	// The whole chain is tried too, since a follower's earlier segments may be pruned or damaged.
	views := []chain{r.chain}
	for _, writer := range slices.Sorted(maps.Keys(byWriter)) {
		if _, found := byWriter[writer].lastClosed(t); found {
			views = append(views, byWriter[writer])
		}
	}
	tried := map[string]bool{}
	for _, view := range views {
		known := Point{t, view[0].After}
		if last, found := view.lastClosed(t); found {
			known = Point{last.Until, last.Last}
			if last.Until.Equal(t) {
				sightings = append(sightings, sighting{known, r, last, true})
				continue
			}
		}
		open, found := view.openAt(t, known.Revision)
		if !found {
			continue
		}
		if open, err = open.member(ctx, func(s Segment) bool { return s.isOpenAt(t, known.Revision) }); err != nil {
			return nil, err
		}
		if tried[open.id()] {
			continue
		}
		tried[open.id()] = true
		c, err := open.read(ctx, identities)
		if err != nil {
			return nil, err
		}
		if c.undecrypted {
			return nil, seal.ErrNoKey
		}
		known, watched := c.advance(known, t)
		sightings = append(sightings, sighting{known, r, open, watched})
	}
	return sightings, nil
}

// lastClosed returns the segment with the most progress among those closed by time t.
func (r chain) lastClosed(t time.Time) (last Segment, found bool) {
	for _, s := range r {
		if !s.Until.After(t) && (!found || compareProgress(s, last) > 0) {
			last, found = s, true
		}
	}
	return last, found
}

// openAt returns the first segment closed after time t, among those that continue from the revision.
func (r chain) openAt(t time.Time, revision int64) (open Segment, found bool) {
	for _, s := range r {
		if s.isOpenAt(t, revision) && (!found || s.Until.Before(open.Until)) {
			open, found = s, true
		}
	}
	return open, found
}

func (s Segment) isOpenAt(t time.Time, revision int64) bool {
	return s.Until.After(t) && s.After <= revision && revision <= s.Last
}

// advance moves from a known point to the last write seen by time t, and reports whether the follower was watching then.
func (c contents) advance(known Point, t time.Time) (last Point, watched bool) {
	nextTrace, watched := c.Segment.Until, !t.Before(c.Resumed)
	for _, r := range c.revisions[known.Revision-c.Segment.After:] {
		if r.Seen.After(t) {
			mayBeEarlier := r.Doubt > MuchDoubt && t.After(r.Seen.Add(-r.Doubt))
			nextTrace, watched = r.Seen, watched && !mayBeEarlier
			break
		}
		known = Point{r.Seen, r.Number}
	}
	return known, watched && nextTrace.Sub(known.Time) <= longestSilence
}
