package cluster

import (
	"cmp"
	"context"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// Group is the masters that hold one etcd cluster's data. The first has the member list to go by.
type Group []*Master

// Groups sorts the masters that have data by the cluster that it belongs to. The one that is furthest ahead comes first:
// a restore raises the revision, and a master that founds a cluster of its own starts from nothing.
func Groups(masters []*Master) []Group {
	masters = slices.DeleteFunc(slices.Clone(masters), func(m *Master) bool { return m.Status == nil && m.Stored == nil })
	slices.SortStableFunc(masters, func(a, b *Master) int {
		return cmp.Or(order(a.Serves(), b.Serves()), order(a.HasQuorum(), b.HasQuorum()), cmp.Compare(b.Revision(), a.Revision()))
	})
	var groups []Group
	for _, m := range masters {
		if i := slices.IndexFunc(groups, func(g Group) bool { return g.admits(m) }); i >= 0 {
			groups[i] = append(groups[i], m)
		} else {
			groups = append(groups, Group{m})
		}
	}
	slices.SortStableFunc(groups, func(a, b Group) int {
		return cmp.Or(order(!a[0].Emptied, !b[0].Emptied), cmp.Compare(b.Revision(), a.Revision()))
	})
	return groups
}

// order puts true first.
func order(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

func (g Group) admits(m *Master) bool {
	// --force-new-cluster keeps both IDs. But two members that each have a quorum are of one cluster only if they list each other.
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

// HasQuorum reports whether the cluster serves.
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

// Contested reports whether a person must choose between clusters: one that does not come first has a quorum, or more masters.
func Contested(groups []Group) bool {
	for i, g := range groups {
		if i > 0 && !g[0].Emptied && (g.HasQuorum() || len(g) > len(groups[0])) {
			return true
		}
	}
	return false
}

// Serves reports whether the master's etcd answers as a voting member.
func (m *Master) Serves() bool { return m.Status != nil && !m.Status.Learner }

// HasQuorum reports whether the master's etcd has just served an up-to-date read.
func (m *Master) HasQuorum() bool { return m.Status != nil && m.Status.Quorum }

// MemberID is the ID that the master's data has for it, or "".
func (m *Master) MemberID() string {
	if m.Status != nil {
		return m.Status.ID
	}
	if i := slices.IndexFunc(m.Members(), m.Is); i >= 0 {
		return m.Members()[i].ID
	}
	return ""
}

// readLandmarks asks a kubeadm master's etcd where the API servers are, and whether kubeadm ever set this data up.
func (m *Master) readLandmarks(ctx context.Context) {
	const kubeadmConfig = "/registry/configmaps/kube-system/kubeadm-config"
	var servers kube.APIServers
	configured := false
	err := m.Etcd.ReadPrefixes(ctx, []string{kube.APIServerPods, kube.APIServerLeases, kubeadmConfig}, func(key string, value []byte) {
		servers.Add(key, value)
		configured = configured || key == kubeadmConfig
	})
	m.APIServers = servers.List()
	byKubeadm := m.Pods[staticpods.Etcd].Annotation("kubeadm.kubernetes.io/etcd.advertise-client-urls") != ""
	usualPrefix := cmp.Or(m.Pods[staticpods.APIServer].Flags()["etcd-prefix"], "/registry") == "/registry"
	m.Unconfigured = err == nil && byKubeadm && usualPrefix && !configured
	m.Emptied = m.Unconfigured && m.Role == Stacked && len(m.Status.Members) == 1
}

// findEmptied is for several masters that have lost their data, and founded an empty cluster together. What gives them
// away is a master that is not with them and is further ahead.
func (f *Facts) findEmptied() {
	for _, m := range f.Masters {
		m.Emptied = m.Emptied || m.Unconfigured && slices.ContainsFunc(f.Masters, func(other *Master) bool {
			return other.Revision() > m.Revision() && !other.Unconfigured && (other.Stored != nil || other.Serves())
		})
	}
}
