package snapshot

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"compress/lzw"
	"errors"
	"io"
	"slices"
	"strings"
	"unicode"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
)

// format is a kind of file, named as an error would name it.
type format string

const (
	formatDatabase format = "a database"
	formatGzip     format = "gzip data"
	formatZstd     format = "zstd data"
	formatZlib     format = "zlib data"
	formatBzip2    format = "bzip2 data"
	formatLZW      format = "LZW data"
	formatZip      format = "a zip archive"
	formatTar      format = "a tar archive"
	formatText     format = "text"
	formatUnknown  format = "data of an unknown kind"

	// sniffSize is enough bytes to include the magic number of a tar header.
	sniffSize = 512
	gzipMagic = "\x1f\x8b"
)

var magics = []struct {
	prefix string
	format format
}{
	{gzipMagic, formatGzip},
	{"\x28\xb5\x2f\xfd", formatZstd},
	{"\x50\x2a\x4d\x18", formatZstd}, // pzstd starts with a skippable frame
	{"\x78\x01", formatZlib},
	{"\x78\x5e", formatZlib},
	{"\x78\x9c", formatZlib},
	{"\x78\xda", formatZlib},
	{"BZh", formatBzip2},
	{"PK\x03\x04", formatZip},
	{"PK\x05\x06", formatZip},

	{"age-encryption.org/", "age-encrypted; decrypt it first"},
	{"-----BEGIN AGE ENCRYPTED FILE", "age-encrypted; decrypt it first"},
	{"-----BEGIN PGP MESSAGE", "OpenPGP-encrypted; decrypt it first"},
	{"\x8c\x0d\x04", "OpenPGP-encrypted; decrypt it first"},
	{"\xc3\x0d\x04", "OpenPGP-encrypted; decrypt it first"},
	{"\xc3\x2e\x04", "OpenPGP-encrypted; decrypt it first"},
	{"Salted__", "OpenSSL-encrypted; decrypt it first"},
	{"\xfd7zXZ\x00", "xz data; decompress it first"},
	{"\x04\x22\x4d\x18", "lz4 data; decompress it first"},
	{"\x1f\x9d", "Unix compress data; decompress it first"},
	{"SQLite format 3", "an SQLite database"},
}

func recognise(head []byte) format {
	head = head[:min(len(head), sniffSize)]
	if startsAsDatabase(head) {
		return formatDatabase
	}
	// A tar archive starts with an entry's name, which could look like another format's magic number.
	if len(head) > 257 && (bytes.HasPrefix(head[257:], []byte("ustar\x00")) || bytes.HasPrefix(head[257:], []byte("ustar  \x00"))) &&
		!bytes.HasPrefix(head, []byte(gzipMagic)) {
		return formatTar
	}
	if f := byMagic(head); f != "" {
		return f
	}
	if !slices.ContainsFunc(head, func(b byte) bool { return b < ' ' && !unicode.IsSpace(rune(b)) }) {
		return formatText
	}
	return formatUnknown
}

func byMagic(head []byte) format {
	for _, m := range magics {
		if bytes.HasPrefix(head, []byte(m.prefix)) {
			return m.format
		}
	}
	return ""
}

func describe(head []byte) string { return string(recognise(head)) }

// namedLZW checks for Gardener's suffix, since its LZW streams have no magic number.
func namedLZW(name string) bool {
	return strings.HasSuffix(strings.TrimSuffix(name, ".final"), ".Z")
}

// maxZstdWindow is what the zstd command accepts by default.
const maxZstdWindow = 128 << 20

var decompressors = map[format]func(*bufio.Reader) (io.ReadCloser, error){
	formatGzip: func(r *bufio.Reader) (io.ReadCloser, error) {
		z, err := gzip.NewReader(r)
		return gzipMembers{z, r}, err
	},
	formatZstd: func(r *bufio.Reader) (io.ReadCloser, error) {
		// One goroutine, so that nothing reads r after Unwrap returns.
		z, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, err
		}
		return z.IOReadCloser(), nil
	},
	formatZlib:  func(r *bufio.Reader) (io.ReadCloser, error) { return zlib.NewReader(r) },
	formatBzip2: func(r *bufio.Reader) (io.ReadCloser, error) { return io.NopCloser(bzip2.NewReader(r)), nil },
	formatLZW:   func(r *bufio.Reader) (io.ReadCloser, error) { return lzw.NewReader(r, lzw.LSB, 8), nil },
}

// gzipMembers ignores what follows the last member, as the gzip command does:
// BSD tar pads its output with zeros.
type gzipMembers struct {
	z      *gzip.Reader
	source *bufio.Reader
}

func (g gzipMembers) Read(b []byte) (int, error) {
	for {
		g.z.Multistream(false)
		n, err := g.z.Read(b)
		if !errors.Is(err, io.EOF) {
			return n, err
		}
		if next, err := g.source.Peek(len(gzipMagic)); string(next) != gzipMagic {
			if err == nil {
				err = io.EOF
			}
			return n, err
		}
		if err := g.z.Reset(g.source); err != nil || n > 0 {
			return n, err
		}
	}
}

func (g gzipMembers) Close() error { return g.z.Close() }
