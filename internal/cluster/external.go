package cluster

import (
	"context"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// Role says which of the four components a machine is meant to run.
type Role int

// The roles. The last two are for a cluster with external etcd.
const (
	Stacked Role = iota
	EtcdOnly
	APIOnly
)

// Wants reports whether a machine of this role must have a component.
func (r Role) Wants(component staticpods.Component) bool {
	if component == staticpods.Etcd {
		return r != APIOnly
	}
	return r != EtcdOnly
}

// EtcdHosts are the masters that run etcd, or are meant to.
func (f *Facts) EtcdHosts() []*Master {
	return slices.DeleteFunc(slices.Clone(f.Masters), func(m *Master) bool { return m.Role == APIOnly })
}

// External reports whether the API servers' machines are listed apart from etcd's members. That is so if the two run on
// different machines, and for any etcd under systemd, which no installer ties to the masters.
func (f *Facts) External() bool {
	return slices.ContainsFunc(f.Masters, func(m *Master) bool { return m.Role != Stacked || m.IsUnit(staticpods.Etcd) })
}

// OnlyEtcd reports whether nothing that was found belongs to Kubernetes: no program, and no data.
func (f *Facts) OnlyEtcd() bool {
	return len(f.Masters) > 0 && !slices.ContainsFunc(f.Masters, func(m *Master) bool {
		return m.Role != EtcdOnly || !m.IsUnit(staticpods.Etcd) || len(m.APIServers) > 0 || m.Status != nil && m.Status.HasKubernetes()
	})
}

// IsAPIHost reports whether an entry is a machine with only an API server, and not an etcd member. The port decides.
func (f *Facts) IsAPIHost(machine snapshot.Member) bool {
	return slices.ContainsFunc(f.Masters, func(m *Master) bool {
		return m.Role == APIOnly && len(machine.PeerURLs) > 0 && Port(machine.PeerURLs[0]) == Port(m.APIURL)
	})
}

// APIHosts describes the API servers' machines as members, for the survey. The API server's URL takes the place of the peer URL.
func APIHosts(servers []kube.APIServer) []snapshot.Member {
	var hosts []snapshot.Member
	for _, server := range servers {
		hosts = append(hosts, snapshot.Member{Name: server.Name, PeerURLs: []string{"https://" + server.Address}})
	}
	return hosts
}

// Hostname asks the machine for its name. A kubelet that has not joined a cluster names its static pods after that.
func (m *Master) Hostname(ctx context.Context) (string, error) {
	out, err := m.Kubelet.Node.Run(ctx, nodes.Command{Script: scripts.Call("print_hostname"), ReadOnly: true})
	return strings.TrimSpace(string(out)), err
}
