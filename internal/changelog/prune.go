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
	Needed   []Base
	Segments []Segment
	// lineages are the lineages that are deleted completely.
	lineages []*Lineage
}

// Both returns what two plans for one log agree to delete.
func (t Trim) Both(other Trim) Trim {
	alsoDeleted := map[string]bool{}
	for _, s := range other.Segments {
		alsoDeleted[s.path.String()] = true
	}
	return Trim{
		Needed:   slices.Concat(t.Needed, other.Needed),
		Segments: slices.DeleteFunc(slices.Clone(t.Segments), func(s Segment) bool { return !alsoDeleted[s.path.String()] }),
		lineages: slices.DeleteFunc(slices.Clone(t.lineages), func(l *Lineage) bool { return !slices.Contains(other.lineages, l) }),
	}
}

// TrimBefore plans deletions that keep every point from horizon onwards recoverable.
func (log Log) TrimBefore(ctx context.Context, horizon time.Time, bases []Base, now time.Time) (trim Trim) {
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
		trim.Segments = append(trim.Segments, toDelete...)
		for _, draft := range l.drafts {
			if now.Sub(draft.Until) > abandonedAfter {
				trim.Segments = append(trim.Segments, draft)
			}
		}
	}
	return trim
}

// basesFor returns the newest base from before a time, or else the oldest. If that may belong to another lineage, the later ones are needed too.
func (r Range) basesFor(ctx context.Context, horizon, now time.Time) []Base {
	// A slow clock makes a base look older than it is. The segments before it reveal that.
	limit := r.To.Revision
	for _, s := range r.chain {
		if s.Until.Sub(horizon) > clockSlack && !s.Until.After(now) {
			limit = min(limit, s.Last)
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
			return s.After <= b.Revision && b.Revision <= s.Last && s.Until.Sub(b.Created).Abs() < time.Minute
		})
	}
	c, err := holding.read(ctx, nil)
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
	var deleted atomic.Int64
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for _, s := range t.Segments {
		group.Go(func() error {
			reason, err := s.path.Held(groupCtx)
			if reason != "" {
				return nil
			}
			if err == nil {
				err = s.path.Remove(groupCtx)
			}
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			deleted.Add(1)
			return nil
		})
	}
	err = group.Wait()
	left = len(t.Segments) - int(deleted.Load())
	for _, l := range t.lineages {
		if err == nil && left == 0 {
			err = l.path.Join(lineageFile).Remove(ctx)
		}
	}
	return left, err
}
