package changelog

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/store"
)

// A merged file is an index, and then segments byte for byte. Nothing vouches for its name or its index, so each
// segment in it is checked as it would be in a file of its own.
const (
	mergedFolder = "merged"
	mergedFormat = 1
	mergedSuffix = ".hour"
	// oddClockSuffix marks a file whose index has evidence of a wrong clock, and so must always be read.
	oddClockSuffix = ".clock"
	// maxMembers is more than an hour has at the shortest lag.
	maxMembers = 100_000
)

// mergedFile is what a listing tells of a merged file. Its members are two or more segments of one writer, each going on from the one before.
type mergedFile struct {
	// first is the first member. rest is all the others as one segment.
	first, rest Segment
	count       int
	oddClock    bool
	// id is random, so that two mergers never write to one file.
	id string

	path store.Path
	size int64
	// isLink is true of a symbolic link, whose target no segment may depend on.
	isLink bool
	// damage is set once the index is known to be damaged.
	damage error
}

// summarize returns the file that holds some members.
func summarize(members []Segment, id string) *mergedFile {
	first, last := members[0], members[len(members)-1]
	f := &mergedFile{count: len(members), id: id}
	f.first = Segment{After: first.After, Last: first.Last, Until: first.Until, writer: first.writer, signed: first.signed}
	f.rest = Segment{After: first.Last, Last: last.Last, Until: last.Until, writer: first.writer, signed: first.signed}
	for i, s := range members {
		f.oddClock = f.oddClock || s.aheadOfStore() || i > 0 && s.isStuckAfter(members[i-1])
	}
	return f
}

func (s Segment) continues(before Segment) bool {
	return s.writer == before.writer && s.signed == before.signed && s.After == before.Last && !s.Until.Before(before.Until) && s.name() != before.name()
}

const mergedName = "%d-%d-%d-%d-%d-%d-%s"

func (f *mergedFile) name() string {
	tail := f.id + "-" + f.first.writerName()
	if f.oddClock {
		tail += oddClockSuffix
	}
	return fmt.Sprintf(mergedName, f.first.After, f.first.Last, f.first.Until.UnixMicro(), f.rest.Last, f.rest.Until.UnixMicro(), f.count, tail+mergedSuffix)
}

func parseMergedName(name string) (f *mergedFile, ok bool) {
	f = &mergedFile{}
	var firstUntil, until int64
	var tail string
	_, err := fmt.Sscanf(name, mergedName, &f.first.After, &f.first.Last, &firstUntil, &f.rest.Last, &until, &f.count, &tail)
	tail, f.oddClock = strings.CutSuffix(strings.TrimSuffix(tail, mergedSuffix), oddClockSuffix)
	tail, f.first.signed = strings.CutSuffix(tail, signedSuffix)
	f.id, f.first.writer, _ = strings.Cut(tail, "-")
	f.first.Until, f.rest.Until = time.UnixMicro(firstUntil).UTC(), time.UnixMicro(until).UTC()
	f.rest.After, f.rest.writer, f.rest.signed = f.first.Last, f.first.writer, f.first.signed
	inOrder := 0 < f.first.After && f.first.After <= f.first.Last && f.first.Last <= f.rest.Last && firstUntil <= until
	return f, err == nil && inOrder && f.first.writer != "" && 2 <= f.count && f.count <= maxMembers && f.name() == name
}

// place sets where the file is, and makes first and rest its stand-ins.
func (f *mergedFile) place(l *Lineage, file store.Info) {
	f.path, f.size = l.path.Join(mergedFolder).Join(file.Name), file.Size
	f.isLink = file.Link
	for _, s := range []*Segment{&f.first, &f.rest} {
		s.in, s.of, s.path, s.Archived = f, l.origin, f.path, file.Archived != "" && !file.Retrieved
	}
	f.first.standsFor = 1
	f.rest.standsFor, f.rest.Size = f.count-1, file.Size
}

// indexHeader is a merged file's first line. A line for each member follows, and then one with the SHA-256 of all before it.
type indexHeader struct {
	Format   int    `json:"format"`
	Lineage  string `json:"lineage"`
	Segments int    `json:"segments"`
}

func formatIndex(lineage string, members []Segment) []byte {
	index, _ := json.Marshal(indexHeader{mergedFormat, lineage, len(members)}) // It holds only text and numbers.
	index = append(index, '\n')
	for _, s := range members {
		index = fmt.Appendf(index, "%s %d %d\n", s.name(), s.Size, s.stored.UnixMicro())
	}
	return fmt.Appendf(index, "%s\n", sumOf(index))
}

var errIndex = errors.New("the file's index is cut short, or has changed")

// parseIndex returns the members. Its error wraps errIndex unless it is the reader's, or the format is newer.
func (f *mergedFile) parseIndex(file io.Reader) (members []Segment, err error) {
	lines, hash := bufio.NewReaderSize(file, 64<<10), sha256.New()
	var offset int64
	next := func() ([]byte, error) {
		line, err := lines.ReadSlice('\n')
		// A broken connection's error may wrap io.EOF, and is no damage.
		if err == io.EOF || errors.Is(err, bufio.ErrBufferFull) {
			return nil, errIndex
		}
		_, _ = hash.Write(line)
		offset += int64(len(line))
		return bytes.TrimSuffix(line, []byte("\n")), err
	}
	line, err := next()
	if err != nil {
		return nil, err
	}
	var h indexHeader
	if err := json.Unmarshal(line, &h); h.Format > mergedFormat {
		return nil, errNewerFormat
	} else if err != nil || h != (indexHeader{mergedFormat, f.first.of.lineage, f.count}) {
		return nil, errIndex
	}
	for i := range f.count {
		if line, err = next(); err != nil {
			return nil, err
		}
		s, ok := parseMember(string(line))
		if !ok || i > 0 && !s.continues(members[i-1]) {
			return nil, errIndex
		}
		members = append(members, s)
	}
	sum := fmt.Sprintf("%x", hash.Sum(nil))
	if line, err = next(); err != nil {
		return nil, err
	}
	if string(line) != sum || summarize(members, f.id).name() != f.name() {
		return nil, errIndex
	}
	for i := range members {
		s := &members[i]
		s.in, s.of, s.path, s.offset = f, f.first.of, f.path, offset
		offset += s.Size
	}
	return slices.Clip(members), nil
}

func parseMember(line string) (s Segment, ok bool) {
	const longestLine = 256
	fields := strings.Split(line, " ")
	if len(line) > longestLine || len(fields) != 3 {
		return s, false
	}
	s, ok = parseSegmentName(fields[0])
	size, sizeErr := strconv.ParseInt(fields[1], 10, 64)
	stored, storedErr := strconv.ParseInt(fields[2], 10, 64)
	s.Size, s.stored = size, time.UnixMicro(stored).UTC()
	return s, ok && sizeErr == nil && storedErr == nil && 0 < size && size <= maxSegment
}
