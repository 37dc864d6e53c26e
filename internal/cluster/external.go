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

// Role says which of the four pods a machine is meant to run.
type Role int

// The last two are the halves of a cluster with external etcd.
const (
	Stacked Role = iota
	EtcdOnly
	APIOnly
)

// Wants reports whether a machine of this role must have a pod.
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

// External reports whether etcd and the API servers run on different machines.
func (f *Facts) External() bool {
	return slices.ContainsFunc(f.Masters, func(m *Master) bool { return m.Role != Stacked })
}

// IsAPIHost tells a machine that runs only the API from a member, by the port that it is known by.
func (f *Facts) IsAPIHost(machine snapshot.Member) bool {
	return slices.ContainsFunc(f.Masters, func(m *Master) bool {
		return m.Role == APIOnly && len(machine.PeerURLs) > 0 && Port(machine.PeerURLs[0]) == Port(m.APIURL)
	})
}

// APIHosts names API servers' machines as the survey names members: their API's URL stands in for a peer URL.
func APIHosts(servers []kube.APIServer) []snapshot.Member {
	var hosts []snapshot.Member
	for _, server := range servers {
		hosts = append(hosts, snapshot.Member{Name: server.Name, PeerURLs: []string{"https://" + server.Address}})
	}
	return hosts
}

// ReadHostname is for a kubelet that belongs to no cluster. It names its static pods after the machine.
func (m *Master) ReadHostname(ctx context.Context) error {
	out, err := m.Kubelet.Node.Run(ctx, nodes.Command{Script: scripts.Call("print_hostname"), ReadOnly: true})
	m.Kubelet.NodeName = strings.TrimSpace(string(out))
	return err
}
