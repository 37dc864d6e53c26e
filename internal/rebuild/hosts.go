package rebuild

import (
	"cmp"
	"context"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/platform"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// host is one of the backup's machines.
type host struct {
	platform.BlankHost
	// plan is nil for a host that is a master already. err says why it cannot be made one.
	plan platform.HostPlan
	err  error
}

func (h *host) name() string    { return cluster.Label(h.Member) }
func (h *host) address() string { return cluster.Host(h.Member.PeerURLs[0]) }

// is reports whether a machine has the host's name or its address.
func (h *host) is(machine cluster.Machine) bool {
	return machine.IsNamed(h.name()) || slices.Contains(machine.Reachable(), h.address())
}

// reach records the result of connecting to the host.
func (h *host) reach(ctx context.Context, node *nodes.Node, err error) error {
	if h.Node = node; err == nil {
		h.Machine, err = cluster.ReadMachine(ctx, node)
	}
	return err
}

// machinesIn lists the members, and with external etcd the API servers too.
func machinesIn(b *backup.Backup) []snapshot.Member {
	machines := slices.DeleteFunc(slices.Clone(b.File.Info().Members), func(m snapshot.Member) bool { return m.Name == "" || len(m.PeerURLs) == 0 })
	servers := cluster.APIHosts(b.Summary.APIServers.List())
	isStacked := func(server snapshot.Member) bool {
		return slices.ContainsFunc(machines, func(m snapshot.Member) bool {
			return m.Name == server.Name || cluster.Names(cluster.Host(server.PeerURLs[0]), m)
		})
	}
	if slices.ContainsFunc(servers, isStacked) {
		return machines
	}
	return append(machines, servers...)
}

// connect finds each machine among those that the operator named, or else at its old address. It returns those that it reached.
func connect(ctx context.Context, j *job.Job, machines []snapshot.Member) []*host {
	var hosts []*host
	for _, member := range machines {
		hosts = append(hosts, &host{BlankHost: platform.BlankHost{Member: member}})
	}
	named := connectNamed(ctx, j, hosts)
	if named == nil {
		return nil
	}
	hosts = slices.DeleteFunc(hosts, func(h *host) bool {
		return slices.ContainsFunc(j.Access.Without, func(name string) bool { return cluster.Names(name, h.Member) })
	})
	errs := wait.Each(hosts, func(_ int, h *host) error {
		if i := slices.IndexFunc(named, func(n *host) bool { return h.is(n.Machine) }); i >= 0 {
			h.Node, h.Machine = named[i].Node, named[i].Machine
			return nil
		}
		node, err := j.Access.Dialer.ConnectPeer(ctx, named[0].Node, h.Member.Name, h.address())
		return h.reach(ctx, node, err)
	})
	var facts cluster.Facts
	var reached []*host
	for i, h := range hosts {
		closeLater(j, h)
		if errs[i] == nil {
			reached = append(reached, h)
			facts.Masters = append(facts.Masters, &cluster.Master{})
		} else {
			facts.Missing = append(facts.Missing, cluster.Absent{Name: h.name(), Err: errs[i]})
		}
	}
	j.Findings.Reach(&facts)
	return reached
}

// connectNamed logs in to the machines that the operator named, and removes those that are among hosts from j.Access.
// It returns nil, with a finding, if one cannot be reached.
func connectNamed(ctx context.Context, j *job.Job, hosts []*host) (named []*host) {
	addresses := slices.Clone(j.Access.Addresses)
	if j.Access.Local {
		addresses = append(addresses, "")
	}
	j.Access.Addresses, j.Access.Local = nil, false
	for _, address := range addresses {
		n := &host{}
		node, err := j.Access.Connect(ctx, address)
		err = n.reach(ctx, node, err)
		closeLater(j, n)
		switch {
		case err != nil:
			j.Findings.Reach(&cluster.Facts{Missing: []cluster.Absent{{Name: cmp.Or(address, "this machine"), Err: err}}})
			return nil
		case slices.ContainsFunc(hosts, func(h *host) bool { return h.is(n.Machine) }):
		case address == "":
			j.Access.Local = true
		default:
			j.Access.Addresses = append(j.Access.Addresses, address)
		}
		named = append(named, n)
	}
	return named
}

func closeLater(j *job.Job, h *host) {
	if h.Node != nil {
		j.OnClose(func() { _ = h.Node.Close() })
	}
}
