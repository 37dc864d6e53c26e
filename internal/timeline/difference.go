package timeline

import (
	"context"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// AddDifference takes all that differs in a later backup, as if it had been written at once.
func (t *Tracker) AddDifference(ctx context.Context, later *objects.Snapshot) error {
	at := Moment{Revision: later.Revision(), Time: time.Now(), Earliest: time.Now(), Wanted: true}
	t.isDifference = true
	t.decoder.AddKeys(later.Keys())
	present := map[string]bool{}
	err := later.EachValue(ctx, func(key string, value []byte, _ snapshot.Revision) {
		present[key] = true
		t.Add(at, key, value)
		// Only what differs needs to stay in memory, and its write has that.
		if now := t.objects[key]; now != nil {
			now.value = nil
		}
	})
	var missing []string
	for key := range t.objects {
		if !present[key] {
			missing = append(missing, key)
		}
	}
	slices.Sort(missing)
	for _, key := range missing {
		// The order of the deletions is lost, so none is taken for another's consequence.
		t.causes = newCauses()
		t.Add(at, key, nil)
	}
	return err
}
