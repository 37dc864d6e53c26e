package backup

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/store"
)

// DrillNote is how the last drill of a store's newest backup ended. It is not signed, so it is only ever shown.
type DrillNote struct {
	Format int       `json:"format"`
	Time   time.Time `json:"time"`
	Passed bool      `json:"passed"`
	// Cluster is the drill's --cluster, since a backup that cannot be opened does not show its own.
	Cluster string `json:"cluster,omitempty"`
}

var drillNoteName = regexp.MustCompile(`^drill-[0-9a-f]{8}\.json$`)

// NoteDrill replaces the note of the last drill with the same --cluster. It writes nothing unless the path is a store of our own backups.
func NoteDrill(ctx context.Context, in store.Path, cluster string, passed bool) error {
	if children, _ := in.List(ctx); !slices.ContainsFunc(children, func(child store.Info) bool { return IsID(child.Name) }) {
		return nil
	}
	text, err := json.Marshal(DrillNote{Format: 1, Time: time.Now().UTC(), Passed: passed, Cluster: cluster})
	if err != nil {
		return err
	}
	sum := sha256.Sum256([]byte(cluster))
	return in.Join(fmt.Sprintf("drill-%x.json", sum[:4])).WriteBytes(ctx, append(text, '\n'))
}

// readDrillNotes leaves out a note that is damaged or in a newer format.
func readDrillNotes(ctx context.Context, in store.Path, files []store.Info) (notes []DrillNote, err error) {
	for _, file := range files {
		if !drillNoteName.MatchString(file.Name) {
			continue
		}
		text, err := in.Join(file.Name).ReadAll(ctx, maxRecordSize)
		if err != nil {
			return nil, err
		}
		var note DrillNote
		if json.Unmarshal(text, &note) == nil && note.Format == 1 {
			notes = append(notes, note)
		}
	}
	return notes, nil
}
