package backup

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/changelog"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// ControlPlane is what identifies a backup's cluster apart from its data. The data cannot do that alone: restoring a
// backup onto a spare cluster copies all of it, including the UID.
type ControlPlane struct {
	// ID is copied from each backup of a cluster to the next, so it still links two backups when those between them are pruned.
	ID string `json:"id,omitempty"`
	// Copy is true if the store already held another cluster with the same UID.
	Copy bool `json:"copy,omitempty"`
	// CAs are the fingerprints in the masters' CA file, if that was read.
	CAs []string `json:"cas,omitempty"`
	// EtcdCA names the CA that signed the member's certificate, if the connection had TLS.
	EtcdCA string `json:"etcdCA,omitempty"`
}

func mastersCAs(facts *cluster.Facts) []string {
	for _, master := range facts.Masters {
		if len(master.CAs) > 0 {
			return master.CAs
		}
	}
	return nil
}

// ClusterID is the ID that retention and --cluster use. A restore changes etcd's cluster ID, so only an etcd without Kubernetes is named after its first one.
func (e Entry) ClusterID() string {
	if e.AssignedID == "" && e.ControlPlane.Copy {
		return e.controlPlaneID()
	}
	return cmp.Or(e.AssignedID, e.Cluster.UID, e.Cluster.CAFingerprint, e.Etcd.ClusterID)
}

// IsCopy reports whether the backup's cluster was made from the data of another.
func (e Entry) IsCopy() bool { return e.Cluster.UID != "" && e.ClusterID() != e.Cluster.UID }

// controlPlaneID is derived from the CAs and the members if the manifest has no ID.
func (m *Manifest) controlPlaneID() string {
	if m.ControlPlane.ID != "" {
		return m.ControlPlane.ID
	}
	traits := []string{m.Cluster.UID, cmp.Or(cmp.Or(m.ControlPlane.CAs...), m.Cluster.CAFingerprint), m.ControlPlane.EtcdCA}
	for _, member := range m.Etcd.Members {
		traits = append(append(traits, member.Name), member.PeerURLs...)
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", traits))
	return fmt.Sprintf("%x", sum[:16])
}

// cas prefers the CA in the masters' files. The CA in the data may be another cluster's until a controller has corrected it.
func (m *Manifest) cas() []string {
	if cas := m.casOfMasters(); len(cas) > 0 || m.Cluster.CAFingerprint == "" {
		return cas
	}
	return []string{m.Cluster.CAFingerprint}
}

func (m *Manifest) casOfMasters() []string {
	if len(m.ControlPlane.CAs) > 0 {
		return m.ControlPlane.CAs
	}
	return m.learnedCAs
}

// oneCluster is the backups that are known to be of one cluster.
type oneCluster struct {
	// backups are oldest first. samples has one manifest for each distinct combination of UID, CAs and members.
	backups []*Entry
	samples []*Manifest
	// sameUID lists all the clusters with this UID, this one included. The first is the original, unless all are copies.
	sameUID []*oneCluster
}

// identify tells apart the clusters among backups that are newest first. Among clusters with the same UID, the original uses the UID as its ID.
func identify(entries []Entry) {
	learnIdentities(entries)
	for i := range entries {
		entries[i].AssignedID = Entry{Manifest: entries[i].Manifest}.ClusterID()
	}
	identifyPlain(entries)
	for uid, backups := range byUID(entries) {
		// Group by machines first, so that CAs are then compared with the best evidence from any backup of those machines.
		clusters := merge(merge(alike(backups), shareMachines), isRebuild)
		if i := slices.IndexFunc(clusters, func(c *oneCluster) bool { return !c.recordedAsCopy() }); i > 0 {
			clusters[0], clusters[i] = clusters[i], clusters[0]
		}
		for i, c := range clusters {
			c.sameUID = clusters
			id := uid
			if i > 0 || c.recordedAsCopy() {
				id = c.backups[0].controlPlaneID()
			}
			for _, e := range c.backups {
				e.AssignedID, e.cluster = id, c
			}
		}
	}
}

// identifyPlain goes by the machines, since an etcd with no Kubernetes has no identity in its data, and a restore or a
// wipe changes etcd's cluster ID. Such a cluster keeps the ID that it had at its first backup.
func identifyPlain(entries []Entry) {
	var backups []*Entry
	for i, e := range slices.Backward(entries) {
		if e.Cluster == (kube.Identity{}) {
			backups = append(backups, &entries[i])
		}
	}
	for _, c := range merge(alike(backups), sharePlainMachines) {
		first := c.backups[0]
		for _, e := range c.backups {
			e.AssignedID = cmp.Or(first.ControlPlane.ID, first.Etcd.ClusterID)
		}
	}
}

// sharePlainMachines takes no evidence from a member with etcd's default name and peer URL, which any machine may have.
func sharePlainMachines(a, b *oneCluster) bool {
	ours, theirs := a.samples[0].Etcd, b.samples[0].Etcd
	isAnonymous := slices.ContainsFunc(ours.Members, func(m snapshot.Member) bool {
		return m.Name == "default" && slices.Contains(m.PeerURLs, "http://localhost:2380")
	})
	return shareMachines(a, b) && (!isAnonymous || ours.ClusterID == theirs.ClusterID)
}

// byUID takes backups that are newest first, and returns those that have a UID oldest first.
func byUID(entries []Entry) map[string][]*Entry {
	groups := map[string][]*Entry{}
	for i, e := range slices.Backward(entries) {
		if uid := e.Cluster.UID; uid != "" {
			groups[uid] = append(groups[uid], &entries[i])
		}
	}
	return groups
}

func (c *oneCluster) recordedAsCopy() bool {
	return slices.ContainsFunc(c.samples, func(m *Manifest) bool { return m.ControlPlane.Copy })
}

// alike groups backups with the same identity. A store may hold thousands of backups, and merge compares every pair of groups.
func alike(backups []*Entry) (clusters []*oneCluster) {
	known := map[string]*oneCluster{}
	for _, e := range backups {
		traits := fmt.Sprint(e.Cluster, e.ControlPlane, e.Etcd.ClusterID, e.Etcd.Members)
		if known[traits] == nil {
			known[traits] = &oneCluster{samples: []*Manifest{e.Manifest}}
			clusters = append(clusters, known[traits])
		}
		known[traits].backups = append(known[traits].backups, e)
	}
	return clusters
}

// merge joins clusters until no two are the same. They stay in the order of their oldest backups.
func merge(clusters []*oneCluster, same func(a, b *oneCluster) bool) []*oneCluster {
	for i := 0; i < len(clusters); i++ {
		for j := i + 1; j < len(clusters); j++ {
			if a, b := clusters[i], clusters[j]; same(a, b) {
				a.backups = append(a.backups, b.backups...)
				a.samples = append(a.samples, b.samples...)
				slices.SortStableFunc(a.backups, func(x, y *Entry) int { return x.Created.Compare(y.Created) })
				clusters = slices.Delete(clusters, j, j+1)
				j = i // The merged cluster may now match one that was skipped.
			}
		}
	}
	return clusters
}

func shareMachines(a, b *oneCluster) bool {
	return slices.ContainsFunc(a.samples, func(ours *Manifest) bool {
		return slices.ContainsFunc(b.samples, func(theirs *Manifest) bool { return sameControlPlane(ours, theirs) })
	})
}

// sameControlPlane reports whether two backups are of the same machines, even after a restore, a replaced member or a CA rotation.
func sameControlPlane(a, b *Manifest) bool {
	if a.controlPlaneID() == b.controlPlaneID() {
		return true
	}
	shared := 0
	for _, ours := range a.Etcd.Members {
		if slices.ContainsFunc(b.Etcd.Members, func(theirs snapshot.Member) bool {
			return ours.Name == theirs.Name && cluster.SharePeerURL(ours, theirs)
		}) {
			shared++
		}
	}
	sameEtcd := a.Etcd.ClusterID == b.Etcd.ClusterID
	if verdict, _ := compareCAs(a, b); verdict != otherCA {
		return shared > 0 || sameEtcd
	}
	// One retired master may have become the spare cluster, and a cloned disk keeps etcd's cluster ID.
	return 2*shared > max(len(a.Etcd.Members), len(b.Etcd.Members)) || shared > 0 && sameEtcd
}

// isRebuild reports whether two groups of machines have the same CA, and never ran at the same time.
func isRebuild(a, b *oneCluster) bool {
	var same bool
	var best caEvidence
	for _, ours := range a.samples {
		for _, theirs := range b.samples {
			verdict, evidence := compareCAs(ours, theirs)
			if evidence > best {
				best, same = evidence, false
			}
			same = same || evidence == best && verdict == sameCA
		}
	}
	return same && !a.outlived(b) && !b.outlived(a)
}

// outlived reports whether one etcd cluster was backed up both before and after a backup of the other cluster.
func (c *oneCluster) outlived(other *oneCluster) bool {
	for i, before := range c.backups[:len(c.backups)-1] {
		after := c.backups[i+1]
		between := func(e *Entry) bool { return e.Created.After(before.Created) && e.Created.Before(after.Created) }
		if before.Etcd.ClusterID == after.Etcd.ClusterID && slices.ContainsFunc(other.backups, between) {
			return true
		}
	}
	return false
}

type caVerdict int

const (
	unknownCA caVerdict = iota
	sameCA
	otherCA
)

// caEvidence says where both backups' CAs were read. A higher value is stronger evidence.
type caEvidence int

const (
	fromData caEvidence = iota
	fromEtcd
	fromMasters
)

func compareCAs(a, b *Manifest) (caVerdict, caEvidence) {
	verdict := unknownCA
	if ours, theirs := a.cas(), b.cas(); len(ours) > 0 && len(theirs) > 0 {
		verdict = otherCA
		// The first in a bundle is the cluster's own. The rest may be public ones, which prove nothing.
		if slices.Contains(ours, theirs[0]) || slices.Contains(theirs, ours[0]) {
			verdict = sameCA
		}
	}
	ours, theirs := a.ControlPlane, b.ControlPlane
	onlyEtcdCA := func(c ControlPlane) bool { return c.EtcdCA != "" && len(c.CAs) == 0 }
	switch {
	case len(a.casOfMasters()) > 0 && len(b.casOfMasters()) > 0:
		return verdict, fromMasters
	case ours.EtcdCA != "" && theirs.EtcdCA != "":
		if ours.EtcdCA != theirs.EtcdCA || verdict == otherCA {
			return otherCA, fromEtcd
		}
		return sameCA, fromEtcd
	case verdict == sameCA && (onlyEtcdCA(ours) || onlyEtcdCA(theirs)):
		// A spare etcd may run with no controller to correct the CA in its data.
		return unknownCA, fromData
	}
	return verdict, fromData
}

// owns reports whether a lineage of the change log belongs to this backup's cluster. If several clusters have the same
// UID, it belongs to the one with a backup of the same etcd cluster, or else to the original.
func (e Entry) owns(l *changelog.Lineage) bool {
	switch {
	case l.Cluster == "":
		return l.EtcdClusterID == e.Etcd.ClusterID
	case l.Cluster != e.Cluster.UID:
		return false
	case e.cluster == nil:
		return true
	}
	owner := slices.IndexFunc(e.cluster.sameUID, func(c *oneCluster) bool {
		return slices.ContainsFunc(c.samples, func(m *Manifest) bool { return m.Etcd.ClusterID == l.EtcdClusterID })
	})
	return e.cluster == e.cluster.sameUID[max(owner, 0)]
}

// goesWith is sameCluster, but also accepts a suspect backup of the same machines after they were emptied. That backup must not hide the good ones.
func (e Entry) goesWith(good Entry) bool {
	emptied := len(e.Suspect) > 0 && e.Cluster.UID != good.Cluster.UID && sameMachines(e.Manifest, good.Manifest)
	return emptied || sameCluster(e, good)
}

// sameCluster reports whether two backups are of one cluster, even after a loss of all data gave its machines a new UID.
func sameCluster(a, b Entry) bool {
	if a.Cluster.UID != "" && a.Cluster.UID == b.Cluster.UID || a.Cluster == (kube.Identity{}) && b.Cluster == (kube.Identity{}) {
		return a.ClusterID() == b.ClusterID()
	}
	sameEtcd := a.Etcd.ClusterID == b.Etcd.ClusterID && a.Cluster == b.Cluster
	return sameEtcd || a.Cluster.Same(b.Cluster) || a.Cluster.SameCA(b.Cluster) && sameMachines(a.Manifest, b.Manifest)
}

func sameMachines(a, b *Manifest) bool {
	return slices.ContainsFunc(a.Etcd.Members, func(ours snapshot.Member) bool {
		return slices.ContainsFunc(b.Etcd.Members, func(theirs snapshot.Member) bool { return cluster.SharePeerURL(ours, theirs) })
	})
}

// withNewest identifies the cluster of a manifest that is not stored yet. It returns the new entry and the earlier ones.
func withNewest(m *Manifest, earlier []Entry) (Entry, []Entry) {
	all := append([]Entry{{Manifest: m}}, earlier...)
	identify(all)
	return all[0], all[1:]
}
