package changelog

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/etcd-restore/etcd-restore/internal/seal"
	"github.com/etcd-restore/etcd-restore/internal/store"
)

// A listing shows a merged file as two stand-ins, which are enough to find gaps and to compare clocks. A question that
// needs single segments first expands the files that it touches, so a week of log costs no request for each hour.

func (s Segment) isStandIn() bool { return s.standsFor > 0 }

// count is how many segments this one is.
func (s Segment) count() int { return max(s.standsFor, 1) }

func countOf(segments []Segment) (count int) {
	for _, s := range segments {
		count += s.count()
	}
	return count
}

// members reads the index. It returns a *Damage for a fault in the file itself.
func (f *mergedFile) members(ctx context.Context) (members []Segment, err error) {
	file, err := f.path.Open(ctx)
	if err == nil {
		members, err = f.parseIndex(file)
		_ = file.Close()
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, &Damage{f.rest, errMissing}
	case errors.Is(err, errIndex), errors.Is(err, errNewerFormat):
		return nil, f.rest.blame(err)
	}
	return members, err
}

// member returns the first wanted segment in a stand-in's file. Any other segment is its own answer.
func (s Segment) member(ctx context.Context, wanted func(Segment) bool) (Segment, error) {
	if !s.isStandIn() {
		return s, nil
	}
	members, err := s.in.members(ctx)
	if err != nil {
		return s, err
	}
	i := slices.IndexFunc(members, wanted)
	if i < 0 {
		return s, &Damage{s, errIndex}
	}
	members[i].disputed, members[i].closedBy = s.disputed, s.closedBy
	return members[i], nil
}

// readAt reads the segment that has a revision's mark, even for a stand-in.
func (s Segment) readAt(ctx context.Context, revision int64, identities seal.Identities) (contents, error) {
	s, err := s.member(ctx, func(m Segment) bool { return m.After <= revision && revision <= m.Last })
	if err != nil {
		return contents{}, err
	}
	return s.read(ctx, identities)
}

// final returns the last segment that a stand-in stands for.
func (s Segment) final(ctx context.Context) (Segment, error) {
	return s.member(ctx, func(m Segment) bool { return compareProgress(m, s) == 0 })
}

// readFinal reads that segment without a key.
func (s Segment) readFinal(ctx context.Context) (contents, error) {
	s, err := s.final(ctx)
	if err != nil {
		return contents{}, err
	}
	return s.read(ctx, nil)
}

// expand replaces the stand-ins of each file that has a wanted one. Those of an archived or damaged file stay, and
// the error is a *Damage only if nothing else has failed.
func (log Log) expand(ctx context.Context, wanted func(standIn Segment) bool) (changed bool, err error) {
	var damage error
	for _, l := range log {
		var files []*mergedFile
		for _, s := range l.segments {
			if s.isStandIn() && !s.Archived && !slices.Contains(files, s.in) && wanted(s) {
				files = append(files, s.in)
			}
		}
		members, faults := make([][]Segment, len(files)), make([]error, len(files))
		var group errgroup.Group
		group.SetLimit(8)
		for i, f := range files {
			if faults[i] = f.damage; f.damage == nil {
				group.Go(func() error {
					members[i], faults[i] = f.members(ctx)
					return nil
				})
			}
		}
		_ = group.Wait() // Each fault is judged below.
		opened := map[*mergedFile]bool{}
		for i, fault := range faults {
			switch {
			case fault == nil:
				opened[files[i]] = true
			case isDamage(fault):
				files[i].damage, damage = fault, cmp.Or(damage, fault)
			case !errors.Is(fault, store.ErrArchived):
				err = cmp.Or(err, fault)
			}
		}
		if len(opened) > 0 {
			all := slices.Concat(append(members, l.segments)...)
			l.segments, changed = slices.DeleteFunc(all, func(s Segment) bool { return s.isStandIn() && opened[s.in] }), true
			l.sortSegments()
		}
	}
	if changed {
		log.compareClocks()
	}
	return changed, cmp.Or(err, damage)
}

func isDamage(err error) bool { return errors.As(err, new(*Damage)) }

// expandPastDamage reports each damaged file, and forgets it.
func (log Log) expandPastDamage(ctx context.Context, wanted func(Segment) bool, damaged func(error)) error {
	for {
		_, err := log.expand(ctx, wanted)
		damage, isDamage := errors.AsType[*Damage](err)
		if !isDamage {
			return err
		}
		damaged(damage)
		log.Forget(damage.Segment)
	}
}

// expandEvidence reads what every question needs: the start of each chain, which dates its first base, and whatever shows or
// suffers from a wrong clock. A damaged file is reported by the question that needs it.
func (log Log) expandEvidence(ctx context.Context) error {
	needed, hasStuckClock := map[*mergedFile]bool{}, map[*origin]bool{}
	for {
		for _, l := range log {
			for _, segments := range l.chains() {
				needed[segments[0].in] = true
			}
			for i := 1; i < len(l.segments) && !hasStuckClock[l.origin]; i++ {
				hasStuckClock[l.origin] = !l.segments[i].signed && l.segments[i].isStuckAfter(l.segments[i-1])
			}
		}
		changed, err := log.expand(ctx, func(s Segment) bool {
			return needed[s.in] || s.in.oddClock || s.disputed || hasStuckClock[s.of] && !s.signed
		})
		if err != nil && !isDamage(err) {
			return err
		}
		if !changed {
			return nil
		}
	}
}

// expandAround reads the files that were being written at a time, and other followers' files with the same revisions.
func (log Log) expandAround(ctx context.Context, t time.Time) error {
	if t.IsZero() {
		return nil
	}
	var near []*mergedFile
	for _, l := range log {
		for _, s := range l.segments {
			if s.isStandIn() && s.in.first.Until.Sub(t) <= clockSlack && t.Sub(s.in.rest.Until) <= clockSlack {
				near = append(near, s.in)
			}
		}
	}
	_, err := log.expand(ctx, func(s Segment) bool {
		return slices.ContainsFunc(near, func(f *mergedFile) bool {
			return f == s.in || f.first.of == s.of && f.first.After < s.Last && s.After < f.rest.Last
		})
	})
	return err
}

// expandFor reads every file that has revisions on a plan's way, so that a name alone never decides which copy is used.
func (log Log) expandFor(ctx context.Context, plans ...Plan) (changed bool, err error) {
	return log.expand(ctx, func(s Segment) bool {
		return slices.ContainsFunc(plans, func(p Plan) bool {
			isOnWay := s.After < s.Last && s.After < p.Revision && p.Base.Revision <= s.Last
			isOnlyStep := len(p.segments) == 1 && p.segments[0].in == s.in
			return p.Lineage == s.of.lineage && (s.signed || !p.Signed) && (isOnWay || isOnlyStep)
		})
	})
}
