package changelog

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/etcd-restore/etcd-restore/internal/store"
)

// list treats a missing folder as empty, since a prune may just have removed it.
func list(ctx context.Context, folder store.Path) ([]store.Info, error) {
	entries, err := folder.List(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return entries, err
}

func (l *Lineage) listSegments(ctx context.Context, lastHours int) error {
	hours, err := l.listHours(ctx)
	if err != nil {
		return err
	}
	hours = hours[max(0, len(hours)-lastHours):]
	segments, drafts := make([][]Segment, len(hours)), make([][]Segment, len(hours))
	var group errgroup.Group
	group.SetLimit(16)
	for i, hour := range hours {
		group.Go(func() (err error) {
			segments[i], drafts[i], err = l.listHour(ctx, hour.Name)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	// A merged file is stored before its segments are deleted. So in this order, a listing misses nothing that is being merged.
	files, mergedDrafts, err := l.listMerged(ctx)
	if err != nil {
		return err
	}
	l.segments, l.drafts = slices.Concat(segments...), slices.Concat(append(drafts, mergedDrafts)...)
	for _, f := range files {
		l.segments = append(l.segments, f.first, f.rest)
	}
	l.sortSegments()
	return nil
}

// sortSegments puts the copy of a segment that has the latest date first, and a plan takes that one. Anyone can write
// an early date into an index, and it would change the times of the segment's writes.
func (l *Lineage) sortSegments() {
	slices.SortFunc(l.segments, func(a, b Segment) int {
		if order := cmp.Or(cmp.Compare(a.After, b.After), cmp.Compare(a.Last, b.Last)); order != 0 {
			return order
		}
		return cmp.Or(a.Until.Compare(b.Until), b.storedBy().Compare(a.storedBy()), cmp.Compare(a.offset, b.offset))
	})
}

func (l *Lineage) listHours(ctx context.Context) ([]store.Info, error) {
	entries, err := list(ctx, l.path)
	return slices.DeleteFunc(entries, func(e store.Info) bool { return !e.IsDir || e.Name == mergedFolder }), err
}

func (l *Lineage) listHour(ctx context.Context, hour string) (segments, drafts []Segment, err error) {
	files, err := list(ctx, l.path.Join(hour))
	for _, file := range files {
		name, isDraft := strings.CutSuffix(file.Name, store.PartSuffix)
		s, isSegment := parseSegmentName(name)
		s.stored = file.Modified
		s.Archived = file.Archived != "" && !file.Retrieved
		s.Size = file.Size
		s.of = l.origin
		s.path = l.path.Join(hour).Join(file.Name)
		if isSegment && isDraft {
			drafts = append(drafts, s)
		} else if isSegment && !file.IsDir {
			segments = append(segments, s)
		}
	}
	return segments, drafts, err
}

func (l *Lineage) listMerged(ctx context.Context) (merged []*mergedFile, drafts []Segment, err error) {
	files, err := list(ctx, l.path.Join(mergedFolder))
	for _, file := range files {
		name, isDraft := strings.CutSuffix(file.Name, store.PartSuffix)
		f, isMerged := parseMergedName(name)
		if !isMerged || file.IsDir {
			continue
		}
		if f.place(l, file); isDraft {
			drafts = append(drafts, Segment{Until: file.Modified, of: l.origin, path: f.path})
		} else {
			merged = append(merged, f)
		}
	}
	return merged, drafts, err
}
