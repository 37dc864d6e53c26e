package backup

import (
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/kube"
)

// Assessment is what the other backups in its store show about a backup.
type Assessment struct {
	// AssignedID is the ID that --cluster takes.
	AssignedID string `json:"clusterID,omitempty"`
	// Future is true of a backup that is dated ahead of the clock, or ahead of a backup that was taken after it.
	Future bool `json:"future,omitempty"`
	// Kept is set for a backup from before a data loss. No retention rule may delete it.
	Kept *Loss `json:"kept,omitempty"`

	cluster *oneCluster
	// recorded is the loss that an earlier prune noted beside the backup.
	recorded *Loss
}

// clockSlack is how far ahead of the clock a backup's time may be and still be trusted.
const clockSlack = time.Minute

// assess fills in the Assessment of each of a store's backups, which are newest first.
func assess(entries []Entry, now time.Time) {
	identify(entries)
	present, elapsed := readClocks(entries, now)
	clusters := map[string][]*Entry{}
	for i := range entries {
		id := entries[i].ClusterID()
		clusters[id] = append(clusters[id], &entries[i])
	}
	for _, backups := range clusters {
		markFuture(backups, present)
		markLosses(backups, elapsed)
	}
}

// readClocks checks this machine's clock against the store's last write. With a slow clock the newest backups would
// seem to be in the future, so present is never earlier than the bucket's own timestamps. With a fast clock a backup
// from before a loss would be deleted early, so elapsed is never later than the last write.
func readClocks(entries []Entry, now time.Time) (present, elapsed time.Time) {
	var written time.Time
	for _, e := range entries {
		manifest, _ := e.file(manifestFile)
		written = later(written, manifest.Modified)
	}
	switch {
	case written.IsZero():
		return now, now
	case written.Before(now):
		return now, written
	case entries[0].path.OnDisk() == "":
		return written, now
	}
	return now, now
}

// markFuture sets Future on one cluster's backups, which are newest first. The clock eventually passes any wrong date,
// so a backup also counts as Future while its date is later than that of the backup that was really taken last.
func markFuture(backups []*Entry, now time.Time) {
	overtaken := map[string]bool{}
	for _, e := range backups {
		if e.Good() {
			for _, id := range e.TakenAfter {
				overtaken[id] = true
			}
		}
	}
	for _, e := range backups {
		e.Future = overtaken[e.ID] || e.Created.After(now.Add(clockSlack))
		if !e.Future && e.Good() {
			return
		}
	}
}

// placeAmong fills in the fields of a new manifest that depend on the stores' earlier backups, which are newest first.
// It returns any reasons why the new backup is suspect.
func (m *Manifest) placeAmong(earlier []Entry) (suspect []string) {
	taken, earlier := withNewest(m, earlier)
	if taken.cluster != nil {
		m.ControlPlane.ID = taken.cluster.backups[0].controlPlaneID()
		m.ControlPlane.Copy = taken.IsCopy()
	} else if m.Cluster == (kube.Identity{}) {
		m.ControlPlane.ID = taken.ClusterID()
	}
	own := []*Entry{&taken}
	for i, e := range earlier {
		if e.ClusterID() != taken.ClusterID() {
			continue
		}
		if e.Created.Before(m.Created) {
			own = append(own, &earlier[i])
		} else if !slices.Contains(m.TakenAfter, e.ID) {
			m.TakenAfter = append(m.TakenAfter, e.ID)
		}
	}
	if peak := markLosses(own, m.Created); m.Lasting != nil && peak.Count > m.Lasting.Count {
		m.Lasting.Peak = &peak
	}
	return compareWithEarlier(taken, earlier)
}
