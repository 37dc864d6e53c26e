package cluster

import (
	"cmp"
	"slices"
)

// This file is the one rule for which masters hold the real cluster, whatever the evidence: running members, databases or WALs.

// Claim is the evidence that one group of masters holds the real cluster. What is not known is left empty.
type Claim struct {
	// Restored marks the cluster that the latest run made. Emptied marks a cluster that was bootstrapped with no data.
	Restored, Emptied bool
	HasQuorum         bool
	// Revision is the highest revision in the group. A restore raises it, and an emptied master starts again from zero.
	Revision int64
	// Masters is the number of masters in the group, and Members the length of its member list.
	Masters, Members int
}

// Rank sorts groups so that the real cluster comes first. It reports whether the evidence is unclear, so that a person must choose.
func Rank[Group any](groups []Group, claimOf func(Group) Claim) (contested bool) {
	slices.SortStableFunc(groups, func(x, y Group) int {
		a, b := claimOf(x), claimOf(y)
		return cmp.Or(trueFirst(a.Restored, b.Restored), trueFirst(b.Emptied, a.Emptied),
			cmp.Compare(b.Revision, a.Revision), cmp.Compare(b.Masters, a.Masters), cmp.Compare(b.Members, a.Members))
	})
	return isContested(groups, claimOf)
}

func isContested[Group any](ranked []Group, claimOf func(Group) Claim) bool {
	return len(ranked) > 1 && slices.ContainsFunc(ranked[1:], func(group Group) bool { return claimOf(group).contests(claimOf(ranked[0])) })
}

func (c Claim) contests(first Claim) bool {
	switch {
	case c.Emptied:
		return false
	case c.HasQuorum || c.Masters > first.Masters:
		return true
	}
	// Without other evidence, a member that was split off by force must not win because of its higher revision.
	return c.Masters == first.Masters && c.Members > first.Members && !first.HasQuorum
}

// GroupBy puts each item into the first group that admits it, or else into a new one.
func GroupBy[Item any](items []Item, admits func(group []Item, item Item) bool) (groups [][]Item) {
	for _, item := range items {
		if i := slices.IndexFunc(groups, func(group []Item) bool { return admits(group, item) }); i >= 0 {
			groups[i] = append(groups[i], item)
		} else {
			groups = append(groups, []Item{item})
		}
	}
	return groups
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
