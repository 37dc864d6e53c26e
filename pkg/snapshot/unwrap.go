package snapshot

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/klauspost/compress/zstd"
)

const (
	maxLayers = 8
	// maxListed is how many databases an error names before the search gives up.
	maxListed = 10
)

// Unwrap recognises r by its content, unwraps gzip, zstd, zlib, bzip2, zip, tar
// and their nestings, and writes the one etcd database inside to dst. It does not
// verify the database; Open does. The name serves only to recognise Gardener's
// LZW, by the suffix .Z or .Z.final.
//
// dst must not exist. It gets mode 0600 and is removed on failure. Temporary files
// go beside it, and no entry's name is ever used as a path. The limits are 8
// layers, 64 GiB out of each, and 64 MiB after the end of a database or an archive.
func Unwrap(ctx context.Context, r io.Reader, name, dst string) error {
	placeholder, err := os.OpenFile(dst, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err = placeholder.Close(); err == nil {
		u := &unwrapper{ctx: ctx, dst: dst}
		err = u.run(r, name)
	}
	if err != nil {
		_ = os.Remove(dst)
	}
	return err
}

type unwrapper struct {
	ctx context.Context
	dst string
	// met counts the databases that were started, and found names those that were complete.
	met   int
	found []string
	// sizes adds up the bytes read at each depth, over all entries.
	sizes [maxLayers + 1]int64
	// fatal is a failure that the content did not cause, or an exceeded limit. It is stored here because the decoders
	// would report it as corruption.
	fatal error
}

// place says where a stream was found.
type place struct {
	depth int
	name  string // of the innermost file, until a layer uses it up
	entry string // the names of the entries that lead here
}

func (u *unwrapper) run(r io.Reader, name string) error {
	err := u.unwrap(readerFunc(func(b []byte) (int, error) {
		n, err := r.Read(b)
		if err != nil && err != io.EOF { // a wrapped EOF is a failure
			_ = u.fail(err)
		}
		return n, err
	}), place{name: name})
	switch {
	case u.fatal != nil:
		return u.fatal
	case len(u.found) > 1:
		return fmt.Errorf("%w: the file holds several databases; extract the one you want: %s", ErrNotSnapshot, strings.Join(u.found, ", "))
	}
	return err
}

func (u *unwrapper) fail(err error) error {
	if u.fatal == nil {
		u.fatal = err
	}
	return err
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(b []byte) (int, error) { return f(b) }

// meter enforces the size limit and cancellation on one layer.
func (u *unwrapper) meter(r io.Reader, depth int) io.Reader {
	return readerFunc(func(b []byte) (int, error) {
		if err := u.ctx.Err(); err != nil {
			return 0, u.fail(err)
		}
		n, err := r.Read(b)
		if u.sizes[depth] += int64(n); u.sizes[depth] > maxSize {
			return 0, u.fail(errOverMaxSize)
		}
		return n, err
	})
}

// unwrap returns nil only if r held a database.
func (u *unwrapper) unwrap(source io.Reader, at place) error {
	if at.depth > maxLayers {
		return u.fail(fmt.Errorf("%w: the file is wrapped in more than %d layers", ErrTooLarge, maxLayers))
	}
	r := bufio.NewReaderSize(u.meter(source, at.depth), headSize)
	head, err := r.Peek(sniffSize)
	if err != nil && err != io.EOF {
		return err
	}
	f := recognise(head)
	if f == formatUnknown && namedLZW(at.name) {
		f = formatLZW
	}
	switch {
	case f == formatDatabase:
		return u.database(r, at)
	case f == formatTar:
		return u.tar(r, at)
	case f == formatZip:
		return u.zip(r, at)
	case decompressors[f] != nil:
		return u.decompress(r, f, at)
	case at.depth == 0:
		_, err := parseHeader(head) // tells an empty or truncated file from another kind of file
		return err
	case len(head) == 0:
		return fmt.Errorf("%w: the unpacked content has no bytes", ErrEmpty)
	}
	return fmt.Errorf("%w: the unpacked content is %s", ErrNotSnapshot, f)
}

// blame turns a decoder's error into one of this package's errors, unless an outer layer already did.
func blame(f format, err error) error {
	switch {
	case err == nil, errors.Is(err, ErrTruncated), errors.Is(err, ErrChecksum), errors.Is(err, ErrTooLarge):
		return err
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF):
		return fmt.Errorf("%w: the file is %s whose end is missing", ErrTruncated, f)
	case errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return fmt.Errorf("%w: the file is %s with a window over %d MiB; decompress it first", ErrTooLarge, f, maxZstdWindow>>20)
	}
	return fmt.Errorf("%w: the file is %s with corrupt content: %w", ErrChecksum, f, err)
}

// blaming wraps r to remember the first error, since some decoders return it only once.
func blaming(f format, r io.Reader) io.Reader {
	var err error
	return readerFunc(func(b []byte) (n int, _ error) {
		if err == nil {
			if n, err = r.Read(b); !errors.Is(err, io.EOF) {
				err = blame(f, err)
			}
		}
		return n, err
	})
}

// unwrapChecked reads on to the end of r, where its format keeps a checksum.
func (u *unwrapper) unwrapChecked(r io.Reader, at place) error {
	err := u.unwrap(r, at)
	if u.fatal != nil {
		return u.fatal
	}
	rest := u.meter(r, at.depth)
	if err != nil {
		// Corruption would explain the error, but is not worth a long wait.
		rest = io.LimitReader(rest, 16<<20)
	}
	rest = atMost(rest, maxUnpackedSpare, damaged("more than %d MiB follow the end of an archive or of compressed data", maxUnpackedSpare>>20))
	if _, err := io.Copy(io.Discard, rest); err != nil {
		return err
	}
	return err
}

func (u *unwrapper) decompress(r *bufio.Reader, f format, at place) error {
	z, err := decompressors[f](r)
	if err != nil {
		return blame(f, err)
	}
	defer func() { _ = z.Close() }()
	return u.unwrapChecked(blaming(f, z), place{depth: at.depth + 1, entry: at.entry})
}

// search looks through the entries of one archive.
type search struct {
	u      *unwrapper
	at     place
	found  bool
	broken error
}

// entry returns an error only if the search cannot continue. Archives hold other files too, so a broken entry without
// a database matters only if no database is found.
func (s *search) entry(name string, size uint64, r io.Reader) error {
	u := s.u
	if size > maxSize {
		return u.fail(errOverMaxSize)
	}
	at := place{depth: s.at.depth + 1, name: name, entry: strings.TrimPrefix(s.at.entry+" > "+name, " > ")}
	met := u.met
	switch err := u.unwrapChecked(r, at); {
	case u.fatal != nil:
		return u.fatal
	case len(u.found) >= maxListed:
		return ErrNotSnapshot
	case err == nil:
		s.found = true
	case u.met > met:
		return err
	case s.broken == nil && !errors.Is(err, ErrNotSnapshot) && !errors.Is(err, ErrEmpty):
		s.broken = fmt.Errorf("%w (in the entry %.200q)", err, name)
	}
	return nil
}

func (s *search) result(f format) error {
	switch {
	case s.found:
		return nil
	case s.broken != nil:
		return s.broken
	}
	return fmt.Errorf("%w: the file is %s with no etcd database in it", ErrNotSnapshot, f)
}

func (u *unwrapper) tar(r io.Reader, at place) error {
	// archive/tar treats truncation between two entries as a normal end, although entries may be lost.
	var cut bool
	archive := tar.NewReader(readerFunc(func(b []byte) (int, error) {
		n, err := r.Read(b)
		cut = n == 0 && err == io.EOF
		return n, err
	}))
	s := search{u: u, at: at}
	for {
		h, err := archive.Next()
		if err == io.EOF && (!cut || s.found) {
			return s.result(formatTar)
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return blame(formatTar, err)
		}
		if h.Typeflag != tar.TypeReg && h.Typeflag != tar.TypeGNUSparse {
			continue
		}
		if err := s.entry(h.Name, uint64(h.Size), blaming(formatTar, archive)); err != nil {
			return err
		}
	}
}

func (u *unwrapper) zip(r io.Reader, at place) error {
	// A zip archive's index is at its end.
	return u.spool(r, func(file *os.File, size int64) error {
		archive, err := zip.NewReader(file, size)
		if errors.Is(err, zip.ErrFormat) {
			err = io.ErrUnexpectedEOF
		}
		if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
			return blame(formatZip, err)
		}
		s := search{u: u, at: at}
		for _, entry := range archive.File {
			if !entry.Mode().IsRegular() {
				continue
			}
			content, err := entry.Open()
			if encrypted := entry.Flags&1 != 0; encrypted || errors.Is(err, zip.ErrAlgorithm) {
				s.broken = fmt.Errorf("%w: the zip entry %.200q is encrypted or compressed in an unusual way; extract it first", ErrNotSnapshot, entry.Name)
				continue
			}
			if err != nil {
				return blame(formatZip, err)
			}
			err = s.entry(entry.Name, entry.UncompressedSize64, blaming(formatZip, content))
			_ = content.Close()
			if err != nil {
				return err
			}
		}
		return s.result(formatZip)
	})
}

func (u *unwrapper) database(r *bufio.Reader, at place) error {
	u.met++
	head, _ := r.Peek(headSize) // A read error is returned again below.
	h, tooLong := parseHeader(head)
	if errors.Is(tooLong, ErrTooLarge) {
		return u.fail(tooLong)
	}
	if tooLong == nil {
		tooLong = h.longTail(maxUnpackedSpare)
	}
	return u.spool(atMost(r, h.size()+maxUnpackedSpare, tooLong), func(file *os.File, size int64) error {
		// Other programs use bbolt too. Any other fault is for Open to report.
		if _, _, err := Peek(file, size); errors.Is(err, ErrNotSnapshot) {
			u.met--
			return err
		}
		u.found = append(u.found, fmt.Sprintf("%.200q", at.entry))
		if err := os.Rename(file.Name(), u.dst); err != nil {
			return u.fail(err)
		}
		return nil
	})
}
