package changelog

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// No follower is writing to a lineage that has had no new segment for this long.
const abandonedAfter = 24 * time.Hour

// Until is when the log ends, by the fastest clock that wrote to it.
func (log Log) Until() (t time.Time) {
	for _, l := range log {
		t = later(t, chain(l.segments).claimedUntil())
	}
	return t
}

// Trim is what can be deleted from a change log, and the backups that the rest needs.
type Trim struct {
	Needed []Base
	// segments has either all of a merged file's segments, or none.
	segments []Segment
	// lineages are the lineages that are deleted completely.
	lineages []*Lineage
}

// Segments counts what is to be deleted.
func (t Trim) Segments() int { return countOf(t.segments) }

// Both returns what two plans for one log agree to delete.
func (t Trim) Both(other Trim) Trim {
	alsoDeleted := map[string]bool{}
	for _, s := range other.segments {
		alsoDeleted[s.path.String()] = true
	}
	return Trim{
		Needed:   slices.Concat(t.Needed, other.Needed),
		segments: slices.DeleteFunc(slices.Clone(t.segments), func(s Segment) bool { return !alsoDeleted[s.path.String()] }),
		lineages: slices.DeleteFunc(slices.Clone(t.lineages), func(l *Lineage) bool { return !slices.Contains(other.lineages, l) }),
	}
}

// TrimBefore plans deletions that keep every point from horizon onwards recoverable.
func (log Log) TrimBefore(ctx context.Context, horizon time.Time, bases []Base, now time.Time) (trim Trim) {
	_ = log.expandAround(ctx, horizon) // Without an index, more of the log stays.
	for _, l := range log {
		var toDelete []Segment
		for _, segments := range l.chains() {
			stays := func(s Segment) bool { return !s.Until.Before(horizon) }
			if r, recoverable := l.rangeOf(segments, bases); recoverable && !segments.claimedUntil().Before(horizon) {
				needed := r.basesFor(ctx, horizon, now)
				trim.Needed = append(trim.Needed, needed...)
				stays = func(s Segment) bool {
					return s.Last >= needed[0].Revision && (s.After < s.Last || !s.Until.Before(needed[0].Created))
				}
			}
			toDelete = append(toDelete, slices.DeleteFunc(slices.Clone(segments), stays)...)
		}
		// A follower continues from its last segment, so that segment stays unless the lineage is abandoned.
		abandoned := now.Sub(later(l.Started, chain(l.segments).claimedUntil())) > abandonedAfter
		if all := len(toDelete) == len(l.segments); all && abandoned {
			trim.lineages = append(trim.lineages, l)
		} else if all && len(toDelete) > 0 {
			toDelete = toDelete[:len(toDelete)-1]
		}
		trim.segments = append(trim.segments, wholeFiles(toDelete)...)
		for _, draft := range l.drafts {
			if now.Sub(draft.Until) > abandonedAfter {
				trim.segments = append(trim.segments, draft)
			}
		}
	}
	return trim
}

// TrimEachBefore is TrimBefore with a second horizon, no later than the first, for the segments that are named as signed.
func (log Log) TrimEachBefore(ctx context.Context, horizon, signedHorizon time.Time, bases []Base, now time.Time) Trim {
	trim := log.TrimBefore(ctx, horizon, bases, now)
	if !signedHorizon.Before(horizon) {
		return trim
	}
	agreed := trim.Both(log.TrimBefore(ctx, signedHorizon, bases, now))
	isAgreed := map[string]bool{}
	for _, s := range agreed.segments {
		isAgreed[s.path.String()] = true
	}
	trim.segments = wholeFiles(slices.DeleteFunc(trim.segments, func(s Segment) bool { return s.signed && !isAgreed[s.path.String()] }))
	trim.lineages = slices.DeleteFunc(trim.lineages, func(l *Lineage) bool {
		return !slices.Contains(agreed.lineages, l) && slices.ContainsFunc(l.segments, func(s Segment) bool { return s.signed })
	})
	signed, _ := log.signedPart(nil)
	trim.Needed = append(trim.Needed, signed.TrimBefore(ctx, signedHorizon, bases, now).Needed...)
	return trim
}

// wholeFiles leaves out the segments whose merged file has one that stays.
func wholeFiles(toDelete []Segment) []Segment {
	counts := map[*mergedFile]int{}
	for _, s := range toDelete {
		counts[s.in] += s.count()
	}
	return slices.DeleteFunc(toDelete, func(s Segment) bool { return s.in != nil && counts[s.in] < s.in.count })
}

// basesFor returns the newest base from before a time, or else the oldest. If that may belong to another lineage, the later ones are needed too.
func (r Range) basesFor(ctx context.Context, horizon, now time.Time) []Base {
	// A slow clock makes a base look older than it is. The segments before it reveal that.
	limit := r.To.Revision
	for _, s := range r.chain {
		if s.Until.Sub(horizon) > clockSlack && !s.Until.After(now) {
			limit = min(limit, s.Last)
			if s.standsFor > 1 {
				limit = min(limit, s.After)
			}
		}
	}
	for _, b := range slices.Backward(r.bases) {
		isOld := !b.Created.After(horizon) && b.Revision <= limit
		if (b == r.bases[0] || !b.Suspect && isOld) && r.owns(ctx, b) {
			return []Base{b}
		}
	}
	return r.bases
}

// owns reports whether a backup belongs to the range. It needs no key: inside an encrypted segment no mark can be read, and then the follower must have been watching at the time.
func (r Range) owns(ctx context.Context, b Base) bool {
	holding := r.chain.holding(b.Revision)
	// For an archived segment, only the name can be checked. Without this case, a change log under a lifecycle rule would
	// never be pruned.
	if holding.Archived {
		return slices.ContainsFunc(r.chain, func(s Segment) bool {
			began := s.Until
			if s.isStandIn() {
				began = s.in.first.Until
			}
			return s.After <= b.Revision && b.Revision <= s.Last && began.Sub(b.Created) < time.Minute && b.Created.Sub(s.Until) < time.Minute
		})
	}
	c, err := holding.readAt(ctx, b.Revision, nil)
	if err != nil {
		return false
	}
	if mark := c.markAt(b.Revision); mark != "" && b.Mark != "" {
		return mark == b.Mark
	}
	return c.Segment.Until.Sub(c.Since) < time.Minute && c.Since.Sub(b.Created) < 10*time.Second
}

// Delete skips files under an object lock. It returns how many segments stay, because of a lock or a failure.
func (t Trim) Delete(ctx context.Context) (left int, err error) {
	deleted, err := deleteFiles(ctx, t.segments)
	left = t.Segments() - deleted
	for _, l := range t.lineages {
		if err == nil && left == 0 {
			err = l.deleteIfEmpty(ctx)
		}
	}
	return left, err
}

// deleteIfEmpty leaves a lineage to the next prune if a part of it has been merged meanwhile.
func (l *Lineage) deleteIfEmpty(ctx context.Context) error {
	if files, _, err := l.listMerged(ctx); err != nil || len(files) > 0 {
		return err
	}
	return l.path.Join(lineageFile).Remove(ctx)
}

// deleteFiles deletes the files that have the segments, unless they are locked. It returns how many segments are gone.
func deleteFiles(ctx context.Context, segments []Segment) (int, error) {
	var deleted atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	begun := map[*mergedFile]bool{}
	for _, s := range segments {
		count := 1
		if s.in != nil {
			if begun[s.in] {
				continue
			}
			begun[s.in], count = true, s.in.count
		}
		group.Go(func() error {
			reason, err := s.path.Held(ctx)
			if reason != "" {
				return nil
			}
			if err == nil {
				err = s.path.Remove(ctx)
			}
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			deleted.Add(int64(count))
			return nil
		})
	}
	err := group.Wait()
	return int(deleted.Load()), err
}
