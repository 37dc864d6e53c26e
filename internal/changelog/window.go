package changelog

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/seal"
)

// Window is a part of the change log, by time or by revision. A zero field sets no limit.
type Window struct {
	Since, Until time.Time
	First, Last  int64
	// Lineage, if set, is the ID of the only one to look in.
	Lineage string
}

// Span is the part of a window that lies in one range. Its plan starts at a base from before the window, if the range has one.
type Span struct {
	Plan
	Range Range
	// Window starts no earlier than the range, and after any revision that an earlier span has too.
	Window Window
}

// Has reports whether a revision is in the window.
func (w Window) Has(r Revision) bool {
	return r.Number >= w.First && (w.Last == 0 || r.Number <= w.Last) && !r.Seen.Before(w.Since) && (w.Until.IsZero() || !r.Seen.After(w.Until))
}

// Spans returns the parts of a window that have a base, oldest first. A window of revisions must lie in one range.
// Unsigned files are used only for revisions that are named, or for a time before the signed ones.
func (log Log) Spans(ctx context.Context, bases []Base, w Window, report progress.Reporter) ([]Span, error) {
	if err := cmp.Or(log.expandAround(ctx, w.Since), log.expandAround(ctx, w.Until)); err != nil {
		return nil, err
	}
	for {
		spans, skipsUnsigned, err := log.chooseSpans(ctx, bases, w)
		if err != nil {
			return nil, err
		}
		var plans []Plan
		for _, span := range spans {
			plans = append(plans, span.Plan)
		}
		if changed, err := log.expandFor(ctx, plans...); err != nil {
			return nil, err
		} else if changed {
			continue
		}
		if skipsUnsigned {
			signed, _ := log.signedPart(nil)
			log.warnOfUnsignedEnd(signed, bases, report)
		}
		return spans, nil
	}
}

func (log Log) chooseSpans(ctx context.Context, bases []Base, w Window) (spans []Span, skipsUnsigned bool, err error) {
	spans, isSigned, err := preferSigned(log, bases, func(log Log, bases []Base) ([]Span, error) { return log.spans(ctx, bases, w) })
	if err != nil || !isSigned {
		return spans, false, err
	}
	if w.Last == 0 {
		all, err := log.spans(ctx, bases, w)
		if err != nil || len(all) > 0 && startsBeforeSigned(all[0], spans, log) {
			return all, false, err
		}
	}
	for i := range spans {
		spans[i].Signed = true
	}
	return spans, w.Last == 0, nil
}

// startsBeforeSigned reports whether a window reaches back to before anything was signed.
func startsBeforeSigned(first Span, signed []Span, log Log) bool {
	signedLog, _ := log.signedPart(nil)
	if len(signed) == 0 {
		return first.Window.Since.Before(signedLog.Until())
	}
	from := signed[0].Range.From.Time
	return first.Window.Since.Before(from) && first.Range.From.Time.Before(from)
}

func (log Log) spans(ctx context.Context, bases []Base, w Window) (spans []Span, err error) {
	ranges := slices.DeleteFunc(log.Ranges(bases), func(r Range) bool { return w.Lineage != "" && r.Lineage != w.Lineage })
	if w.Last > 0 {
		start, err := log.plan(ctx, bases, Target{Revision: max(w.First-1, 1), Lineage: w.Lineage}, nil)
		if err != nil {
			return nil, err
		}
		ranges = slices.DeleteFunc(ranges, func(r Range) bool { return start.Revision < r.From.Revision || start.Revision > r.To.Revision })
		r := slices.MaxFunc(ranges, func(a, b Range) int { return cmp.Compare(a.To.Revision, b.To.Revision) })
		if w.Last > r.To.Revision {
			return nil, log.refusal(ranges, bases, Target{Revision: w.Last, Lineage: w.Lineage})
		}
		return []Span{r.span(w, start.Revision, w.Last)}, nil
	}
	for _, r := range ranges {
		if r.To.Time.Before(w.Since) || !w.Until.IsZero() && r.From.Time.After(w.Until) {
			continue
		}
		start, end := r.From.Revision, r.To.Revision
		for _, s := range r.chain {
			if s.Until.Before(w.Since) {
				start = max(start, s.Last)
			} else if !w.Until.IsZero() && s.Until.After(w.Until) {
				end = min(end, s.Last)
			}
		}
		own := w
		for _, earlier := range spans {
			if earlier.Range.of.hasSameWrites(r.of) {
				own.First = max(own.First, earlier.Revision+1)
			}
		}
		if end = max(start, end); own.First <= end {
			spans = append(spans, r.span(own, start, end))
		}
	}
	return spans, nil
}

func (r Range) span(w Window, start, end int64) Span {
	base := r.baseFor(start)
	return Span{Plan{Lineage: r.Lineage, Base: base, Revision: end, segments: r.chain.between(base.Revision, end)}, r, w}
}

// Read visits the revisions after the plan's base, up to its own.
func (p *Plan) Read(ctx context.Context, identities seal.Identities, visit func(Revision) error) error {
	done, mark := p.Base.Revision, p.Base.Mark
	return p.readEach(ctx, identities, func(c contents, err error) error {
		switch {
		case err != nil || done >= c.Segment.Last:
			return err
		case c.undecrypted:
			return seal.ErrNoKey
		case mark == "" || c.markAt(done) == "" || c.markAt(done) == mark:
		case done == p.Base.Revision:
			return ErrOtherLineage
		default:
			return &Damage{c.Segment, errNotNext}
		}
		for _, r := range c.revisions[done-c.Segment.After : min(c.Segment.Last, p.Revision)-c.Segment.After] {
			if err := visit(c.dated(r)); err != nil {
				return err
			}
		}
		done, mark = c.Segment.Last, c.LastMark
		return nil
	})
}

// dated corrects a revision that a fast clock has dated. All that is known of it is that it was made before the store took it.
func (c contents) dated(r Revision) Revision {
	if c.aheadOfStore() {
		r.Seen, r.Doubt = c.stored.UTC(), r.Doubt+c.Segment.Until.Sub(c.stored)
	}
	return r
}
