package cluster

import (
	"cmp"
	"context"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// History is the masters that hold one etcd cluster's data. The first has the member list to go by.
type History []*Master

// Histories sorts the masters that have data by the cluster that it belongs to. The one that is furthest ahead comes first:
// a restore raises the revision, and a master that founds a cluster of its own starts from nothing.
func Histories(masters []*Master) []History {
	masters = slices.DeleteFunc(slices.Clone(masters), func(m *Master) bool { return m.Status == nil && m.Stored == nil })
	slices.SortStableFunc(masters, func(a, b *Master) int {
		return cmp.Or(order(a.Serves(), b.Serves()), order(a.HasQuorum(), b.HasQuorum()), cmp.Compare(b.Revision(), a.Revision()))
	})
	var histories []History
	for _, m := range masters {
		if i := slices.IndexFunc(histories, func(h History) bool { return h.admits(m) }); i >= 0 {
			histories[i] = append(histories[i], m)
		} else {
			histories = append(histories, History{m})
		}
	}
	slices.SortStableFunc(histories, func(a, b History) int {
		return cmp.Or(order(!a[0].Afresh, !b[0].Afresh), cmp.Compare(b.Revision(), a.Revision()))
	})
	return histories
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

func (h History) admits(m *Master) bool {
	// --force-new-cluster keeps both IDs. But two members that each have a quorum are of one cluster only if they list each other.
	if m.HasQuorum() && h[0].HasQuorum() && (!m.lists(h[0]) || !h[0].lists(m)) {
		return false
	}
	if m.Serves() && h[0].Serves() {
		return m.Status.History() == h[0].Status.History()
	}
	if h[0].Afresh && m.Revision() > h.Revision() {
		return false // Its ID proves nothing: the same manifests give the same IDs.
	}
	return h[0].lists(m)
}

func (m *Master) lists(other *Master) bool {
	return slices.ContainsFunc(m.Members(), func(member snapshot.Member) bool { return member.ID == other.MemberID() })
}

// Members is the cluster's member list.
func (h History) Members() []snapshot.Member {
	if len(h) == 0 {
		return nil
	}
	return h[0].Members()
}

// HasQuorum reports whether the cluster serves.
func (h History) HasQuorum() bool { return len(h) > 0 && h[0].HasQuorum() }

// Revision is the highest that any of the masters has reached.
func (h History) Revision() (highest int64) {
	for _, m := range h {
		highest = max(highest, m.Revision())
	}
	return highest
}

// Names lists the masters in order.
func (h History) Names() []string {
	var names []string
	for _, m := range h {
		names = append(names, m.Name)
	}
	slices.Sort(names)
	return names
}

// Contested reports whether a person must choose between clusters: one that does not come first has a quorum, or more masters.
func Contested(histories []History) bool {
	for i, h := range histories {
		if i > 0 && !h[0].Afresh && (h.HasQuorum() || len(h) > len(histories[0])) {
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
	m.Afresh = m.Unconfigured && m.Role == Stacked && len(m.Status.Members) == 1
}

// findAfresh is for several masters that have lost their data, and founded an empty cluster together. What gives them
// away is a master that is not with them and is further ahead.
func (f *Facts) findAfresh() {
	for _, m := range f.Masters {
		m.Afresh = m.Afresh || m.Unconfigured && slices.ContainsFunc(f.Masters, func(other *Master) bool {
			return other.Revision() > m.Revision() && !other.Unconfigured && (other.Stored != nil || other.Serves())
		})
	}
}
