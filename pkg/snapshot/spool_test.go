package snapshot

import (
	"bytes"
	"io"
	"os"
	"slices"
	"syscall"
	"testing"
)

// repeated gives a piece that many times, and then fails a reader that has not stopped.
func repeated(piece []byte, times int) io.Reader {
	var rest []byte
	return readerFunc(func(b []byte) (int, error) {
		if len(rest) == 0 {
			if times--; times < 0 {
				return 0, io.ErrNoProgress
			}
			rest = piece
		}
		n := copy(b, rest)
		rest = rest[n:]
		return n, nil
	})
}

func TestUnwrapStopsSoonAfterTheDatabase(t *testing.T) {
	db, zeros := sealed(database(t)), make([]byte, 1<<20)
	plain := func(b []byte) []byte { return b }
	for name, c := range map[string]struct {
		start []byte
		wrap  func([]byte) []byte
		text  string
	}{
		"plain":           {db, plain, "follow the last page"},
		"gzip":            {db, gzipped, "follow the last page"},
		"zstd":            {db, zstded, "follow the last page"},
		"after a tar":     {tarred(entry{"db", db}), zstded, "follow the end"},
		"no valid header": {flipped(flipped(db, 40), testPageSize+40), zstded, "header"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := unwrapped(t, io.MultiReader(bytes.NewReader(c.wrap(c.start)), repeated(c.wrap(zeros), 100)), "")
			wantError(t, err, ErrDamaged, c.text)
		})
	}
}

func TestOpenRefusesALongTailUnread(t *testing.T) {
	db := sealed(database(t))
	for _, size := range []int64{60 << 30, 60<<30 + int64(len(db))} {
		path := writeFile(t, db)
		check(t, os.Chmod(path, 0o600))
		check(t, os.Truncate(path, size)) // The file is sparse.
		_, err := Open(t.Context(), path, Options{AllowNoChecksum: true})
		wantError(t, err, ErrDamaged, "follow the last page")
	}
}

func TestSparePagesAreKeptAndTakeNoDiskSpace(t *testing.T) {
	want := slices.Concat(database(t), make([]byte, 16<<20))
	want = append(want, make([]byte, 1<<20-len(want)%(1<<20))...)
	dst := t.TempDir() + "/db"
	check(t, Unwrap(t.Context(), bytes.NewReader(zstded(want)), "", dst))
	if used := must(os.Stat(dst)).Sys().(*syscall.Stat_t).Blocks * 512; used > 8<<20 || !bytes.Equal(must(os.ReadFile(dst)), want) {
		t.Errorf("the copy differs, or takes %d bytes", used)
	}
}
