package history

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// No follower is writing to a lineage that has been still for this long.
const abandonedAfter = 24 * time.Hour

// Until is when the log ends.
func (log Log) Until() (t time.Time) {
	for _, l := range log {
		t = later(t, l.until())
	}
	return t
}

// Trim is what can go from a log, and the backups that the rest needs.
type Trim struct {
	Needed   []Base
	Segments []Segment
	// lineages are those that nothing is left of.
	lineages []*Lineage
}

// TrimBefore leaves every point from a time on as recoverable as it was.
func (log Log) TrimBefore(horizon time.Time, bases []Base, now time.Time) (trim Trim) {
	for _, l := range log {
		var doomed []Segment
		for _, segments := range l.runs() {
			stays := func(s Segment) bool { return !s.Until.Before(horizon) }
			if r, recoverable := l.rangeOf(segments, bases); recoverable && !r.To.Time.Before(horizon) {
				base := r.bases[0]
				for _, b := range r.bases {
					if !b.Created.After(horizon) && (!b.Suspect || base.Suspect) {
						base = b
					}
				}
				trim.Needed = append(trim.Needed, base)
				stays = func(s Segment) bool { return s.Last >= base.Revision }
			}
			doomed = append(doomed, slices.DeleteFunc(slices.Clone(segments), stays)...)
		}
		// A follower goes on from its last segment.
		abandoned := now.Sub(later(l.Started, l.until())) > abandonedAfter
		if whole := len(doomed) == len(l.segments); whole && abandoned {
			trim.lineages = append(trim.lineages, l)
		} else if whole && len(doomed) > 0 {
			doomed = doomed[:len(doomed)-1]
		}
		trim.Segments = append(trim.Segments, doomed...)
		for _, draft := range l.drafts {
			if now.Sub(draft.Until) > abandonedAfter {
				trim.Segments = append(trim.Segments, draft)
			}
		}
	}
	return trim
}

// Delete leaves alone what the bucket holds under a lock, and counts that.
func (t Trim) Delete(ctx context.Context) (held int, err error) {
	isHeld := make([]bool, len(t.Segments))
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for i, s := range t.Segments {
		group.Go(func() error {
			reason, err := s.path.Held(groupCtx)
			if isHeld[i] = reason != ""; isHeld[i] || errors.Is(err, fs.ErrNotExist) {
				return nil
			} else if err != nil {
				return err
			}
			return s.path.Remove(groupCtx)
		})
	}
	err = group.Wait()
	held = len(slices.DeleteFunc(isHeld, func(held bool) bool { return !held }))
	for _, l := range t.lineages {
		if err == nil && held == 0 {
			err = l.path.Join(lineageFile).Remove(ctx)
		}
	}
	return held, err
}
