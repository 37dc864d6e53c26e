package runs

import (
	"slices"
	"strconv"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// RevisionMargin covers the writes that the cluster takes between the survey and the stop.
const RevisionMargin = 10_000_000

// RevisionEvidence is all that tells which revisions the cluster's clients may have seen.
type RevisionEvidence struct {
	Facts    *cluster.Facts
	Journals Journals
	// Source is the revision of the data that is to be restored.
	Source int64
	// Backup is the cluster that the data comes from. It is nil if the data is the masters' own.
	Backup *kube.Identity
}

// Next returns a revision above any that the cluster has served (invariant 6). If the highest revision is known, it
// adds a small margin. Otherwise it derives the revision from the masters' clock, since no cluster makes a million
// revisions a second, and also returns that time.
func (e RevisionEvidence) Next(now time.Time) (revision int64, clock time.Time) {
	highest := max(e.Source, LastStartedRevision(e.Facts, e.Journals))
	for _, m := range e.Facts.Masters {
		highest = max(highest, m.Revision())
	}
	for _, j := range e.Journals {
		highest = max(highest, j.Spec.Revision)
	}
	if e.highestIsKnown() {
		return highest + RevisionMargin, time.Time{}
	}
	clock = mastersClock(e.Facts, now)
	return max(highest+RevisionMargin, clock.UnixMicro()), clock
}

// highestIsKnown reports whether the masters still hold the data that clients saw last.
func (e RevisionEvidence) highestIsKnown() bool {
	groups := cluster.Groups(e.Facts.EtcdHosts())
	if len(groups) == 0 || groups[0][0].Emptied {
		return false
	}
	latest := groups[0]
	if latest.Revision() < LastStartedRevision(e.Facts, e.Journals) || e.wasEmptiedSinceBackup(latest) {
		return false
	}
	if latest.HasQuorum() {
		return true
	}
	// An emptied first master is a majority of the cluster that it bootstrapped, but knows nothing of the real cluster.
	voting := cluster.Voters(latest.Members())
	if len(voting) == 1 && len(e.Facts.EtcdHosts())+len(e.Facts.Excluded) > 1 {
		return false
	}
	// A write is acknowledged once a majority has it, so a minority may have missed any number.
	seen := 0
	for _, m := range latest {
		if slices.Contains(cluster.MemberIDs(voting), m.MemberID()) {
			seen++
		}
	}
	return 2*seen > len(voting)
}

// wasEmptiedSinceBackup reports whether the backup shows that the cluster has had other data, which may have got further.
func (e RevisionEvidence) wasEmptiedSinceBackup(live cluster.Group) bool {
	if e.Backup == nil {
		return false
	}
	// The revisions of a cluster with another CA say nothing of this one's clients.
	if ca := e.Backup.CAFingerprint; ca != "" && e.Facts.Identity().CAFingerprint != "" && !e.Facts.Trusts(ca) {
		return false
	}
	status := live[0].Status
	return live.Revision() < e.Source || status != nil && status.ClusterUID != e.Backup.UID
}

// LastStartedRevision is the highest revision that an earlier run started etcd with, or 0. The manifests record it
// too, and survive the loss of /var.
func LastStartedRevision(facts *cluster.Facts, journals Journals) int64 {
	var started int64
	for _, j := range journals {
		if j.Began(StartEtcd) {
			started = max(started, j.Spec.Revision, j.Spec.Source.Revision) // A replacement has only the second.
		}
	}
	for _, m := range facts.Masters {
		for _, pod := range m.ControlPlane() {
			started = max(started, AnnotatedRevision(pod))
		}
	}
	return started
}

// mastersClock is the median of the masters' clocks, so that one wrong clock has no effect. Of two middle values, it
// takes the one nearer to this machine's clock.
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

// RevisionAnnotation forces a redeployment, since the kubelet creates a new pod when a manifest changes.
const RevisionAnnotation = "etcd-restore/revision"

// AnnotatedRevision is the value of RevisionAnnotation, or 0 if no run has started the pod.
func AnnotatedRevision(pod staticpods.Manifest) int64 {
	revision, _ := strconv.ParseInt(pod.Annotation(RevisionAnnotation), 10, 64)
	return revision
}
