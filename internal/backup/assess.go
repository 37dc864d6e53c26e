package backup

import (
	"cmp"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/kube"
)

// Assessment is what the other backups in its store show about a backup.
type Assessment struct {
	// AssignedID is the ID that --cluster takes.
	AssignedID string `json:"clusterID,omitempty"`
	// CurrentName is the newest name of the cluster, which --cluster takes too.
	CurrentName string `json:"currentClusterName,omitempty"`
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
	keepVouchedIDs(entries)
	nameClusters(entries)
	present, elapsed := readClocks(entries, now)
	markCourse(entries, present, elapsed)
}

// markCourse sets what depends on the order of each cluster's backups.
func markCourse(entries []Entry, present, elapsed time.Time) {
	byOrigin(entries, func(evidence []Entry, own map[int]int) {
		clusters := map[string][]*Entry{}
		for i, e := range evidence {
			clusters[e.ClusterID()] = append(clusters[e.ClusterID()], &evidence[i])
		}
		for _, backups := range clusters {
			markFuture(backups, present)
			markLosses(backups, elapsed)
		}
		for from, to := range own {
			entries[to].Future, entries[to].Kept = evidence[from].Future, evidence[from].Kept
		}
	})
}

// keepVouchedIDs gives the best vouched backups the IDs that they would have alone. Otherwise an old forgery could
// take their cluster's ID, and make them pass for a copy.
func keepVouchedIDs(entries []Entry) {
	best := bestVouched(entries)
	if len(best) == len(entries) {
		return
	}
	alone := slices.Clone(best)
	identify(alone)
	ofBackup, ofCluster, isTaken := map[*Manifest]string{}, map[string]string{}, map[string]bool{}
	for i, e := range alone {
		ofBackup[e.Manifest] = e.AssignedID
		ofCluster[best[i].AssignedID] = e.AssignedID
		isTaken[e.AssignedID] = true
	}
	for i, e := range entries {
		if id := cmp.Or(ofBackup[e.Manifest], ofCluster[e.AssignedID]); id != "" {
			entries[i].AssignedID = id
		} else if isTaken[e.AssignedID] && e.cluster != nil {
			entries[i].AssignedID = e.cluster.backups[0].controlPlaneID()
		}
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
		e.Future = false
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
	// Once the cluster has a good backup that is known to be its own, no forgery can make the next one suspect.
	if slices.ContainsFunc(earlier, func(e Entry) bool { return e.isTrusted() && len(e.Suspect) == 0 && !e.Future }) {
		earlier = where(earlier, Entry.isTrusted)
	}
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
