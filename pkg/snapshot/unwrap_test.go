package snapshot

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"compress/lzw"
	"compress/zlib"
	"context"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/klauspost/compress/zstd"
)

func compressor[W io.WriteCloser](open func(io.Writer) W) func([]byte) []byte {
	return func(data []byte) []byte {
		var out bytes.Buffer
		w := open(&out)
		must(w.Write(data))
		must(0, w.Close())
		return out.Bytes()
	}
}

var (
	gzipped = compressor(gzip.NewWriter)
	zlibbed = compressor(zlib.NewWriter)
	zstded  = compressor(func(w io.Writer) *zstd.Encoder { return must(zstd.NewWriter(w)) })
	lzwed   = compressor(func(w io.Writer) io.WriteCloser { return lzw.NewWriter(w, lzw.LSB, 8) })
)

type entry struct {
	name string
	data []byte
}

func tarred(entries ...entry) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	must(0, w.WriteHeader(&tar.Header{Name: "link", Typeflag: tar.TypeSymlink, Linkname: ".."}))
	for _, e := range entries {
		must(0, w.WriteHeader(&tar.Header{Name: e.name, Size: int64(len(e.data))}))
		must(w.Write(e.data))
	}
	must(0, w.Close())
	return out.Bytes()
}

func zipped(entries ...entry) []byte {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for _, e := range entries {
		must(must(w.Create(e.name)).Write(e.data))
	}
	must(0, w.Close())
	return out.Bytes()
}

func layered(data []byte, layers int) []byte {
	for range layers {
		data = gzipped(data)
	}
	return data
}

// unwrapped also checks that the output is private, and all that is left behind.
func unwrapped(t *testing.T, r io.Reader, name string) ([]byte, error) {
	t.Helper()
	dir := t.TempDir()
	dst := filepath.Join(dir, "out")
	err := Unwrap(t.Context(), r, name, dst)
	left := must(os.ReadDir(dir))
	if err != nil {
		if len(left) > 0 {
			t.Errorf("left %v", left)
		}
		return nil, err
	}
	if len(left) != 1 || must(os.Stat(dst)).Mode() != 0o600 {
		t.Errorf("left %v, with mode %v", left, must(os.Stat(dst)).Mode())
	}
	return os.ReadFile(dst)
}

func TestUnwrap(t *testing.T) {
	db := sealed(database(t))
	text := []byte("kind: Config\n")
	for name, data := range map[string][]byte{
		"etcdctl.db":                      db,
		"Full-00000000-00000041-1.gz":     gzipped(db),
		"Full-00000000-00000041-1.zlib":   zlibbed(db),
		"Full-00000000-00000041-1.Z":      lzwed(db),
		"Full-00000000-0000041-1.Z.final": lzwed(db),
		"talos.snap.zst":                  zstded(db),
		"k3s.zip":                         zipped(entry{"on-demand", db}),
		"rke.zip":                         zipped(entry{"/backup/", nil}, entry{"/backup/x", db}, entry{"/etc/kubernetes/x.rkestate", text}),
		"k0s.tar.gz":                      gzipped(tarred(entry{"k0s.yaml", text}, entry{"../etcd-snapshot.db", db}, entry{"empty", nil})),
		"kubemarine.tar.gz":               gzipped(tarred(entry{"nodes_data/a.tar.gz", gzipped(tarred(entry{"a", text}))}, entry{"etcd.db", db})),
		"beside another bbolt file":       tarred(entry{"meta.db", foreignDatabase(t)}, entry{"db", db}),
		"beside a broken archive":         tarred(entry{"logs.gz", gzipped(text)[:15]}, entry{"db", db}),
		"zip in tar in zstd":              zstded(tarred(entry{"a.zip", zipped(entry{"a.gz", gzipped(db)})})),
		"gzip in two members":             slices.Concat(gzipped(db[:100]), gzipped(db[100:])),
		"gzip padded with zeros":          slices.Concat(gzipped(db), make([]byte, 700)),
		"eight layers":                    layered(db, 8),
		"misnamed.Z":                      db,
	} {
		t.Run(name, func(t *testing.T) {
			if got, err := unwrapped(t, iotest.DataErrReader(bytes.NewReader(data)), name); err != nil || !bytes.Equal(got, db) {
				t.Errorf("got %d bytes, %v", len(got), err)
			}
		})
	}
}

// Go has no bzip2 writer, so this is libbzip2's output for databaseStart.
func TestUnwrapBzip2(t *testing.T) {
	data := must(hex.DecodeString("425a6839314159265359dbe7d7be000000c0034c040010000220002234f536a0c00490d797c5dc914e142436f9f5ef80"))
	if got, err := unwrapped(t, bytes.NewReader(data), ""); err != nil || !bytes.Equal(got, databaseStart) {
		t.Errorf("got %x, %v", got, err)
	}
	_, err := unwrapped(t, bytes.NewReader(data[:len(data)-5]), "")
	wantError(t, err, ErrTruncated, "bzip2")
}

func TestUnwrapRefuses(t *testing.T) {
	db := sealed(database(t))
	one := entry{"db", db}
	half := func(b []byte) []byte { return b[:len(b)/2] }
	fromEnd := func(b []byte, n int) []byte { return flipped(b, len(b)-n) }
	var huge bytes.Buffer
	check(t, tar.NewWriter(&huge).WriteHeader(&tar.Header{Name: "db", Size: maxSize + 1}))
	for name, c := range map[string]struct {
		data []byte
		kind error
		text string
	}{
		"nothing":          {nil, ErrEmpty, ""},
		"gzip of nothing":  {gzipped(nil), ErrEmpty, ""},
		"text":             {[]byte("<html>Access denied</html>"), ErrNotSnapshot, "text"},
		"gzip of text":     {gzipped([]byte("[]")), ErrNotSnapshot, "text"},
		"age":              {[]byte("age-encryption.org/v1\n-> X25519"), ErrNotSnapshot, "age-encrypted"},
		"unnamed LZW":      {lzwed(db), ErrNotSnapshot, "unknown"},
		"no database":      {gzipped(tarred(entry{"a", []byte("a")})), ErrNotSnapshot, "tar archive with no"},
		"another bbolt":    {gzipped(foreignDatabase(t)), ErrNotSnapshot, "bbolt"},
		"two databases":    {zipped(one, entry{"old.tar", tarred(entry{"\x1b.gz", gzipped(db)})}), ErrNotSnapshot, `"db", "old.tar > \x1b.gz"`},
		"cut gzip":         {half(gzipped(db)), ErrTruncated, "gzip"},
		"cut gzip header":  {gzipped(db)[:4], ErrTruncated, "gzip"},
		"cut zstd":         {half(zstded(db)), ErrTruncated, "zstd"},
		"cut zlib":         {half(zlibbed(db)), ErrTruncated, "zlib"},
		"cut.Z":            {half(lzwed(db)), ErrTruncated, "LZW"},
		"cut zip":          {half(zipped(one)), ErrTruncated, "zip"},
		"cut tar":          {half(tarred(one)), ErrTruncated, "tar"},
		"cut before entry": {tarred(one)[:512], ErrTruncated, "tar"},
		"cut tar.gz":       {half(gzipped(tarred(one))), ErrTruncated, "gzip"},
		"cut gzip in tar":  {tarred(entry{"a.gz", half(gzipped(db))}), ErrTruncated, "gzip"},
		"corrupt gzip":     {fromEnd(gzipped(db), 6), ErrChecksum, "gzip"},
		"corrupt tar.gz":   {fromEnd(gzipped(tarred(one)), 6), ErrChecksum, "gzip"},
		"corrupt zstd":     {fromEnd(zstded(db), 2), ErrChecksum, "zstd"},
		"corrupt zip":      {flipped(zipped(one), 400), ErrChecksum, "zip"},
		"nine layers":      {layered(db, 9), ErrTooLarge, "8 layers"},
		"a huge entry":     {huge.Bytes(), ErrTooLarge, "64 GiB"},
		"a huge database":  {gzipped(withPageCount(db, 1<<40)), ErrTooLarge, "64 GiB"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := unwrapped(t, bytes.NewReader(c.data), name)
			wantError(t, err, c.kind, c.text)
		})
	}
}

func TestUnwrapPassesOnOtherFailures(t *testing.T) {
	data := gzipped(database(t))
	_, err := unwrapped(t, io.MultiReader(bytes.NewReader(data[:600]), iotest.ErrReader(io.ErrClosedPipe)), "")
	if !errors.Is(err, io.ErrClosedPipe) || len(kinds(err)) > 0 {
		t.Errorf("a failing reader gave %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := Unwrap(ctx, bytes.NewReader(data), "", filepath.Join(t.TempDir(), "out")); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelling gave %v", err)
	}
	kept := writeFile(t, []byte("kept"))
	if err := Unwrap(t.Context(), bytes.NewReader(data), "", kept); !errors.Is(err, os.ErrExist) || string(must(os.ReadFile(kept))) != "kept" {
		t.Errorf("an existing file gave %v", err)
	}
}

func TestWrapperWithTheDatabaseMagicInPlace(t *testing.T) {
	want := sealed(database(t))
	var gzipWithExtra bytes.Buffer
	w := gzip.NewWriter(&gzipWithExtra)
	w.Extra = databaseStart[12:]
	must(w.Write(want))
	check(t, w.Close())
	skippableFrame := slices.Concat([]byte("\x50\x2a\x4d\x18\x0c\x00\x00\x00"), databaseStart[8:])

	for _, wrapped := range [][]byte{gzipWithExtra.Bytes(), slices.Concat(skippableFrame, zstded(want))} {
		if !bytes.Equal(wrapped[16:20], want[16:20]) {
			t.Fatalf("the wrapper starts % x", wrapped[:20])
		}
		if got, err := unwrapped(t, bytes.NewReader(wrapped), ""); err != nil || !bytes.Equal(got, want) || must(Plain(writeFile(t, wrapped))) {
			t.Errorf("%s was taken for a database: %v", describe(wrapped), err)
		}
	}
}
