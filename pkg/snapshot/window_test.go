package snapshot

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"testing"
)

type meteredFile struct {
	io.ReaderAt
	calls, bytes int
}

func (m *meteredFile) ReadAt(b []byte, offset int64) (int, error) {
	m.calls, m.bytes = m.calls+1, m.bytes+len(b)
	return m.ReaderAt.ReadAt(b, offset)
}

func TestWindowReadsWhatTheFileHas(t *testing.T) {
	source := rand.NewChaCha8([32]byte{1})
	random, content := rand.New(source), make([]byte, 3*maxWindow+17)
	_, _ = source.Read(content)
	file := bytes.NewReader(content)
	w, offset := &window{file: file}, int64(0)
	for range 20000 {
		if offset += random.Int64N(100); random.IntN(100) == 0 || offset > file.Size() {
			offset = random.Int64N(file.Size())
		}
		got := make([]byte, 1+random.IntN(9000))
		want := bytes.Clone(got)
		n, err := w.ReadAt(got, offset)
		if wantN, wantErr := file.ReadAt(want, offset); n != wantN || !errors.Is(err, wantErr) || !bytes.Equal(got, want) {
			t.Fatalf("%d bytes at %d: got %d, %v; want %d, %v, and the same bytes", len(got), offset, n, err, wantN, wantErr)
		}
		offset += int64(n)
	}
}

func TestWindowReadsAheadOnlyOfPagesInOrder(t *testing.T) {
	const pages, size = 4096, 4096
	read := func(step int) meteredFile {
		file := meteredFile{ReaderAt: bytes.NewReader(make([]byte, pages*size))}
		w := &window{file: &file}
		for i := range pages {
			if _, err := w.ReadAt(make([]byte, size), int64(i*step%pages*size)); err != nil {
				t.Fatal(err)
			}
		}
		return file
	}
	if got := read(1); got.calls > pages/40 {
		t.Errorf("%d pages in order took %d reads", pages, got.calls)
	}
	if got := read(1237); got.bytes != pages*size {
		t.Errorf("%d scattered bytes took reading %d", pages*size, got.bytes)
	}
}
