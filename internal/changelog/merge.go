package changelog

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/scratch"
	"github.com/etcd-restore/etcd-restore/internal/signature"
	"github.com/etcd-restore/etcd-restore/internal/store"
	"github.com/etcd-restore/etcd-restore/internal/wait"
)

const (
	// closedAfter is how long after its end an hour is merged. Segments that come later still get a file of their own.
	closedAfter = 2 * time.Minute
	// maxMerged bounds the temporary disk space. A larger hour gets several files.
	maxMerged = 1 << 30
	// A segment above maxMember stays alone. With batchBytes, that bounds the memory.
	maxMember  = 32 << 20
	batchBytes = 4 << 20
	batchFiles = 16
)

// Merge puts each follower's segments of each closed hour into one file, and returns how many files that has replaced.
// It needs no key. A merged file is never changed, and a segment is deleted only once the store has returned the same
// bytes and date from such a file. So it can be killed at any point, and run beside any other command.
func Merge(ctx context.Context, in store.Path) (merged int, err error) {
	// No anchor is needed, since merging changes nothing about who signed what.
	lineages, err := readLineages(ctx, in, signature.Trust{})
	if err != nil || len(lineages) == 0 {
		return 0, err
	}
	abortAbandoned(ctx, in)
	var m merger
	for _, l := range lineages {
		fault := m.mergeLineage(ctx, l)
		if err = cmp.Or(err, fault); fault != nil && ctx.Err() != nil || errors.Is(fault, errCannotDelete) {
			err = fault
			break
		}
	}
	return int(m.deleted.Load()), err
}

// errCannotDelete stops all merging, which would otherwise double what is stored.
var errCannotDelete = errors.New("the store does not let these credentials delete a segment")

// keepMerged merges soon after the start, and then once an hour. The moment is random, so that two followers seldom do the same work.
func (f *Follower) keepMerged(ctx context.Context) {
	pause := min(idleLags*f.options.MaxLag, time.Minute)
	for _ = wait.Sleep(ctx, pause+rand.N(pause)); ctx.Err() == nil; _ = wait.Sleep(ctx, pause) {
		_, err := Merge(ctx, f.options.Store)
		if errors.Is(err, errCannotDelete) {
			f.report.Note("The change log's hours are not merged from now on, and prune does that instead: %v", err)
			return
		}
		if err != nil && ctx.Err() == nil {
			f.report.Warn("merging the change log failed, and is tried again in an hour: %v", err)
		}
		pause = time.Until(time.Now().Truncate(time.Hour).Add(time.Hour + closedAfter + rand.N(10*time.Minute)))
	}
}

// MergeAndReport is for a command whose own work has succeeded, so a failure is only a warning.
func MergeAndReport(ctx context.Context, in store.Path, report progress.Reporter) {
	merged, err := Merge(ctx, in)
	if merged > 0 {
		report.Note("Merged %d segments of the change log into a file for each hour", merged)
	}
	if err != nil {
		report.Warn("merging the change log failed: %v", err)
	}
}

// abortAbandoned frees the parts that a killed merger left in S3. Credentials may lack that right, and can still merge.
func abortAbandoned(ctx context.Context, in store.Path) {
	uploads, _ := in.Join(logFolder).Uploads(ctx)
	for _, upload := range uploads {
		if strings.HasSuffix(upload.Name, mergedSuffix) && time.Since(upload.Began) > abandonedAfter {
			_ = upload.Abort(ctx)
		}
	}
}

type merger struct{ deleted atomic.Int64 }

// mergeLineage lists one hour at a time. After a failure it goes on with the next, unless all would fail.
func (m *merger) mergeLineage(ctx context.Context, l *Lineage) (err error) {
	hours, err := l.listHours(ctx)
	for _, hour := range hours {
		if began, notAnHour := time.Parse(hourFolder, hour.Name); notAnHour != nil || hour.Link || time.Since(began) < time.Hour+closedAfter {
			continue
		}
		fault := m.mergeHour(ctx, l, hour.Name)
		if fault != nil && ctx.Err() != nil || errors.Is(fault, errCannotDelete) || errors.Is(fault, store.ErrUnavailable) {
			return fault
		}
		err = cmp.Or(err, fault)
	}
	return err
}

func (m *merger) mergeHour(ctx context.Context, l *Lineage, hour string) error {
	loose, _, err := l.listHour(ctx, hour)
	loose = slices.DeleteFunc(loose, func(s Segment) bool { return s.Archived || s.Size > maxMember })
	if err != nil || len(loose) == 0 {
		return err
	}
	// While the segments are locked, a merged file would only add to them, with a lock that lasts longer.
	newest := slices.MaxFunc(loose, func(a, b Segment) int { return a.stored.Compare(b.stored) })
	if reason, err := newest.path.Held(ctx); reason != "" || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// A merger that was killed, or is still running, may have stored some of them already.
	files, _, err := l.listMerged(ctx)
	if err != nil {
		return err
	}
	for _, f := range files {
		if !f.rest.Archived && !f.isLink && slices.ContainsFunc(loose, f.mayHold) {
			if loose, err = m.deleteCopied(ctx, f, loose); err != nil {
				return err
			}
		}
	}
	slices.SortFunc(loose, func(a, b Segment) int {
		return cmp.Or(cmp.Compare(a.writerName(), b.writerName()), compareProgress(a, b), cmp.Compare(a.After, b.After))
	})
	if len(loose) < 2 {
		return nil
	}
	return m.mergeRuns(ctx, l, loose)
}

// mergeRuns stores a file for each run of valid segments. Any other segment stays where verify can name it.
func (m *merger) mergeRuns(ctx context.Context, l *Lineage, loose []Segment) error {
	dir, err := scratch.New()
	if err != nil {
		return err
	}
	defer dir.Remove()
	var run draft
	if run.body, err = os.OpenFile(dir.Join("segments"), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600); err != nil {
		return err
	}
	defer func() { _ = run.body.Close() }()
	for _, batch := range batches(loose) {
		files, err := readOriginals(ctx, batch)
		if err != nil {
			return err
		}
		for i, s := range batch {
			if _, _, err := s.check(files[i]); err != nil || int64(len(files[i])) != s.Size {
				continue
			}
			if !run.takes(s) {
				if err := m.finish(ctx, l, &run); err != nil {
					return err
				}
			}
			if err := run.add(s, files[i]); err != nil {
				return err
			}
		}
	}
	return m.finish(ctx, l, &run)
}

// finish stores a draft, deletes its originals, and empties it. A single segment is left as it is.
func (m *merger) finish(ctx context.Context, l *Lineage, d *draft) error {
	defer func() { *d = draft{body: d.body} }()
	if len(d.members) < 2 {
		return nil
	}
	f := summarize(d.members, randomName())
	d.index = formatIndex(l.ID, d.members)
	f.place(l, store.Info{Name: f.name(), Size: int64(len(d.index)) + d.size})
	if pruned, err := l.isPruned(ctx); pruned || err != nil {
		return err
	}
	if err := f.path.Write(ctx, io.NewSectionReader(d, 0, f.size), io.Discard); err != nil {
		return err
	}
	if pruned, err := l.isPruned(ctx); err != nil {
		return err
	} else if pruned {
		return f.path.Remove(ctx)
	}
	left, err := m.deleteCopied(ctx, f, d.members)
	if err != nil || len(left) == 0 {
		return err
	}
	if _, err := f.path.Stat(ctx); errors.Is(err, fs.ErrNotExist) {
		return nil // A prune has deleted it already.
	}
	return fmt.Errorf("%s does not read back as it was written, so %d segments stay", f.path.Label(), len(left))
}

// isPruned keeps a merger from bringing back a part of a lineage that a prune has just deleted.
func (l *Lineage) isPruned(ctx context.Context) (bool, error) {
	_, err := l.path.Join(lineageFile).ReadAll(ctx, 1)
	if errors.Is(err, store.ErrArchived) {
		return false, nil
	} else if errors.Is(err, fs.ErrNotExist) {
		return true, nil
	}
	return false, err
}

// deleteCopied reads a merged file from the store, and deletes the segments that it holds with the same bytes and date.
// It returns those that it does not hold.
func (m *merger) deleteCopied(ctx context.Context, f *mergedFile, loose []Segment) (left []Segment, err error) {
	members, err := f.members(ctx)
	if isDamage(err) || errors.Is(err, errNewerFormat) || errors.Is(err, store.ErrArchived) {
		return loose, nil
	} else if err != nil {
		return nil, err
	}
	byName := map[string]Segment{}
	for _, s := range members {
		byName[s.name()] = s
	}
	var claimed []Segment
	for _, s := range loose {
		if member, found := byName[s.name()]; found && member.Size == s.Size && member.stored.UnixMicro() == s.stored.UnixMicro() {
			claimed = append(claimed, s)
		} else {
			left = append(left, s)
		}
	}
	slices.SortFunc(claimed, func(a, b Segment) int { return cmp.Or(compareProgress(a, b), cmp.Compare(a.After, b.After)) })
	var reader memberReader
	defer reader.close()
	for _, batch := range batches(claimed) {
		originals, err := readOriginals(ctx, batch)
		if err != nil {
			return nil, err
		}
		var copied []Segment
		for i, s := range batch {
			switch content, err := reader.read(ctx, byName[s.name()]); {
			case err != nil && !isDamage(err):
				return nil, err
			case originals[i] == nil:
			case err == nil && bytes.Equal(content, originals[i]):
				copied = append(copied, s)
			default:
				left = append(left, s)
			}
		}
		deleted, err := deleteFiles(ctx, copied)
		if m.deleted.Add(int64(deleted)); errors.Is(err, fs.ErrPermission) {
			return nil, fmt.Errorf("%w: %w", errCannotDelete, err)
		} else if err != nil {
			return nil, err
		}
	}
	return left, nil
}

// batches splits segments into groups that are read at once.
func batches(segments []Segment) (all [][]Segment) {
	for len(segments) > 0 {
		n, size := 1, segments[0].Size
		for ; n < min(len(segments), batchFiles) && size+segments[n].Size <= batchBytes; n++ {
			size += segments[n].Size
		}
		all, segments = append(all, segments[:n]), segments[n:]
	}
	return all
}

// readOriginals gives nil for a file that another merger or a prune has deleted, or that has just been archived.
func readOriginals(ctx context.Context, batch []Segment) ([][]byte, error) {
	files := make([][]byte, len(batch))
	group, ctx := errgroup.WithContext(ctx)
	for i, s := range batch {
		group.Go(func() (err error) {
			// One byte more shows a file that has grown since it was listed.
			if files[i], err = s.path.ReadAll(ctx, s.Size+1); errors.Is(err, fs.ErrNotExist) || errors.Is(err, store.ErrArchived) {
				files[i], err = nil, nil
			}
			return err
		})
	}
	return files, group.Wait()
}

// draft is a merged file on this machine. Its index comes first, and is known last.
type draft struct {
	members []Segment
	index   []byte
	body    *os.File
	size    int64
}

func (d *draft) takes(s Segment) bool {
	return len(d.members) == 0 || s.continues(d.members[len(d.members)-1]) && len(d.members) < maxMembers && d.size+s.Size <= maxMerged
}

func (d *draft) add(s Segment, content []byte) error {
	if _, err := d.body.WriteAt(content, d.size); err != nil {
		return fmt.Errorf("%w; set TMPDIR to a folder with more disk space", err)
	}
	d.members, d.size = append(d.members, s), d.size+s.Size
	return nil
}

// ReadAt reads the index and then the body.
func (d *draft) ReadAt(p []byte, offset int64) (int, error) {
	indexSize := int64(len(d.index))
	n := copy(p, d.index[min(offset, indexSize):])
	more, err := d.body.ReadAt(p[n:], max(0, offset-indexSize))
	return n + more, err
}
