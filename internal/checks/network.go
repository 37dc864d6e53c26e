package checks

import (
	"cmp"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

func (d *diagnosis) dns(m *cluster.Master) {
	p, hint := d.probes(m), outcome.Hintf("fix the DNS records, or /etc/hosts and /etc/resolv.conf on %s", m.Name)
	for _, name := range slices.Sorted(maps.Keys(p.Resolved)) {
		owner, addresses := d.ownerOf(name), p.Resolved[name]
		switch {
		case len(addresses) == 0:
			d.Fault(DNS, m.Name, hint, "%s does not resolve on this master", name)
		case owner != nil && !d.leadsTo(m, addresses, owner):
			d.Fault(DNS, m.Name, hint, "%s resolves to %s on this master, but %s is at %s", name, strings.Join(addresses, ", "), owner.Name, strings.Join(owner.Machine.Reachable(), ", "))
		}
	}
	if p.SRVErr != nil {
		d.Fault(DNS, m.Name, hint, "the SRV records %s do not resolve on this master: %v", p.SRVName, p.SRVErr)
	}
	for _, peer := range d.EtcdHosts() {
		if len(p.SRV) > 0 && !slices.ContainsFunc(p.SRV, func(name string) bool { return d.leadsTo(m, p.Resolved[name], peer) }) {
			d.Fault(DNS, m.Name, hint, "none of the SRV records %s points to %s; they name %s", p.SRVName, peer.Name, strings.Join(p.SRV, ", "))
		}
	}
}

func (d *diagnosis) ownerOf(name string) *cluster.Master {
	if i := slices.IndexFunc(d.Masters, func(m *cluster.Master) bool { return cluster.Names(name, snapshot.Member{PeerURLs: m.PeerURLs}) }); i >= 0 {
		return d.Masters[i]
	}
	return nil
}

// leadsTo reports whether a name that resolves to addresses on the master from leads to the master to. A machine often
// resolves its own name to a loopback address.
func (d *diagnosis) leadsTo(from *cluster.Master, addresses []string, to *cluster.Master) bool {
	return slices.ContainsFunc(addresses, func(text string) bool {
		address, err := netip.ParseAddr(text)
		if err == nil && address.IsLoopback() {
			return from == to || d.probes(from).Peers[to.Name] == nil
		}
		return !to.Machine.Lacks(text)
	})
}

// serverOf finds the master behind one of an API server's etcd URLs.
func (d *diagnosis) serverOf(m *cluster.Master, server etcd.Endpoint) *cluster.Master {
	address, _ := netip.ParseAddr(cluster.Host(server.URL))
	if found := d.MasterOf(snapshot.Member{PeerURLs: []string{server.URL}}); found != nil {
		return found
	} else if m.Role != cluster.APIOnly && (address.IsLoopback() || cluster.Host(server.URL) == "localhost") {
		return m
	}
	return nil
}

// apiServerEtcd reports why an API server cannot reach etcd, which its own health check does not say.
func (d *diagnosis) apiServerEtcd(m *cluster.Master) {
	p := d.probes(m)
	before, working := len(d.Findings), 0
	for i, err := range p.EtcdServers {
		server := m.EtcdServers[i]
		member := d.serverOf(m, server)
		unreached := slices.ContainsFunc(d.Missing, func(a cluster.Absent) bool { return cluster.Names(cluster.Host(server.URL), a.Member) })
		switch {
		case err == nil:
			working++
		case (member != nil && member.Status == nil || unreached) && !d.etcdIsAService() || m.LostAddress() != "": // That has a finding of its own.
		case etcd.CredentialsRejected(err):
			d.Fault(APIServerEtcd, m.Name, d.Advice().EtcdClient, "etcd cannot be read from this master with the API server's client certificate and CA: %v", err)
		default:
			d.Fault(APIServerEtcd, m.Name, outcome.Hintf("check the network and the firewall between this master and etcd, and the etcd servers that %s names", m.DefinedBy(staticpods.APIServer)), "the API server cannot reach one of its etcd servers from its node: %v", err)
		}
	}
	if p.Ready == nil || len(d.Findings) > before || working == 0 || !d.Main().HasQuorum() || m.Role != cluster.APIOnly && !m.HasQuorum() || !m.IsRunning(staticpods.APIServer) {
		return
	}
	command := outcome.Command("sudo crictl stop $(sudo crictl ps -q --name '^kube-apiserver$')")
	if m.IsUnit(staticpods.APIServer) {
		command = outcome.Command("sudo systemctl restart %s", shell.Quote(m.DefinedBy(staticpods.APIServer)))
	}
	restart := outcome.Hintf("if this continues, read the API server's log, or restart the API server on %s: %s", m.Name, command)
	if status, ok := errors.AsType[*kube.StatusError](p.Ready); ok && strings.Contains(status.Message, "etcd") {
		d.Fault(APIServerEtcd, m.Name, restart, "the API server says %q, but etcd can be read from this master with the API server's current certificate files", status.Message)
	} else if !kube.CredentialsRejected(p.Ready) || d.cause(m.Name).IsZero() {
		d.Fault(StaticPods, m.Name, restart, "the API server is running but not ready: %v", p.Ready)
	}
}

// sharedAddress reports a fault only if no master reaches the shared address: some load balancers do not support
// hairpin connections.
func (d *diagnosis) sharedAddress() {
	var tried []*cluster.Master
	ready := false
	for _, m := range d.Masters {
		if p := d.probes(m); !p.NoForwarding && m.APIAddress != "" {
			tried, ready = append(tried, m), ready || m.APIURL != "" && p.Ready == nil
		}
	}
	if ready && !slices.ContainsFunc(tried, func(m *cluster.Master) bool { return d.probes(m).Shared == nil }) {
		d.Fault(StaticPods, "", outcome.Hintf("start the pods that hold that address (keepalived, haproxy, kube-vip), or fix the load balancer"),
			"an API server is ready, but no master can reach the API's shared address %s: %v", tried[0].APIAddress, d.probes(tried[0]).Shared)
	}
}

func (d *diagnosis) serviceNetwork() {
	if d.API == nil || d.API.Service == "" {
		return
	}
	tried := slices.DeleteFunc(slices.Clone(d.Masters), func(m *cluster.Master) bool {
		return d.probes(m).NoForwarding || m.Role == cluster.EtcdOnly || !m.UsesKubelet()
	})
	hasProxy := d.API.HasProxy || slices.ContainsFunc(tried, func(m *cluster.Master) bool { return m.Machine.Proxy != "" || d.probes(m).Service == nil })
	if !hasProxy && len(tried) > 0 {
		d.Advise(ServiceNetwork, "", outcome.Hintf("if pods need Services, install kube-proxy or a network plugin that replaces it"),
			"no master runs a Service proxy, so the kubernetes Service at %s cannot be reached", d.API.Service)
		return
	}
	var proxy string
	for _, m := range tried {
		proxy = cmp.Or(proxy, m.Machine.Proxy)
	}
	for _, m := range tried {
		evidence := cmp.Or(proxy, "the Service proxy") + " is not running there"
		if m.Machine.Proxy != "" {
			evidence = m.Machine.Proxy + " runs there"
		}
		if err := d.probes(m).Service; err != nil {
			d.Fault(ServiceNetwork, m.Name, outcome.Hintf("find the proxy's pod, and read its log: %s", outcome.Command("kubectl get pods -A -o wide --field-selector spec.nodeName=%s", m.Kubelet.NodeName)),
				"the kubernetes Service at %s cannot be reached from this master, and %s: %v", d.API.Service, evidence, err)
		} else if m.Machine.Proxy == "" && proxy != "" {
			d.Advise(ServiceNetwork, m.Name, outcome.Hintf("find the proxy's pod, and read its log: %s", outcome.Command("kubectl get pods -A -o wide --field-selector spec.nodeName=%s", m.Kubelet.NodeName)),
				"%s; the proxy's old rules still work, but will not be updated", evidence)
		}
	}
}
