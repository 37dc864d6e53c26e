package changelog

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/etcd-restore/etcd-restore/internal/memory"
	"github.com/etcd-restore/etcd-restore/internal/seal"
	"github.com/etcd-restore/etcd-restore/internal/signature"
	"github.com/etcd-restore/etcd-restore/internal/store"
)

const (
	// Only a signed segment has the newer format. lineage.json has the older one.
	format       = 1
	signedFormat = 2
	// maxSegment is etcd's own limit on a message, and so on a transaction that it can send.
	maxSegment = 2 << 30
)

// Segment is a file with the revisions above After, up to Last. If the two are equal, it only shows that nothing was written.
type Segment struct {
	After, Last int64
	// Until is a time at which the next revision had not been seen yet.
	Until time.Time
	Size  int64
	// Archived is true while the file must be retrieved from an archive tier before it can be read.
	Archived bool

	of     *origin
	writer string
	signed bool
	path   store.Path
	// stored is the store's date for the file.
	stored time.Time
	// disputed is true if another clock contradicts Until. closedBy is then that clock's time, if it is known.
	disputed bool
	closedBy time.Time
	// in is the merged file that has the segment at an offset, or nil. path is then that file's.
	in     *mergedFile
	offset int64
	// standsFor is 0, except in a stand-in for that many segments of a merged file.
	standsFor int
}

// id tells the copies of a segment apart.
func (s Segment) id() string { return fmt.Sprint(s.path, "#", s.offset) }

func (s Segment) label() string {
	if s.in == nil || s.isStandIn() {
		return s.path.Label()
	}
	return s.name() + " in " + s.path.Label()
}

// origin is what a segment is checked against when it is read.
type origin struct {
	lineage string
	// sum is the SHA-256 of lineage.json, or "" if that could not be read.
	sum   string
	trust signature.Trust
	moves moves
}

const segmentName = "%d-%d-%d-%s"

func (s Segment) name() string {
	return fmt.Sprintf(segmentName, s.After, s.Last, s.Until.UnixMicro(), s.writerName()+".seg")
}

func (s Segment) writerName() string {
	if s.signed {
		return s.writer + signedSuffix
	}
	return s.writer
}

func parseSegmentName(name string) (s Segment, ok bool) {
	var until int64
	var writer string
	_, err := fmt.Sscanf(name, segmentName, &s.After, &s.Last, &until, &writer)
	s.Until = time.UnixMicro(until).UTC()
	s.writer, s.signed = strings.CutSuffix(strings.TrimSuffix(writer, ".seg"), signedSuffix)
	return s, err == nil && s.writer != "" && s.name() == name && 0 < s.After && s.After <= s.Last
}

// header is a segment's first line. docs/formats.md documents each field.
type header struct {
	Format    int       `json:"format"`
	Lineage   string    `json:"lineage"`
	After     int64     `json:"after"`
	AfterMark string    `json:"afterMark,omitempty"`
	Last      int64     `json:"last"`
	LastMark  string    `json:"lastMark,omitempty"`
	Until     time.Time `json:"until"`
	// Nothing in the segment was written before Since, and nothing after it before Complete.
	Since     time.Time `json:"since"`
	Complete  time.Time `json:"complete"`
	Encrypted bool      `json:"encrypted,omitempty"`
	// Resumed is when the follower began to watch again, if the watch was interrupted after its previous segment.
	Resumed time.Time `json:"resumed,omitzero"`
	// Leases has the TTL in seconds of each lease that a write names.
	Leases map[int64]int64 `json:"leases,omitempty"`
	// The rest is only in a signed segment, whose signature covers this line alone.
	Writer        string `json:"writer,omitempty"`
	LineageSHA256 string `json:"lineageSHA256,omitempty"`
	RecordsSHA256 string `json:"recordsSHA256,omitempty"`
}

var compressor = sync.OnceValues(func() (*zstd.Encoder, error) { return zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1)) })

// pack returns the header's line, its signature if there is a signer, the compressed and encrypted records, and the SHA-256 of all that.
func pack(h header, records []byte, recipients seal.Recipients, signer *signature.Signer) ([]byte, error) {
	h.Format, h.Encrypted = format, len(recipients.Names) > 0 && len(records) > 0
	packed, err := packRecords(records, recipients)
	if err != nil {
		return nil, err
	}
	if signer != nil {
		h.Format, h.RecordsSHA256 = signedFormat, sumOf(packed)
	}
	line, err := json.Marshal(h)
	var envelope []byte
	if err == nil && signer != nil {
		envelope, err = signer.Sign(signature.Segment, line)
	}
	file := slices.Concat(line, []byte("\n"), envelope, packed)
	sum := sha256.Sum256(file)
	return append(file, sum[:]...), err
}

func packRecords(records []byte, recipients seal.Recipients) ([]byte, error) {
	if len(records) == 0 {
		return nil, nil
	}
	encoder, err := compressor()
	if err != nil {
		return nil, err
	}
	var packed bytes.Buffer
	sealed, err := recipients.Encrypt(&packed)
	if err != nil {
		return nil, err
	}
	_, err = sealed.Write(encoder.EncodeAll(records, nil))
	err = cmp.Or(err, sealed.Close())
	return packed.Bytes(), err
}

// Damage is a segment that is missing or cannot be trusted.
type Damage struct {
	Segment
	Err error
}

func (d *Damage) Error() string {
	if errors.Is(d.Err, signature.ErrUntrusted) {
		return fmt.Sprintf("%s is left out: %v", d.label(), d.Err)
	}
	return fmt.Sprintf("%s is damaged: %v", d.label(), d.Err)
}

// errNewerFormat marks a file that is not damaged, but that this version cannot read and must not skip.
var errNewerFormat = errors.New("the file is from a newer etcd-restore; use that version")

// contents is a segment that has been read.
type contents struct {
	Segment
	header
	// The records go from packed to records, and then to revisions, which point into those.
	packed, records []byte
	revisions       []Revision
	// undecrypted is true if the records were not read, because no key was given.
	undecrypted bool
	signature   signature.Verdict
}

// read returns a *Damage for a fault in the file itself.
func (s Segment) read(ctx context.Context, identities seal.Identities) (contents, error) {
	c, err := s.fetch(ctx, identities)
	if err == nil {
		err = s.blame(c.decode())
	}
	return c, err
}

// fetch is the part of reading that takes memory in proportion to the file. The result has no revisions yet.
func (s Segment) fetch(ctx context.Context, identities seal.Identities) (contents, error) {
	var members memberReader
	defer members.close()
	return s.startFetch(ctx, &members, identities)()
}

// startFetch reads a merged file's member at once, since those come from one download. The result does the rest, and may run beside others.
func (s Segment) startFetch(ctx context.Context, members *memberReader, identities seal.Identities) func() (contents, error) {
	var file []byte
	var err error
	if s.in != nil {
		file, err = members.read(ctx, s)
	} else {
		err = s.checkSize()
	}
	return func() (contents, error) {
		if err == nil && s.in == nil {
			if file, err = s.path.ReadAll(ctx, maxSegment); errors.Is(err, fs.ErrNotExist) {
				return s.fetchMoved(ctx, identities)
			}
		}
		if err != nil {
			return contents{}, err
		}
		c, err := s.open(file, identities)
		return c, s.blame(err)
	}
}

func (s Segment) checkSize() error {
	if s.Size > maxSegment {
		return &Damage{s, errors.New("the file is larger than any segment can be")}
	}
	return s.blame(memory.Check(s.Size * memoryPerByte))
}

// blame returns a *Damage for a fault in the file, and a plain error for a problem on this machine.
func (s Segment) blame(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, seal.ErrWrongKey), errors.Is(err, errNewerFormat), errors.Is(err, memory.ErrShort), errors.Is(err, signature.ErrRequired):
		return fmt.Errorf("%s: %w", s.label(), err)
	}
	return &Damage{s, err}
}

// check verifies all that needs no key, and returns the records as they are stored.
func (s Segment) check(file []byte) (c contents, payload []byte, err error) {
	body := file[:max(0, len(file)-sha256.Size)]
	if sum := sha256.Sum256(body); !bytes.Equal(sum[:], file[len(body):]) {
		return c, nil, errors.New("the file's checksum is wrong")
	}
	line, payload, _ := bytes.Cut(body, []byte("\n"))
	h := &c.header
	switch err := json.Unmarshal(line, h); {
	case h.Format > signedFormat:
		return c, nil, errNewerFormat
	case err != nil || h.Format < format:
		return c, nil, errors.New("the file has no header")
	case h.Lineage != s.of.lineage || s.signed != (h.Format == signedFormat) || h.After != s.After || h.Last != s.Last || !h.Until.Equal(s.Until):
		return c, nil, errors.New("the file's header does not match its name, so the file was moved here or renamed")
	}
	payload, c.signature, err = s.checkSignature(*h, line, payload)
	return c, payload, err
}

func (s Segment) open(file []byte, identities seal.Identities) (contents, error) {
	c, payload, err := s.check(file)
	if err != nil {
		return c, err
	}
	if c.Segment, c.undecrypted = s, c.Encrypted && len(identities) == 0; c.undecrypted {
		return c, nil
	}
	if c.Encrypted {
		if payload, err = io.ReadAll(identities.Decrypt(bytes.NewReader(payload))); err != nil {
			return c, err
		}
	}
	c.packed = payload
	c.unpackOrdinary()
	return c, nil
}

// Reading ahead hides a bucket's latency. Only small segments go many at a time, which bounds the memory.
const (
	aheadFiles = 32
	aheadBytes = 4 << 20
)

// readEach visits segments in order. A fault in one is handed to visit, which may go on.
func readEach(ctx context.Context, segments []Segment, identities seal.Identities, visit func(contents, error) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type result struct {
		contents
		err error
	}
	var members memberReader
	defer members.close()
	var ahead []chan result
	var size int64
	for i, s := range segments {
		for next := i + len(ahead); next < len(segments) && (len(ahead) < 2 || len(ahead) < aheadFiles && size < aheadBytes); next++ {
			done := make(chan result, 1)
			ahead, size = append(ahead, done), size+max(segments[next].Size, segments[next].plainGuess())
			finish := segments[next].startFetch(ctx, &members, identities)
			go func() {
				c, err := finish()
				done <- result{c, err}
			}()
		}
		r := <-ahead[0]
		ahead, size = ahead[1:], size-max(s.Size, s.plainGuess())
		if r.err == nil {
			r.err = s.blame(r.decode())
		}
		if err := cmp.Or(context.Cause(ctx), visit(r.contents, r.err)); err != nil {
			return err
		}
	}
	return nil
}

// plainGuess estimates the unpacked size from the number of revisions, for a segment that compresses unusually well.
func (s Segment) plainGuess() int64 { return (s.Last - s.After) << 8 }
