package changelog

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync"

	"github.com/etcd-restore/etcd-restore/internal/seal"
)

var errMissing = errors.New("the file is missing")

const (
	// Reading past this much is cheaper than a new request.
	longestSkip = 4 << 20
	// Each follower's segments are in a file of their own, and a plan may go back and forth between them.
	openDownloads = 4
)

// memberReader reads the members of merged files, with one request for each file if they are asked for in order.
type memberReader struct{ downloads []*download }

type download struct {
	of     *mergedFile
	file   io.Closer
	bytes  *bufio.Reader
	offset int64
}

func (r *memberReader) close() {
	for len(r.downloads) > 0 {
		r.drop(r.downloads[0])
	}
}

func (r *memberReader) drop(d *download) {
	_ = d.file.Close()
	r.downloads = slices.DeleteFunc(r.downloads, func(other *download) bool { return other == d })
}

// read returns a member's bytes, or a *Damage if the file lacks them.
func (r *memberReader) read(ctx context.Context, s Segment) ([]byte, error) {
	if s.isStandIn() {
		// A plan has a stand-in only if its index could not be read, and the store says why.
		_, err := s.in.members(ctx)
		return nil, cmp.Or(err, fmt.Errorf("%s could not be read a moment ago; try again", s.path.Label()))
	}
	if s.offset+s.Size > s.in.size {
		return nil, &Damage{s, errors.New("the file is cut short")}
	}
	if err := s.checkSize(); err != nil {
		return nil, err
	}
	d, err := r.downloadFor(ctx, s)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, &Damage{s.in.rest, errMissing}
	} else if err != nil {
		return nil, err
	}
	content := make([]byte, s.Size)
	if _, err = d.bytes.Discard(int(s.offset - d.offset)); err == nil {
		_, err = io.ReadFull(d.bytes, content)
	}
	if err != nil {
		r.drop(d)
		return nil, fmt.Errorf("read %s: %w", s.label(), err)
	}
	d.offset = s.offset + s.Size
	return content, nil
}

func (r *memberReader) downloadFor(ctx context.Context, s Segment) (*download, error) {
	for _, d := range r.downloads {
		if d.of == s.in && d.offset <= s.offset && s.offset-d.offset <= longestSkip {
			return d, nil
		}
	}
	if len(r.downloads) == openDownloads {
		r.drop(r.downloads[0])
	}
	file, err := s.path.OpenAt(ctx, s.offset)
	if err != nil {
		return nil, err
	}
	d := &download{of: s.in, file: file, bytes: bufio.NewReaderSize(file, 128<<10), offset: s.offset}
	r.downloads = append(r.downloads, d)
	return d, nil
}

// moves finds segments that were merged after they had been listed.
type moves struct {
	mu sync.Mutex
	// recent are the members that were found last, by name. The next missing segment is likely to be among them.
	recent map[string][]Segment
}

// fetchMoved tries each merged file that claims to have the segment, since some may be forged.
func (s Segment) fetchMoved(ctx context.Context, identities seal.Identities) (contents, error) {
	copies, err := s.of.moves.copiesOf(ctx, s)
	if err != nil {
		return contents{}, err
	}
	for _, member := range copies {
		if c, err := member.fetch(ctx, identities); !isDamage(err) {
			c.Segment = s
			return c, err
		}
	}
	return contents{}, &Damage{s, errMissing}
}

func (m *moves) copiesOf(ctx context.Context, s Segment) ([]Segment, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if copies := m.recent[s.name()]; len(copies) > 0 {
		return copies, nil
	}
	files, _, err := (&Lineage{path: s.path.Dir().Dir(), origin: s.of}).listMerged(ctx)
	if err != nil {
		return nil, err
	}
	found := map[string][]Segment{}
	for _, f := range files {
		if !f.mayHold(s) {
			continue
		}
		members, err := f.members(ctx)
		if err != nil && !isDamage(err) {
			return nil, err
		}
		for _, member := range members {
			found[member.name()] = append(found[member.name()], member)
		}
	}
	m.recent = found
	return found[s.name()], nil
}

// mayHold goes by the file's name.
func (f *mergedFile) mayHold(s Segment) bool {
	return s.writer == f.first.writer && s.signed == f.first.signed && compareProgress(f.first, s) <= 0 && compareProgress(s, f.rest) <= 0
}
