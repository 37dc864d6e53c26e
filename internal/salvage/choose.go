package salvage

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/runs"
)

// clusterKey separates copies whose WALs cannot be compared. The cluster ID is not enough: an emptied first master
// bootstraps a new cluster with the same ID.
func (c Copy) clusterKey() string { return fmt.Sprint(c.ClusterID, c.Members) }

func claimOf(group []Copy) cluster.Claim {
	claim := cluster.Claim{Masters: len(group), Members: len(group[0].Members)}
	for _, c := range group {
		claim.Revision = max(claim.Revision, c.Revision)
	}
	return claim
}

// choose returns the copies of the real cluster, or of the one that the operator named, and the rest. The chosen
// copies are sorted by Raft term and index, so the first has every committed write that any of them has.
func choose(copies []Copy, from, check string, findings *checks.Findings) (chosen, others []Copy) {
	slices.SortStableFunc(copies, func(a, b Copy) int { return cmp.Or(cmp.Compare(b.Term, a.Term), cmp.Compare(b.Index, a.Index)) })
	groups := cluster.GroupBy(copies, func(group []Copy, c Copy) bool { return group[0].clusterKey() == c.clusterKey() })
	contested := cluster.Rank(groups, claimOf)
	best := slices.IndexFunc(groups, func(group []Copy) bool {
		return slices.ContainsFunc(group, func(c Copy) bool { return c.Name == from })
	})
	if best < 0 && from != "" {
		findings.Fault(check, from, outcome.Hintf("remove --data-from, or name another master"), "no master of that name has usable data")
	}
	var described []string
	for i, group := range groups {
		if i == max(best, 0) {
			chosen = group
		} else {
			others = append(others, group...)
		}
		for _, c := range group {
			described = append(described, fmt.Sprintf("%s is at revision %d in a cluster of %d", c.Name, c.Revision, len(c.Members)))
		}
	}
	message := "the masters have different clusters' data: " + strings.Join(described, "; ")
	if contested && from == "" {
		findings.Fault(check, "", outcome.Hintf("choose whose data to use with --data-from NAME"), "%s", message)
	} else if len(others) > 0 {
		findings.Warn(check, "", "%s", message)
	}
	return chosen, others
}

// LostWrites refuses if writes may be lost because a member that served before the run has no usable copy. A write is
// acknowledged once a majority has it, so a majority of copies has every write.
func (r Result) LostWrites(before runs.Spec) (findings checks.Findings) {
	if len(r.Usable) > 0 && 2*len(r.Usable) > len(r.Usable[0].Members) {
		return nil
	}
	read := slices.Concat(r.Usable, r.Others)
	var missed []string
	for _, m := range before.Masters {
		if m.Served && m.HasEtcd() && !slices.ContainsFunc(read, func(c Copy) bool { return c.Name == m.Name }) {
			missed = append(missed, m.Name)
		}
	}
	if len(missed) > 0 {
		findings.Fault(checks.LostWrites, "", outcome.Hintf("make that data readable again"),
			"the kept data of %s cannot be used, and the other copies are not a majority, so acknowledged writes may be missing", strings.Join(missed, ", "))
	}
	return findings
}
