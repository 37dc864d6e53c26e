package snapshot

import (
	"bytes"
	"cmp"
	"os"
	"path/filepath"
	"testing"

	bolt "go.etcd.io/bbolt"
)

// FuzzWalker patches a sound database, which reaches deeper than random bytes do.
// Whatever the walker passes, bbolt must be able to open and write.
func FuzzWalker(f *testing.F) {
	sound := database(f)
	for at := 2 * testPageSize; at < len(sound); at += testPageSize {
		f.Add(uint16(at+10), []byte{1}, uint16(at+24), []byte{3})
	}
	path := filepath.Join(f.TempDir(), "db")
	f.Fuzz(func(t *testing.T, at1 uint16, patch1 []byte, at2 uint16, patch2 []byte) {
		db := bytes.Clone(sound)
		copy(db[int(at1)%len(db):], patch1)
		copy(db[int(at2)%len(db):], patch2)
		r := bytes.NewReader(db)
		var c contents
		h, err := readHeader(r, r.Size())
		if err == nil {
			c, err = readContents(t.Context(), r, h)
			err = cmp.Or(err, c.freeListErr)
		}
		if err != nil {
			wantOneKind(t, err)
			return
		}
		var keys int64
		check(t, c.eachLive(newWalker(t.Context(), r, h), func(Pair) error { keys++; return nil }))
		if keys != c.info.Keys {
			t.Errorf("visited %d of %d keys", keys, c.info.Keys)
		}
		check(t, os.WriteFile(path, db, 0o600))
		opened := must(bolt.Open(path, 0o600, &bolt.Options{NoSync: true, NoGrowSync: true, NoFreelistSync: true}))
		check(t, opened.Update(func(tx *bolt.Tx) error { return bumpRevision(tx, 1<<40) }))
		check(t, opened.Close())
	})
}

func FuzzPeek(f *testing.F) {
	db := database(f)
	f.Add(db, int64(len(db)))
	f.Add(db[:3*testPageSize], int64(len(db)))
	f.Add(db[:100], int64(-1))
	f.Fuzz(func(t *testing.T, data []byte, size int64) {
		if _, revision, err := Peek(bytes.NewReader(data), size); err != nil {
			wantOneKind(t, err)
		} else if revision < 1 {
			t.Errorf("revision %d", revision)
		}
	})
}

func FuzzUnwrap(f *testing.F) {
	db := database(f)[:200]
	for _, data := range [][]byte{db, gzipped(tarred(entry{"a", db})), tarred(entry{"a", zstded(db)}), zipped(entry{"a", zlibbed(db)}), lzwed(db)} {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if got, err := unwrapped(t, bytes.NewReader(data), "file.Z"); err != nil {
			wantOneKind(t, err)
		} else if !startsAsDatabase(got) {
			t.Errorf("wrote %.40x", got)
		}
	})
}

func wantOneKind(t *testing.T, err error) {
	t.Helper()
	if len(kinds(err)) != 1 {
		t.Errorf("%v wraps %v", err, kinds(err))
	}
}
