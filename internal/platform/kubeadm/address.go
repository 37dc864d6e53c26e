package kubeadm

import (
	"context"
	"net"
	"net/netip"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/platform"
	"github.com/etcd-restore/etcd-restore/internal/platform/kubeadm/masterfiles"
	"github.com/etcd-restore/etcd-restore/internal/readdress"
	"github.com/etcd-restore/etcd-restore/internal/runs"
)

// PlanAddress implements platform.HostMaker.
func (k hostMaker) PlanAddress(ctx context.Context, setup *runs.Setup, wanted string, hosts []*platform.Host, findings *checks.Findings) readdress.Move {
	move := k.site.API
	first := slices.IndexFunc(setup.Places, func(p runs.Place) bool { return p.New.Node != "" })
	var model masterfiles.Master
	for _, p := range setup.Places {
		if m := k.site.Masters[p.Old.Name]; m.SharedAddress() != "" {
			model = m
		}
	}
	if move.From == "" || first < 0 {
		return move // The files cannot make a master, which Plan reports.
	}
	oldHost, port, _ := net.SplitHostPort(move.From)
	owner := slices.IndexFunc(setup.Places, func(p runs.Place) bool {
		return p.Old.Node != "" && (p.Old.ServesAt() == oldHost || p.Old.Node == oldHost)
	})
	switch {
	case wanted != "":
		move.To = wanted
	case setup.IsCopy():
		move.To = net.JoinHostPort(setup.Places[first].New.ServesAt(), model.APIPort())
	case owner >= 0 && setup.Places[owner].New.IsZero():
		move.To = net.JoinHostPort(setup.Places[first].New.ServesAt(), port)
	case owner >= 0 && setup.Places[owner].Moves():
		move.To = net.JoinHostPort(setup.Places[owner].New.ServesAt(), port)
	}
	a := newAddress{move: move, setup: setup, model: model, nodes: k.site.Nodes, hosts: hosts, findings: findings}
	a.check(ctx)
	return move
}

// newAddress judges the address at which the API is to be.
type newAddress struct {
	move     readdress.Move
	setup    *runs.Setup
	model    masterfiles.Master
	nodes    []objects.Node
	hosts    []*platform.Host
	findings *checks.Findings
}

func (a newAddress) check(ctx context.Context) {
	oldHost, oldPort, _ := net.SplitHostPort(a.move.From)
	host, port, _ := net.SplitHostPort(a.move.To)
	ip, notIP := netip.ParseAddr(host)
	isOwn := slices.ContainsFunc(a.setup.Places, func(p runs.Place) bool { return p.New.Node != "" && (p.New.ServesAt() == host || p.New.Node == host) })
	wasHeld := a.model.Holds(oldHost)
	if a.setup.IsCopy() && !isOwn {
		a.findings.Fault(checks.FreshHosts, "", outcome.Hintf("leave --api-address off, and the copy's API is on its first master"), "a copy runs no load balancer, so its API can only be at one of its own masters, and %s is none", host)
		return
	}
	if host != oldHost && !a.setup.IsCopy() {
		// Something that answers there already is a load balancer of its own.
		listens, isInUse := a.probe(ctx, ip)
		a.setup.DropsVirtualIP = isOwn || notIP != nil || !wasHeld || listens
		if !a.setup.DropsVirtualIP && isInUse {
			a.findings.Fault(checks.FreshHosts, "", outcome.Hintf("choose a free address; or, if that machine is your load balancer, first make it listen on port %s", port),
				"another machine has %s, so the masters cannot hold it as their virtual IP", host)
		}
	}
	isHeld := wasHeld && !a.setup.DropsVirtualIP && !a.setup.IsCopy()
	isBalanced := a.model.Balances() && !a.setup.IsCopy() && oldPort != a.model.APIPort()
	switch {
	case (isOwn || isHeld) && port != a.model.APIPort() && !isBalanced && (port != oldPort || a.setup.IsCopy()):
		a.findings.Fault(checks.SharedAddress, "", outcome.Hintf("give --api-address %s", net.JoinHostPort(host, a.model.APIPort())), "nothing on the masters would listen on port %s", port)
	case isHeld && notIP == nil && len(a.hosts) > 0 && !slices.ContainsFunc(a.hosts, func(h *platform.Host) bool { return h.Machine.MayBeOnNetworkOf(ip) }):
		a.findings.Advise(checks.SharedAddress, "", outcome.Hintf("if other machines cannot reach it there, choose a free address in the hosts' network with --api-address"),
			"the virtual IP %s is in none of the hosts' networks", host)
	case !isOwn && !isHeld && !a.model.HasHolder() && (a.move.To != a.move.From || slices.ContainsFunc(a.setup.Places, runs.Place.Moves)), !isOwn && a.setup.DropsVirtualIP:
		a.findings.Advise(checks.SharedAddress, "", outcome.Hintf("point its load balancer or its DNS record at the new masters now; until then the run cannot finish, and exits 5"),
			"no master holds the API's address %s", a.move.To)
	}
}

// probe tries the new address from a host. An address that nobody has gives no answer, and only a neighbour's refusal is surely its own.
func (a newAddress) probe(ctx context.Context, ip netip.Addr) (listens, isInUse bool) {
	isInUse = slices.ContainsFunc(a.nodes, func(n objects.Node) bool { return !n.Master && n.Address == ip.String() })
	if len(a.hosts) == 0 {
		return false, isInUse
	}
	listens, err := cluster.Listens(ctx, a.hosts[0].Node, a.move.To)
	return listens, isInUse || err == nil && a.hosts[0].Machine.MayBeOnNetworkOf(ip)
}
