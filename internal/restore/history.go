package restore

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/checks"
)

// history tells apart copies whose logs do not compare. The cluster ID alone cannot: kubeadm founds a
// cluster with its first master, so that master founds one with the very same ID when it is emptied.
func (c dataCopy) history() string { return fmt.Sprint(c.ClusterID, c.members) }

// chooseHistory returns the copies of one history, and the rest. The chosen come in Raft's order, so the first has every committed write that any has.
// Unless the operator names a master, that history must have the most copies and the highest revision, and in a tie the most members.
func chooseHistory(copies []dataCopy, from, check string, findings *checks.Findings) (chosen, others []dataCopy) {
	votes, reached := map[string]int{}, map[string]int64{}
	for _, c := range copies {
		votes[c.history()]++
		reached[c.history()] = max(reached[c.history()], c.revision)
	}
	slices.SortStableFunc(copies, func(a, b dataCopy) int {
		return cmp.Or(votes[b.history()]-votes[a.history()], cmp.Compare(reached[b.history()], reached[a.history()]),
			cmp.Compare(b.Term, a.Term), cmp.Compare(b.Index, a.Index))
	})
	best := slices.IndexFunc(copies, func(c dataCopy) bool { return c.name == from })
	if best < 0 && from != "" {
		findings.Fault(check, from, "leave --data-from off, or name another master", "no master of that name has data that can be used")
	}
	var described []string
	for _, c := range copies {
		described = append(described, fmt.Sprintf("%s is at revision %d of a cluster of %d", c.name, c.revision, len(c.members)))
		if c.history() == copies[max(best, 0)].history() {
			chosen = append(chosen, c)
		} else {
			others = append(others, c)
		}
	}
	if len(others) == 0 {
		return chosen, nil
	}
	message := "the masters have different clusters' data: " + strings.Join(described, "; ")
	rivals := func(c dataCopy) bool {
		return c.revision > reached[chosen[0].history()] || len(c.members) > len(chosen[0].members) && votes[c.history()] == len(chosen)
	}
	if from == "" && slices.ContainsFunc(others, rivals) {
		findings.Fault(check, "", "say which to take with --data-from NAME", "%s", message)
	} else {
		findings.Warn(check, "", "%s", message)
	}
	return chosen, others
}

// checkNoWriteLost refuses if a member that served before the run is missed. A write is acknowledged once a
// majority has it, so a majority of copies misses none.
func checkNoWriteLost(before spec, usable, others []dataCopy, findings *checks.Findings) {
	if len(usable) > 0 && 2*len(usable) > len(usable[0].members) {
		return
	}
	var missed []string
	for _, m := range before.Masters {
		if m.Served && m.hasEtcd() && !slices.ContainsFunc(slices.Concat(usable, others), func(c dataCopy) bool { return c.name == m.Name }) {
			missed = append(missed, m.Name)
		}
	}
	if len(missed) > 0 {
		findings.Fault(checks.LostWrites, "", "bring that data back within reach",
			"the kept data of %s cannot be used, and what is left is no majority, so acknowledged writes may be missing", strings.Join(missed, ", "))
	}
}
