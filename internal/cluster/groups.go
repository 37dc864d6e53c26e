package cluster

import (
	"cmp"
	"context"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// Group is the masters that hold one etcd cluster's data. The first master's member list is the one to use.
type Group []*Master

// Groups groups the masters that have data by etcd cluster. The real cluster comes first.
func Groups(masters []*Master) []Group {
	return GroupsAfterRestore(masters, func([]snapshot.Member) bool { return false })
}

// GroupsAfterRestore is like Groups. isRestored recognises, by its member list, the cluster that the latest run made.
func GroupsAfterRestore(masters []*Master, isRestored func([]snapshot.Member) bool) []Group {
	masters = slices.DeleteFunc(slices.Clone(masters), func(m *Master) bool { return m.Status == nil && m.Stored == nil })
	slices.SortStableFunc(masters, func(a, b *Master) int {
		return cmp.Or(trueFirst(a.Serves(), b.Serves()), trueFirst(a.HasQuorum(), b.HasQuorum()), cmp.Compare(b.Revision(), a.Revision()))
	})
	var groups []Group
	for _, group := range GroupBy(masters, func(g []*Master, m *Master) bool { return Group(g).admits(m) }) {
		groups = append(groups, group)
	}
	Rank(groups, func(g Group) Claim {
		claim := g.claim()
		claim.Restored = isRestored(g.Members())
		return claim
	})
	return groups
}

func (g Group) claim() Claim {
	return Claim{Emptied: g[0].Emptied, HasQuorum: g.HasQuorum(), Revision: g.Revision(), Masters: len(g), Members: len(g.Members())}
}

func (g Group) admits(m *Master) bool {
	// --force-new-cluster keeps both IDs. So two members that each have a quorum are in the same cluster only if they list each other.
	if m.HasQuorum() && g[0].HasQuorum() && (!m.lists(g[0]) || !g[0].lists(m)) {
		return false
	}
	if m.Serves() && g[0].Serves() {
		return m.Status.DataID() == g[0].Status.DataID()
	}
	if g[0].Emptied && m.Revision() > g.Revision() {
		return false // Its ID proves nothing: the same manifests give the same IDs.
	}
	return g[0].lists(m)
}

func (m *Master) lists(other *Master) bool {
	return slices.ContainsFunc(m.Members(), func(member snapshot.Member) bool { return member.ID == other.MemberID() })
}

// Members is the cluster's member list.
func (g Group) Members() []snapshot.Member {
	if len(g) == 0 {
		return nil
	}
	return g[0].Members()
}

// HasQuorum reports whether the cluster has a quorum.
func (g Group) HasQuorum() bool { return len(g) > 0 && g[0].HasQuorum() }

// Revision is the highest that any of the masters has reached.
func (g Group) Revision() (highest int64) {
	for _, m := range g {
		highest = max(highest, m.Revision())
	}
	return highest
}

// Names lists the masters in order.
func (g Group) Names() []string {
	var names []string
	for _, m := range g {
		names = append(names, m.Name)
	}
	slices.Sort(names)
	return names
}

// Contested reports whether a person must choose between the clusters that Groups found.
func Contested(groups []Group) bool { return isContested(groups, Group.claim) }

// Serves reports whether the master's etcd answers as a voting member.
func (m *Master) Serves() bool { return m.Status != nil && !m.Status.Learner }

// HasQuorum reports whether the master's etcd has just served a linearizable read.
func (m *Master) HasQuorum() bool { return m.Status != nil && m.Status.Quorum }

// MemberID is the member ID recorded in the master's data, or "".
func (m *Master) MemberID() string {
	if m.Status != nil {
		return m.Status.ID
	}
	if i := slices.IndexFunc(m.Members(), m.Is); i >= 0 {
		return m.Members()[i].ID
	}
	return ""
}

// readAPIServersAndSetup asks a master's etcd where the API servers are, and whether the installer ever set this data up.
func (m *Master) readAPIServersAndSetup(ctx context.Context) {
	prefix := cmp.Or(m.Status.Prefix, kube.DefaultPrefix)
	prefixes := []string{prefix.Key(kube.APIServerPods), prefix.Key(kube.APIServerLeases)}
	if m.SetupKey != "" {
		prefixes = append(prefixes, prefix.Key(m.SetupKey))
	}
	var servers kube.APIServers
	configured := m.SetupKey == ""
	err := m.Etcd.ReadPrefixes(ctx, prefixes, func(key string, value []byte) {
		servers.Add(prefix, key, value)
		configured = configured || key == prefix.Key(m.SetupKey)
	})
	m.APIServers = servers.List()
	m.Unconfigured = err == nil && !configured
	m.Emptied = m.Unconfigured && m.Role == Stacked && len(m.Status.Members) == 1
}

// findEmptied detects several masters that lost their data and bootstrapped an empty cluster together. The evidence is
// a master outside that cluster with a higher revision.
func (f *Facts) findEmptied() {
	for _, m := range f.Masters {
		m.Emptied = m.Emptied || m.Unconfigured && slices.ContainsFunc(f.Masters, func(other *Master) bool {
			return other.Revision() > m.Revision() && !other.Unconfigured && (other.Stored != nil || other.Serves())
		})
	}
}
