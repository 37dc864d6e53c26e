package restore

import (
	"fmt"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// A master that a run left out keeps the old cluster's data. The two clusters' revisions say nothing about each other,
// so nothing here compares them. The journals tell which cluster is which, and how far the old one had got.

// LeftOut lists the members that earlier runs did without. No other list may have them.
func LeftOut(facts *cluster.Facts) (members []snapshot.Member) {
	journals, _ := readJournals(facts.Runs) // The survey's caller reports a failure.
	for _, run := range journals {
		if run.State != engine.Undone {
			members = append(members, run.spec.Excluded...)
		}
	}
	return members
}

// adviseOnLeftOut covers the masters that the run, or this command, leaves out.
func (r *run) adviseOnLeftOut() []string {
	leftOut := slices.Clone(r.spec.Excluded)
	for _, excluded := range r.facts.Excluded {
		leftOut = append(leftOut, excluded.Member)
	}
	if advice := checks.KeepOff(r.facts, leftOut); advice != "" {
		return []string{advice}
	}
	return nil
}

// Groups is cluster.Groups, with the cluster that the latest run made ahead of any other.
func Groups(masters []*cluster.Master, runs []engine.Run) []cluster.Group {
	groups := cluster.Groups(masters)
	if i := restoredSide(groups, runs); i > 0 {
		return slices.Concat(groups[i:i+1], groups[:i], groups[i+1:])
	}
	return groups
}

// restoredSide returns the index of the cluster that the latest run made, or -1.
func restoredSide(groups []cluster.Group, runs []engine.Run) int {
	journals, _ := readJournals(runs) // The survey's caller reports a failure.
	for _, run := range slices.Backward(journals) {
		if run.replacedData() {
			return slices.IndexFunc(groups, func(h cluster.Group) bool { return run.made(h.Members()) })
		}
	}
	return -1
}

// checkSideOf keeps a recovery from going back to a left-out master's data only because that has more copies or a higher revision.
func (j *Job) checkSideOf(survivor string) {
	groups := cluster.Groups(j.facts.Masters)
	i := restoredSide(groups, j.facts.Runs)
	if i < 0 || j.options.DataFrom != "" {
		return
	}
	m := j.facts.Master(survivor)
	if restored := groups[i]; !slices.Contains(restored, m) && holdsOtherCluster(m, restored) {
		j.findings.Fault(checks.Survivor, survivor, "say whose data to take: add --data-from "+restored[0].Name+", or --data-from "+survivor,
			"it has another cluster's data than the one that the latest run made, which is on %s", strings.Join(restored.Names(), ", "))
	}
}

// replacedData is true of a run that has started a new cluster in place of the old one.
func (j journal) replacedData() bool {
	return j.Kind != kindReplace && j.State != engine.Undone && j.Began(phaseEtcd)
}

// made reports whether a member list is that of the run's cluster. Each run gives its members new IDs.
func (j journal) made(members []snapshot.Member) bool {
	return slices.ContainsFunc(j.spec.Masters, func(m masterSpec) bool { return m.ID != "" && slices.Contains(memberIDs(members), m.ID) })
}

// leftOutAt is the highest revision that the cluster of the left-out masters is known to have reached, or 0.
func leftOutAt(facts *cluster.Facts) (revision int64) {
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

// OwnWrites says why a master of another cluster than rest may hold writes that nobody has agreed to lose. It returns "" if it holds none.
func OwnWrites(m *cluster.Master, rest cluster.Group, runs []engine.Run) string {
	if m.Emptied || !holdsOtherCluster(m, rest) {
		return ""
	}
	if m.HasQuorum() {
		return "it is in a second cluster that has a quorum and takes writes"
	}
	journals, _ := readJournals(runs) // The survey's caller reports a failure.
	split := splitBy(m, journals)
	if split == nil {
		return "it holds a second cluster's data, and no run on record shows that those writes can go"
	}
	known := split.spec.LeftOutAt
	if split.Kind == kindRecover {
		known = max(known, split.spec.Source.Revision)
	}
	switch {
	case !split.leftAQuorumOf(m):
		return ""
	case known == 0:
		return fmt.Sprintf("run %s left out enough masters for a quorum, and it cannot be told whether they have taken writes since", split.ID)
	case m.Revision() > known:
		return fmt.Sprintf("its cluster went on to revision %d, and run %s, which left it out, had seen that cluster only at %d", m.Revision(), split.ID, known)
	}
	return ""
}

// holdsOtherCluster also knows a member that --force-new-cluster has split off, which keeps both its IDs.
func holdsOtherCluster(m *cluster.Master, rest cluster.Group) bool {
	if ours, theirs := m.Status, rest[0].Status; ours != nil && theirs != nil {
		bothHaveUIDs := ours.ClusterUID != "" && theirs.ClusterUID != ""
		if ours.ClusterID != theirs.ClusterID || bothHaveUIDs && ours.ClusterUID != theirs.ClusterUID {
			return true
		}
	}
	isSharedPeer := func(member snapshot.Member) bool {
		return member.ID != m.MemberID() && slices.Contains(memberIDs(rest.Members()), member.ID)
	}
	return len(m.Members()) > 0 && !slices.ContainsFunc(m.Members(), isSharedPeer)
}

// splitBy returns the run that replaced the cluster whose data a master holds, or nil.
func splitBy(m *cluster.Master, journals []journal) (split *journal) {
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
func (j journal) leftAQuorumOf(m *cluster.Master) bool {
	all, left := voters(m.Members()), 0
	for _, member := range all {
		stopped := slices.ContainsFunc(j.spec.members(), func(ours snapshot.Member) bool { return cluster.SameMember(ours, member) })
		if !stopped || m.Is(member) {
			left++
		}
	}
	return 2*left > len(all)
}
