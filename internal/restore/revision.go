package restore

import (
	"slices"
	"strconv"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/kube"
)

// revisionMargin covers the writes that the cluster takes between the survey and the stop.
const revisionMargin = 10_000_000

// revisionEvidence is all that tells which revisions the cluster's clients may have seen.
type revisionEvidence struct {
	facts    *cluster.Facts
	journals []journal
	// source is the revision of the data that is to be restored.
	source int64
	// backup is the cluster that the data comes from. It is nil if the data is the masters' own.
	backup *kube.Identity
}

// next returns a revision above any that the cluster has served (invariant 6). It is a small step above the highest, where that is known.
// Otherwise only the masters' clock can tell, since no cluster makes a million revisions a second. That clock is returned if it was used.
func (e revisionEvidence) next(now time.Time) (revision int64, clock time.Time) {
	highest := max(e.source, lastStartedRevision(e.facts, e.journals))
	for _, m := range e.facts.Masters {
		highest = max(highest, m.Revision())
	}
	for _, j := range e.journals {
		highest = max(highest, j.spec.Revision)
	}
	if e.highestIsKnown() {
		return highest + revisionMargin, time.Time{}
	}
	clock = mastersClock(e.facts, now)
	return max(highest+revisionMargin, clock.UnixMicro()), clock
}

// highestIsKnown reports whether the masters still hold the data that clients saw last.
func (e revisionEvidence) highestIsKnown() bool {
	groups := cluster.Groups(e.facts.EtcdHosts())
	if len(groups) == 0 || groups[0][0].Emptied {
		return false
	}
	latest := groups[0]
	if latest.Revision() < lastStartedRevision(e.facts, e.journals) || e.wasEmptiedSinceBackup(latest) {
		return false
	}
	if latest.HasQuorum() {
		return true
	}
	// An emptied first master is a majority of the cluster that it founded, and knows nothing of the real one.
	voting := voters(latest.Members())
	if len(voting) == 1 && len(e.facts.EtcdHosts())+len(e.facts.Excluded) > 1 {
		return false
	}
	// A write is acknowledged once a majority has it, so a minority may have missed any number.
	seen := 0
	for _, m := range latest {
		if slices.Contains(memberIDs(voting), m.MemberID()) {
			seen++
		}
	}
	return 2*seen > len(voting)
}

// wasEmptiedSinceBackup reports whether the backup shows that the cluster has had other data, which may have got further.
func (e revisionEvidence) wasEmptiedSinceBackup(live cluster.Group) bool {
	if e.backup == nil {
		return false
	}
	// The revisions of a cluster with another CA say nothing of this one's clients.
	if ca := e.backup.CAFingerprint; ca != "" && e.facts.Identity().CAFingerprint != "" && !e.facts.Trusts(ca) {
		return false
	}
	status := live[0].Status
	return live.Revision() < e.source || status != nil && status.ClusterUID != e.backup.UID
}

// lastStartedRevision is the highest revision that an earlier run started etcd with, or 0.
// The manifests remember it too, and they outlive a lost /var.
func lastStartedRevision(facts *cluster.Facts, journals []journal) int64 {
	var started int64
	for _, j := range journals {
		if j.Began(phaseEtcd) {
			started = max(started, j.spec.Revision, j.spec.Source.Revision) // A replacement has only the second.
		}
	}
	for _, m := range facts.Masters {
		for _, pod := range m.ControlPlane() {
			annotated, _ := strconv.ParseInt(pod.Annotation(revisionAnnotation), 10, 64) // Most manifests have none.
			started = max(started, annotated)
		}
	}
	return started
}

// mastersClock is the middle one of the masters' clocks, so that one wrong clock sets nothing.
// Of two in the middle, it is the one nearer to this machine's.
func mastersClock(facts *cluster.Facts, now time.Time) time.Time {
	var clocks []time.Time
	for _, m := range facts.Masters {
		if !m.Disk.Clock.IsZero() {
			clocks = append(clocks, m.Disk.Clock)
		}
	}
	if len(clocks) == 0 {
		return time.Time{} // The checks refuse masters whose disks cannot be read.
	}
	slices.SortFunc(clocks, time.Time.Compare)
	earlier, later := clocks[(len(clocks)-1)/2], clocks[len(clocks)/2]
	if now.Sub(earlier).Abs() < now.Sub(later).Abs() {
		return earlier
	}
	return later
}
