package changelog

import (
	"fmt"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/shell"
)

// refusal says why no range holds a target, and names the nearest good points.
func (log Log) refusal(ranges []Range, bases []Base, t Target) error {
	if len(ranges) == 0 {
		problem := "the store has no change log with a backup to start from"
		if t.Lineage != "" {
			problem = fmt.Sprintf("the store has no lineage %q with a backup to start from", t.Lineage)
		}
		return hintNearest(outcome.New(outcome.Refused, "%s", problem), t, nil, nil, bases).
			Hint("etcd-restore list shows what the store has, and etcd-restore follow records a change log")
	}
	var before, after *Point
	var why []string
	for _, r := range ranges {
		if t.distance(r.To) < 0 && (before == nil || t.distance(r.To) > t.distance(*before)) {
			before, why = &r.To, r.whatFollows(log)
		}
		if t.distance(r.From) > 0 && (after == nil || t.distance(r.From) < t.distance(*after)) {
			after = &r.From
		}
	}
	switch {
	case before == nil:
		why = []string{"the change log starts later"}
	case len(why) == 0 && after == nil:
		why = []string{"the change log ends earlier"}
	case len(why) == 0:
		why = []string{"that point is in a gap"}
	}
	return hintNearest(outcome.New(outcome.Refused, "%s cannot be reached: %s", t, strings.Join(why, "; ")), t, before, after, bases)
}

// distance is how far a point lies after the target, in the target's unit: revisions or time.
func (t Target) distance(p Point) int64 {
	if t.Time.IsZero() {
		return p.Revision - t.Revision
	}
	return int64(p.Time.Sub(t.Time))
}

// hintNearest names the log's points on each side of a target, which may be nil. A backup that is nearer comes first.
func hintNearest(refusal *outcome.Error, t Target, before, after *Point, bases []Base) *outcome.Error {
	for _, side := range []struct {
		name  string
		sign  int64
		inLog *Point
	}{{"before", -1, before}, {"after", 1, after}} {
		whose := "the"
		if b, found := nearerBackup(t, side.sign, side.inLog, bases); found {
			refusal = refusal.Hint("the nearest point %s it is the backup taken at %s; name that backup without --at or --revision: %s", side.name, Time(b.Created), shell.Quote(b.Location))
			whose = "the change log's"
		}
		if side.inLog == nil {
			continue
		}
		when := Time(side.inLog.Time)
		if side.sign > 0 {
			when = TimeAfter(side.inLog.Time)
		}
		refusal = refusal.Hint("%s nearest point %s it is %s: --revision %d", whose, side.name, when, side.inLog.Revision)
	}
	return refusal
}

// nearerBackup looks on one side of the target, which the sign gives, for a backup that is nearer than the log's point.
func nearerBackup(t Target, sign int64, inLog *Point, bases []Base) (nearest Base, found bool) {
	if t.Latest || t.Lineage != "" {
		return nearest, false
	}
	away := func(b Base) int64 { return sign * t.distance(Point{b.Created, b.Revision}) }
	for _, b := range bases {
		onThisSide := away(b) > 0 || away(b) == 0 && sign < 0
		addsToLog := inLog == nil || b.Revision != inLog.Revision && away(b) < sign*t.distance(*inLog)
		if isGood(b) && onThisSide && addsToLog && (!found || away(b) < away(nearest)) {
			nearest, found = b, true
		}
	}
	return nearest, found
}

// whatFollows says why a range ends, if that is known.
func (r Range) whatFollows(log Log) (reasons []string) {
	for _, next := range r.of.chains() {
		if next[0].After > r.To.Revision {
			return []string{missing(r.chain, next)}
		}
	}
	for _, l := range log {
		if l.Previous == r.Lineage {
			reasons = append(reasons, "that point is in a gap, since "+l.Break)
		}
	}
	return slices.Compact(reasons)
}
