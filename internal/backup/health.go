package backup

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/changelog"
	"github.com/etcd-restore/etcd-restore/internal/drill"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/signature"
	"github.com/etcd-restore/etcd-restore/internal/store"
)

// Health is one cluster's line in a fleet's list. Scripts read it as JSON, so fields are only ever added.
type Health struct {
	ClusterID   string `json:"clusterID,omitempty"`
	ClusterName string `json:"clusterName,omitempty"`
	// Backup and Taken are of the newest good backup.
	Backup    string            `json:"backup,omitempty"`
	Taken     time.Time         `json:"taken,omitzero"`
	Signature signature.Verdict `json:"signature,omitzero"`
	// LogUntil is when the change log ends, if there is one.
	LogUntil time.Time `json:"logUntil,omitzero"`
	// Drilled is when a drill last ran, alone or with a backup.
	Drilled time.Time `json:"drilled,omitzero"`
	Faults  []string  `json:"faults"`
}

// HealthOptions say which clusters of a store to look at, and what to demand.
type HealthOptions struct {
	Cluster string
	Trust   signature.Trust
	// MaxAge, if it is set, applies to the newest good backup and to the change log's end.
	MaxAge time.Duration
}

// CheckHealth returns a line for each of a store's clusters, or one line if it has none. It reads no backup's content.
func CheckHealth(ctx context.Context, in store.Path, o HealthOptions) ([]Health, error) {
	found, err := scan(ctx, in, o.Trust, progress.Silent{})
	if err != nil {
		return nil, err
	}
	if len(found.entries) == 0 {
		return []Health{{Faults: []string{"the store holds no backup"}}}, nil
	}
	entries, err := OfCluster(found.entries, o.Cluster)
	if err != nil {
		return nil, err
	}
	log, err := changelog.Read(ctx, in, o.Trust, progress.Silent{})
	if err != nil {
		return nil, err
	}
	notes, notesErr := readDrillNotes(ctx, in, found.files)
	var lines []Health
	for _, group := range byCluster(entries) {
		h := Health{ClusterID: group[0].ClusterID(), ClusterName: group[0].CurrentName, Faults: []string{}}
		h.addBackups(group, o)
		h.addLog(ctx, logOf(log, group), group, o.MaxAge)
		if h.addDrills(group, notes); notesErr != nil {
			h.Faults = append(h.Faults, "the last drill is not known: "+notesErr.Error())
		}
		if slices.ContainsFunc(found.unread, func(u unread) bool { return u.mayBeAfter(h.Taken) }) {
			h.Faults = append(h.Faults, "a newer backup's manifest cannot be read")
		}
		lines = append(lines, h)
	}
	return lines, nil
}

func (h *Health) addBackups(group []Entry, o HealthOptions) {
	usable := where(choices(group), func(e Entry) bool { return e.Dependable() && !e.Future && o.Trust.Admit(e.Signature) == nil })
	if len(usable) == 0 {
		h.Faults = append(h.Faults, "there is no good backup")
	} else {
		h.Backup, h.Taken, h.Signature = usable[0].Location, usable[0].Created, usable[0].Signature
		if age := time.Since(h.Taken); o.MaxAge > 0 && age > o.MaxAge {
			h.Faults = append(h.Faults, fmt.Sprintf("the newest good backup is older than %s", o.MaxAge))
		}
	}
	if newest := group[0]; newest.Location != h.Backup {
		h.Faults = append(h.Faults, "the newest backup "+newest.whyNotGood(o.Trust))
	}
}

func (e Entry) whyNotGood(trust signature.Trust) string {
	switch refusal := trust.Admit(e.Signature); {
	case e.Damage != "":
		return "is damaged: " + e.Damage
	case refusal != nil:
		return "is refused: " + refusal.Error()
	case len(e.Suspect) > 0:
		return "is suspect: " + e.Suspect[0]
	case e.Future:
		return "is dated in the future"
	case e.Archived != "":
		return "is archived"
	case e.Incomplete:
		return "is incomplete"
	}
	return "is not signed, and earlier ones are"
}

func (h *Health) addLog(ctx context.Context, log changelog.Log, group []Entry, maxAge time.Duration) {
	for _, r := range log.Ranges(Bases(group)) {
		h.LogUntil = later(h.LogUntil, r.To.Time)
	}
	_, vouched, faults := log.CheckEnds(ctx)
	if vouched.Before(h.LogUntil) && !vouched.IsZero() {
		h.LogUntil = vouched
	}
	switch {
	case len(log) == 0:
	case len(faults) > 0:
		h.Faults = append(h.Faults, faults[0].Error())
	case h.LogUntil.IsZero():
		h.Faults = append(h.Faults, "the change log has no backup to start from")
	case maxAge > 0 && time.Since(h.LogUntil) > maxAge:
		h.Faults = append(h.Faults, fmt.Sprintf("the change log is over %s behind", maxAge))
	}
}

// addDrills lets only the drill command clear its own failure, since a backup's drill does not show that a key decrypts it.
func (h *Health) addDrills(group []Entry, notes []DrillNote) {
	var last DrillNote
	for _, note := range notes {
		if group[0].isOf(note.Cluster) && note.Time.After(last.Time) {
			last = note
		}
	}
	if h.Drilled = last.Time; !last.Time.IsZero() && !last.Passed {
		h.Faults = append(h.Faults, "the last drill failed")
	}
	drilled := where(bestVouched(group), func(e Entry) bool { return e.Drilled != "" })
	if len(drilled) == 0 {
		return
	}
	if h.Drilled = later(h.Drilled, drilled[0].Created); drilled[0].Drilled != drill.Passed && drilled[0].Created.After(last.Time) {
		h.Faults = append(h.Faults, "the drill of the backup "+drilled[0].ID+" failed")
	}
}
