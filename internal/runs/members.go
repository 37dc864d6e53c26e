package runs

import (
	"fmt"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// A master that a run left out keeps the old cluster's data. The revisions of the two clusters are unrelated, so
// nothing here compares them. The journals say which cluster is which, and the last revision of the old one.

// LeftOut lists the members that earlier runs left out. They may be in no other member list.
func LeftOut(facts *cluster.Facts) (members []snapshot.Member) {
	journals, _ := Read(facts.Runs) // The survey's caller reports a failure.
	for _, run := range journals {
		if run.State != engine.Undone {
			members = append(members, run.Spec.Excluded...)
		}
	}
	return members
}

// Groups is cluster.Groups, with the cluster that the latest run made ahead of any other.
func Groups(masters []*cluster.Master, stored []engine.Run) []cluster.Group {
	journals, _ := Read(stored) // The survey's caller reports a failure.
	return cluster.GroupsAfterRestore(masters, journals.MadeLast)
}

// MadeLast reports whether a member list is that of the cluster which the latest run made.
func (js Journals) MadeLast(members []snapshot.Member) bool {
	for _, run := range slices.Backward(js) {
		if run.replacedData() {
			return run.made(members)
		}
	}
	return false
}

// replacedData is true of a run that has started a new cluster in place of the old one.
func (j *Journal) replacedData() bool {
	return j.Kind != KindReplace && j.State != engine.Undone && j.Began(StartEtcd)
}

// made reports whether a member list is that of the run's cluster. Each run gives its members new IDs.
func (j *Journal) made(members []snapshot.Member) bool {
	return slices.ContainsFunc(j.Spec.Masters, func(m Master) bool { return m.ID != "" && slices.Contains(cluster.MemberIDs(members), m.ID) })
}

// LeftOutAt is the highest revision that the cluster of the left-out masters is known to have reached, or 0.
func LeftOutAt(facts *cluster.Facts) (revision int64) {
	isLeftOut := func(member snapshot.Member) bool {
		return slices.ContainsFunc(facts.Excluded, func(e cluster.Excluded) bool { return cluster.SameMember(e.Member, member) })
	}
	for _, m := range facts.Masters {
		if !m.Emptied && slices.ContainsFunc(m.Members(), isLeftOut) {
			revision = max(revision, m.Revision())
		}
	}
	return revision
}

// OwnWrites says why a master outside the cluster rest may hold writes that nobody has agreed to lose. It returns ""
// if the master holds none.
func OwnWrites(m *cluster.Master, rest cluster.Group, stored []engine.Run) string {
	if m.Emptied || !HoldsOtherCluster(m, rest) {
		return ""
	}
	if m.HasQuorum() {
		return "this master is in a second cluster that has a quorum and takes writes"
	}
	journals, _ := Read(stored) // The survey's caller reports a failure.
	split := splitBy(m, journals)
	if split == nil {
		return "this master holds a second cluster's data, and no recorded run shows that it is safe to lose that cluster's writes"
	}
	known := split.Spec.LeftOutAt
	if split.Kind == KindRecover {
		known = max(known, split.Spec.Source.Revision)
	}
	switch {
	case !split.leftAQuorumOf(m):
		return ""
	case known == 0:
		return fmt.Sprintf("run %s left out enough masters for a quorum, and they may have taken writes since", split.ID)
	case m.Revision() > known:
		return fmt.Sprintf("this master's cluster has reached revision %d, but when run %s left it out, it was only at revision %d", m.Revision(), split.ID, known)
	}
	return ""
}

// HoldsOtherCluster also detects a member that --force-new-cluster has split off, although that keeps its member and cluster IDs.
func HoldsOtherCluster(m *cluster.Master, rest cluster.Group) bool {
	if ours, theirs := m.Status, rest[0].Status; ours != nil && theirs != nil {
		bothHaveUIDs := ours.ClusterUID != "" && theirs.ClusterUID != ""
		if ours.ClusterID != theirs.ClusterID || bothHaveUIDs && ours.ClusterUID != theirs.ClusterUID {
			return true
		}
	}
	isSharedPeer := func(member snapshot.Member) bool {
		return member.ID != m.MemberID() && slices.Contains(cluster.MemberIDs(rest.Members()), member.ID)
	}
	return len(m.Members()) > 0 && !slices.ContainsFunc(m.Members(), isSharedPeer)
}

// splitBy returns the run that replaced the cluster whose data a master holds, or nil.
func splitBy(m *cluster.Master, journals Journals) (split *Journal) {
	for i, run := range journals {
		if run.made(m.Members()) {
			split = nil
		} else if split == nil && run.replacedData() {
			split = &journals[i]
		}
	}
	return split
}

// leftAQuorumOf reports whether a master, and the others of its list that the run did not stop, are a majority.
func (j *Journal) leftAQuorumOf(m *cluster.Master) bool {
	all, left := cluster.Voters(m.Members()), 0
	for _, member := range all {
		stopped := slices.ContainsFunc(j.Spec.Members(), func(ours snapshot.Member) bool { return cluster.SameMember(ours, member) })
		if !stopped || m.Is(member) {
			left++
		}
	}
	return 2*left > len(all)
}

// MembersInPlay are the members of the current run, those of the run that an undo would return to, and those that joined later.
func MembersInPlay(facts *cluster.Facts) []snapshot.Member {
	journals, _ := Read(facts.Runs) // The survey's caller reports a failure.
	current := journals.Current()
	if current == nil {
		return nil
	}
	members := current.Spec.Members()
	if earlier := journals.TurnedBackFrom(current.Spec); earlier != nil && earlier.Open() && !current.Began(StartEtcd) {
		members = append(members, earlier.Spec.Members()...)
	}
	for _, m := range facts.Masters {
		if id := current.Spec.Master(m.Name).ID; id != "" && slices.Contains(cluster.MemberIDs(m.Members()), id) {
			members = append(members, m.Members()...)
		}
	}
	return members
}
