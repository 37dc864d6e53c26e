package checks

import (
	"cmp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// Backup is what the checks need to know of a verified backup.
type Backup struct {
	snapshot.Info
	Identity          kube.Identity
	HasKubernetes     bool
	KubernetesVersion string
	Samples           []kube.Sample
	Suspect           []string
	// APIServerImages are the images of the API servers that ran on the data.
	APIServerImages []string
	Needs           objects.Needs
	// Permits reports whether etcd's own authentication lets a user read and write a key.
	Permits func(user, key string) bool
}

// Fit checks that a backup is of this cluster, and can be trusted. Whether the masters can run on it is for their platform to check.
func (f *Findings) Fit(facts *cluster.Facts, b Backup) {
	if !b.HasChecksum {
		f.Fault(NoChecksum, "", outcome.Hint{}, "this is a member's raw database file: it has no checksum, and lacks the writes that were only in the member's WAL")
	}
	for _, reason := range b.Suspect {
		f.Warn(SuspectBackup, "", "the backup is suspect (it may be incomplete or out of date): %s", reason)
	}
	if slices.Contains(b.Alarms, "CORRUPT") {
		f.Fault(Alarm, "", outcome.Hintf("use an earlier backup; if you waive this check, the restore clears the alarm"), "the backup was taken under a CORRUPT alarm, so its data may be wrong")
	} else if len(b.Alarms) > 0 {
		f.Warn(Alarm, "", "the backup has a %s alarm, which the restore will clear", strings.Join(b.Alarms, " and "))
	}
	if !b.HasKubernetes && facts.OnlyEtcd() {
		f.sameMembers(facts, b)
	} else if !b.HasKubernetes {
		f.Fault(KubernetesData, "", outcome.Hintf("check that this is the right file"), "the backup holds no Kubernetes data")
	}
	masters := slices.DeleteFunc(slices.Clone(facts.Masters), func(m *cluster.Master) bool { return m.LayoutErr != nil })
	if b.HasKubernetes && len(masters) > 0 {
		f.sameCluster(facts, b)
	}
}

// Quota checks that each master's etcd would take writes with a database of this size.
func (f *Findings) Quota(facts *cluster.Facts, size int64) {
	for _, m := range facts.Masters {
		if m.LayoutErr == nil && m.Quota > 0 && !FitsQuota(size, m.Quota) {
			f.Fault(Quota, m.Name, outcome.Hintf("raise --quota-backend-bytes in the settings of this master's etcd"),
				"the data takes %s without its old revisions, and etcd's quota is %s, so etcd would soon refuse writes", humanize.IBytes(uint64(size)), humanize.IBytes(uint64(m.Quota)))
		}
	}
}

func (f *Findings) sameCluster(facts *cluster.Facts, b Backup) {
	hint := outcome.Hintf("check that this is the right backup, and that --node names the right cluster")
	live := facts.Identity()
	if facts.Trusts(b.Identity.CAFingerprint) {
		live.CAFingerprint = b.Identity.CAFingerprint
	}
	sameMachines := slices.ContainsFunc(b.Members, func(past snapshot.Member) bool {
		return slices.ContainsFunc(facts.Masters, func(m *cluster.Master) bool { return cluster.SharePeerURL(past, m.Member()) })
	})
	knownCAs := live.CAFingerprint != "" && b.Identity.CAFingerprint != ""
	switch {
	case live.Same(b.Identity):
		if knownCAs && !live.SameCA(b.Identity) {
			f.Warn(SameCluster, "", "the cluster's CA has changed since the backup, so restored pods will trust the old CA until they are restarted")
		}
	case live.SameCA(b.Identity) && sameMachines:
		// An API server fills an emptied etcd with a new kube-system at once.
		f.Warn(SameCluster, "", "the live data was emptied since the backup: the CA and the masters are the same, but the kube-system namespace is a new one")
	case knownCAs || live.UID != "" && b.Identity.UID != "":
		if live.UID == "" || b.Identity.UID == "" {
			live.UID, b.Identity.UID = "", ""
		}
		f.Fault(SameCluster, "", hint, "the backup is from another cluster: %s, and this one is %s", b.Identity, live)
	default:
		f.Fault(SameCluster, "", hint, "there is not enough information to tell whether the backup is from this cluster")
	}
}

// sameMembers is for data without Kubernetes, in which only the member list tells one cluster from another.
func (f *Findings) sameMembers(facts *cluster.Facts, b Backup) {
	isOurs := func(past snapshot.Member) bool {
		return slices.ContainsFunc(facts.Masters, func(m *cluster.Master) bool {
			// Every lone etcd with default settings has the same address.
			return cluster.SharePeerURL(past, m.Member()) && (past.Name == m.Name || !cluster.IsLoopback(past.PeerURLs[0]))
		})
	}
	if !slices.ContainsFunc(b.Members, isOurs) {
		var names []string
		for _, member := range b.Members {
			names = append(names, cluster.Label(member))
		}
		f.Fault(SameCluster, "", outcome.Hintf("check that this is the right backup, and that --node names the right cluster"),
			"none of these hosts is among the backup's members (%s), so it may be from another cluster", cmp.Or(someOf(names), "it lists none"))
	}
}

// EtcdVersion checks that a master's etcd can open the data.
func (f *Findings) EtcdVersion(m *cluster.Master, b Backup) {
	switch order, known := kube.CompareMinor(b.EtcdVersion, m.EtcdVersion()); {
	case !known:
		f.Warn(EtcdVersion, m.Name, "the etcd versions cannot be compared (data: %s, master: %s)", cmp.Or(b.EtcdVersion, "unknown"), cmp.Or(m.EtcdVersion(), "unknown"))
	case order > 0:
		f.Fault(EtcdVersion, m.Name, outcome.Hintf("run etcd %s on the masters, or use an earlier backup", b.EtcdVersion), "the data is from etcd %s, which is newer than this master's %s", b.EtcdVersion, m.EtcdVersion())
	case order < 0:
		f.Warn(EtcdVersion, m.Name, "the data is from etcd %s, and etcd %s will upgrade it", b.EtcdVersion, m.EtcdVersion())
	}
}

// KubernetesVersion checks that a master's API server is of the data's minor version.
func (f *Findings) KubernetesVersion(m *cluster.Master, b Backup) {
	running := m.Version(staticpods.APIServer)
	switch order, known := kube.CompareMinor(b.KubernetesVersion, running); {
	case !known:
		f.Warn(KubernetesVersion, m.Name, "the Kubernetes versions cannot be compared (data: %s, master: %s)", cmp.Or(b.KubernetesVersion, "unknown"), cmp.Or(running, "unknown"))
	case order != 0 && len(m.Units) > 0:
		f.Fault(KubernetesVersion, m.Name, outcome.Hintf("use a backup from this version; or first set the API server, controller manager and scheduler back to that version, with your installer"),
			"the data is from Kubernetes %s and this master runs %s", b.KubernetesVersion, running)
	case order != 0:
		f.Fault(KubernetesVersion, m.Name, outcome.Hintf("use a backup from this version, or one that has a master's files, whose manifests the restore then puts back; or set the images of the API server, controller manager and scheduler back by hand"),
			"the data is from Kubernetes %s and this master runs %s", b.KubernetesVersion, running)
	}
}
