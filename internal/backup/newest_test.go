package backup

import (
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/store"
)

func TestOnlyAnOriginalStoreIsReadInPart(t *testing.T) {
	const count = 2 * newestBatch
	for name, c := range map[string]struct {
		isElsewhere bool
		// delay is how long after its time the store received a backup. The newest has the age 0, and the next 1.
		delay   func(age time.Duration) time.Duration
		isQuick bool
	}{
		"a schedule":                  {false, func(time.Duration) time.Duration { return time.Second }, true},
		"long uploads":                {false, func(time.Duration) time.Duration { return 50 * time.Minute }, true},
		"copied from another store":   {true, func(time.Duration) time.Duration { return time.Second }, false},
		"copied from a same-name one": {false, func(time.Duration) time.Duration { return 2 * time.Hour }, false},
		"a fast clock":                {false, func(time.Duration) time.Duration { return -time.Hour }, false},
		"copied back at once":         {false, func(age time.Duration) time.Duration { return age*time.Hour + time.Minute - age*time.Second }, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSchedule(t, day)
			in, files := folder{path: store.Local(s.dir)}, map[string][]store.Info{}
			taker := Prepared{targets: []target{{path: in.path}}}
			if c.isElsewhere {
				taker.targets = []target{{path: store.Local("elsewhere")}, {path: in.path, err: store.ErrUnavailable}}
			}
			for i := range time.Duration(count) {
				m := s.take(100, func(m *Manifest) { m.Alone, m.StoreHashes = true, taker.storeHashes() })
				files[m.ID] = []store.Info{{Name: manifestFile, Modified: m.Created.Add(c.delay(count - 1 - i))}}
			}
			in.files = must(in.path.List(t.Context()))
			found, isEnough := readLastStored(t.Context(), in, files, OpenOptions{})
			if isQuick := isEnough && len(found.entries) < count; isQuick != c.isQuick {
				t.Errorf("%d manifests were read; that is enough: %t", len(found.entries), isEnough)
			}
		})
	}
}
