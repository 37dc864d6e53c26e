package memberdata

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

func TestRescue(t *testing.T) {
	flip, hole := func(b []byte) { b[0]++ }, func(b []byte) { clear(b[:2048]) }
	// The database has applied a to d, and holds no key, so that the result shows what the WAL gave.
	for name, c := range map[string]struct {
		damage         func(member)
		keys           string
		reached, index uint64
	}{
		"in an entry that the database has": {func(m member) { m.spoil('b', flip) }, "efghijkl", 12, 12},
		"a hole in such an entry":           {func(m member) { m.spoil('b', hole) }, "efghijkl", 12, 12},
		"in the next entry":                 {func(m member) { m.spoil('e', flip) }, "", 4, 12},
		"in a later entry":                  {func(m member) { m.spoil('h', flip) }, "efg", 7, 12},
		"both":                              {func(m member) { m.spoil('b', flip); m.spoil('h', hole) }, "efg", 7, 12},
		"in the last entry":                 {func(m member) { m.spoil('l', flip) }, "efghijk", 11, 11},
		"no WAL":                            {func(m member) { check(m.T, os.Rename(m.dir+"/wal", m.dir+"/away")) }, "", 4, 4},
	} {
		t.Run(name, func(t *testing.T) {
			m, dst := newMember(t), filepath.Join(t.TempDir(), "out")
			m.put(2, 1, 1, "abcdefghijkl")
			m.database("db", 4)
			c.damage(m)
			r := must(Rescue(t.Context(), m.dir, dst))
			file := must(snapshot.Open(t.Context(), dst, snapshot.Options{}))
			defer func() { check(t, file.Close()) }()
			var keys []byte
			check(t, file.Each(t.Context(), func(key, value []byte) error {
				if keys = append(keys, key...); !bytes.Equal(value, bytes.Repeat(key, 60<<10)) {
					t.Errorf("%s has a damaged value", key)
				}
				return nil
			}))
			if slices.Sort(keys); string(keys) != c.keys || r.Reached != c.reached || r.Index != c.index {
				t.Errorf("got %q and %+v", keys, r)
			}
			if must(ReadDamagedPosition(m.dir)).After(r.Position) {
				t.Error("the WAL would seem to have grown since the copy")
			}
		})
	}
}
