package backup

import (
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/store"
)

// Pruning deletes what has such a name.
func FuzzTimeOfID(f *testing.F) {
	for _, seed := range []string{"20260102T030405Z-ab27", "20260230T030405Z-ab27", "20260102T030405Z-ab27.old"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		at, isID := timeOfID(name)
		if id := newID(at); isID && (len(name) != len(id) || name[:len(id)-4] != id[:len(id)-4]) {
			t.Errorf("%q is taken for an ID like %s", name, id)
		}
	})
}

func FuzzPairOf(f *testing.F) {
	f.Add("snapshot_2026-01-02_030405.db")
	f.Add("static_kuberesources_2026-01-02_030405" + dirtyMark + ".tar.gz")
	f.Add("snapshot_2026-01-02_030405.db.part")
	dir, err := store.Parse(f.Context(), f.TempDir(), store.Options{})
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, name string) {
		file := dir.Join(name)
		p, ok := pairOf(file)
		if !ok {
			return
		}
		if base := file.Base(); base != p.snapshot().Base() && base != p.archive().Base() || p.dirty() != strings.Contains(base, dirtyMark) {
			t.Errorf("%q is taken for a part of %s", name, p.snapshot().Base())
		}
	})
}
