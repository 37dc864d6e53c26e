package history

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/seal"
)

// Target is the point that the operator asked for, in one of three ways. The zero value asks for none.
type Target struct {
	Time     time.Time
	Revision int64
	Latest   bool
	// Lineage, if set, is the ID of the only one to look in.
	Lineage string
}

// IsSet reports whether a point was asked for.
func (t Target) IsSet() bool { return t.Latest || t.Revision > 0 || !t.Time.IsZero() }

func (t Target) String() string {
	switch {
	case t.Latest:
		return "the end of the log"
	case t.Revision > 0:
		return fmt.Sprint("revision ", t.Revision)
	}
	return Time(t.Time)
}

// Plan is a base, and the segments that take it to a revision.
type Plan struct {
	Lineage  string
	Base     Base
	Revision int64
	segments []Segment
}

// End turns Latest into a revision, so that damage that is found later cannot move it back unnoticed.
// A lineage whose bases are all suspect may be that of a cluster which was emptied, and is passed over.
func (log Log) End(bases []Base, t Target, report progress.Reporter) (Target, error) {
	var newest, newestGood *Lineage
	for _, r := range log.Ranges(bases) {
		if t.Lineage != "" && r.Lineage != t.Lineage {
			continue
		}
		if newest == nil || r.of.until().After(newest.until()) {
			newest = r.of
		}
		if !r.Suspect && (newestGood == nil || r.of.until().After(newestGood.until())) {
			newestGood = r.of
		}
	}
	if !t.Latest || newest == nil {
		return t, nil
	}
	if newestGood != nil && newest != newestGood {
		report.Warn("passing over the newer lineage %s, whose backups are suspect; --lineage chooses it", newest.ID)
		newest = newestGood
	}
	for _, l := range log {
		switch {
		case t.Lineage != "" || !l.until().After(newest.until()):
		case l.fault != "":
			return t, outcome.New(outcome.Refused, "%s cannot be reached: %s", t, l.fault).Hint("the log before that ends with: --at latest --lineage %s", newest.ID)
		case len(Log{l}.Ranges(bases)) == 0:
			report.Warn("the newer lineage %s has no backup to start from, so the log ends before it", l.ID)
		}
	}
	return Target{Revision: run(newest.segments).last(), Lineage: newest.ID}, nil
}

// Plan finds the way to a point, or refuses it and names the nearest good ones. It reads at most one segment.
func (log Log) Plan(ctx context.Context, bases []Base, t Target, identities seal.Identities, report progress.Reporter) (Plan, error) {
	ranges := slices.DeleteFunc(log.Ranges(bases), func(r Range) bool { return t.Lineage != "" && r.Lineage != t.Lineage })
	holding := slices.DeleteFunc(slices.Clone(ranges), func(r Range) bool {
		if t.Time.IsZero() {
			return t.Revision < r.From.Revision || t.Revision > r.To.Revision
		}
		return t.Time.Before(r.bases[0].Created) || t.Time.After(r.To.Time)
	})
	if len(holding) == 0 {
		return Plan{}, log.refusal(ranges, t)
	}
	r := holding[0]
	for _, other := range holding[1:] {
		if !r.of.sharesHistory(other.of) {
			return Plan{}, outcome.New(outcome.Refused, "%s is in more than one history", t).
				Hint("choose with --lineage %s or --lineage %s; etcd-restore list shows their times", r.Lineage, other.Lineage)
		}
	}
	revision := t.Revision
	if !t.Time.IsZero() {
		var err error
		if revision, err = r.revisionAt(ctx, t.Time, identities, report); err != nil {
			return Plan{}, err
		}
		if revision < r.From.Revision {
			return Plan{}, log.refusal(ranges, t)
		}
	}
	base := r.baseFor(revision)
	return Plan{Lineage: r.Lineage, Base: base, Revision: revision, segments: r.run.between(base.Revision, revision)}, nil
}

// MuchDoubt is more than a running follower has about the time of a write.
const MuchDoubt = 2500 * time.Millisecond

// revisionAt returns the last revision that had been seen by then, so the result never holds a later write.
func (r Range) revisionAt(ctx context.Context, t time.Time, identities seal.Identities, report progress.Reporter) (int64, error) {
	revision := r.run[0].After
	for _, s := range r.run {
		if !s.Until.After(t) {
			revision = max(revision, s.Last)
		}
	}
	var next *Segment
	for i, s := range r.run {
		if s.After <= revision && revision < s.Last && (next == nil || s.Until.Before(next.Until)) {
			next = &r.run[i]
		}
	}
	if next == nil {
		return revision, nil
	}
	c, err := next.read(ctx, identities)
	if err == nil && c.sealed {
		err = seal.ErrNoKey
	}
	for _, seen := range c.revisions {
		switch {
		case seen.Number <= revision:
		case !seen.Seen.After(t):
			revision = seen.Number
		case seen.Doubt > MuchDoubt && t.After(seen.Seen.Add(-seen.Doubt)):
			report.Warn("the log has no times for the writes from %s to %s, when nothing followed etcd closely; all of those are left out, and --revision can reach them",
				Time(seen.Seen.Add(-seen.Doubt)), Time(seen.Seen))
			return revision, nil
		default:
			return revision, nil
		}
	}
	return revision, err
}

func (log Log) refusal(ranges []Range, t Target) error {
	if len(ranges) == 0 {
		problem := "the store has no change log with a backup to start from"
		if t.Lineage != "" {
			problem = fmt.Sprintf("the store has no lineage %q with a backup to start from", t.Lineage)
		}
		return outcome.New(outcome.Refused, "%s", problem).Hint("etcd-restore list shows what it has, and etcd-restore follow records a log")
	}
	beyond := func(p Point) int64 {
		if t.Time.IsZero() {
			return p.Revision - t.Revision
		}
		return int64(p.Time.Sub(t.Time))
	}
	var before, after *Range
	for i, r := range ranges {
		if beyond(r.To) < 0 && (before == nil || beyond(r.To) > beyond(before.To)) {
			before = &ranges[i]
		}
		if beyond(r.From) > 0 && (after == nil || beyond(r.From) < beyond(after.From)) {
			after = &ranges[i]
		}
	}
	var why []string
	if before != nil {
		why = before.whatFollows(log)
	}
	switch {
	case before == nil:
		why = []string{"the log starts later"}
	case len(why) == 0 && after == nil:
		why = []string{"the log ends earlier"}
	case len(why) == 0:
		why = []string{"it is in a gap"}
	}
	refusal := outcome.New(outcome.Refused, "%s cannot be reached: %s", t, strings.Join(why, "; "))
	if before != nil {
		refusal = refusal.Hint("the nearest point before it is %s: --revision %d", Time(before.To.Time), before.To.Revision)
	}
	if after != nil {
		refusal = refusal.Hint("the nearest point after it is %s: --revision %d", TimeAfter(after.From.Time), after.From.Revision)
	}
	return refusal
}

// whatFollows says why a range ends, if that is known.
func (r Range) whatFollows(log Log) (reasons []string) {
	for _, next := range r.of.runs() {
		if next[0].After > r.To.Revision {
			return []string{missing(r.run, next)}
		}
	}
	for _, l := range log {
		if l.Previous == r.Lineage {
			reasons = append(reasons, "it is in a gap, since "+l.Break)
		}
	}
	return slices.Compact(reasons)
}
