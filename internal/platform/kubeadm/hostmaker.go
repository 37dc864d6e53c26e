package kubeadm

import (
	"cmp"
	"context"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/hostfiles"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/platform"
	"github.com/etcd-restore/etcd-restore/internal/platform/kubeadm/masterfiles"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/wait"
)

// HostMaker implements platform.Platform.
func (Platform) HostMaker(b backup.Blueprint) (platform.HostMaker, error) {
	return newHostMaker(b), nil
}

type hostMaker struct {
	blueprint backup.Blueprint
	// site has every old master in its own place.
	site masterfiles.Site
}

func newHostMaker(b backup.Blueprint) hostMaker {
	k := hostMaker{b, masterfiles.Site{Masters: masterfiles.ParseAll(b.Files), KubeletConfig: b.Summary.KubeletConfig, Nodes: b.Summary.Nodes, Now: time.Now()}}
	for _, machine := range k.Machines() {
		k.site.Places = append(k.site.Places, runs.Place{Old: machine, New: machine})
	}
	k.site.API.From = k.site.SharedAddress()
	k.site.API.To = k.site.API.From
	return k
}

// Machines implements platform.HostMaker. With external etcd it lists the API servers' hosts too.
func (k hostMaker) Machines() (machines []runs.Machine) {
	servers := k.blueprint.APIServers
	isStacked := len(servers) == 0
	for _, member := range k.blueprint.Members {
		if member.Name == "" || len(member.PeerURLs) == 0 {
			continue
		}
		machine := runs.Machine{Name: member.Name, Node: member.Name, URL: member.PeerURLs[0]}
		if i := slices.IndexFunc(servers, func(s kube.APIServer) bool { return s.Name == member.Name || cluster.Names(hostOf(s.Address), member) }); i >= 0 {
			machine.Node, machine.APIAddress = cmp.Or(servers[i].Name, member.Name), hostOf(servers[i].Address)
			isStacked = true
		}
		machines = append(machines, machine)
	}
	if !isStacked {
		for i := range machines {
			machines[i].Node = ""
		}
		for _, host := range cluster.APIHosts(servers) {
			machines = append(machines, runs.Machine{Name: cluster.Label(host), Node: cluster.Label(host), URL: host.PeerURLs[0]})
		}
	}
	for i, machine := range machines {
		if n := slices.IndexFunc(k.blueprint.Summary.Nodes, func(n objects.Node) bool { return n.Name == machine.Node }); n >= 0 {
			machine.NodeAddress = k.blueprint.Summary.Nodes[n].Address
		}
		machines[i] = machine.Simplified()
	}
	slices.SortFunc(machines, func(a, b runs.Machine) int { return strings.Compare(a.Name, b.Name) })
	return machines
}

func hostOf(hostPort string) string {
	host, _, _ := net.SplitHostPort(hostPort)
	return host
}

// Gaps implements platform.HostMaker.
func (k hostMaker) Gaps() []string {
	if len(k.site.Masters) == 0 {
		return []string{masterfiles.ErrNoFiles.Error()}
	}
	gaps := k.site.Gaps()
	if keys := k.blueprint.Summary.MissingKeys(); len(keys) > 0 {
		gaps = append(gaps, "the backup lacks the encryption keys "+strings.Join(keys, ", "))
	}
	return gaps
}

// Plan implements platform.HostMaker.
func (k hostMaker) Plan(ctx context.Context, setting platform.Setting, hosts []*platform.Host, findings *checks.Findings) (err error) {
	site := k.site
	site.Setup, site.API = setting.Setup, cmp.Or(setting.API, site.API)
	if setting.IsCopy() && len(site.Masters) > 0 {
		if site.Identity, err = identityOf(ctx, site, hosts); err != nil {
			return err
		}
	}
	found := make([]checks.Findings, len(hosts))
	err = wait.All(hosts, func(i int, h *platform.Host) error {
		if h.Progress.Finished {
			return nil
		}
		made, err := site.Make(h.Place, h.Machine)
		if err != nil {
			found[i].Fault(checks.FreshHosts, h.Place.New.Name, outcome.Hint{}, "%v", err)
			return nil
		}
		if !h.Place.Blank {
			h.Change = changeOfMaster(site, h.Place, made)
			return nil
		}
		blank := blankHost{Host: h, made: made, site: site, findings: &found[i]}
		return blank.plan(ctx, setting.Joins, k.blueprint.Summary.KubernetesVersion)
	})
	*findings = append(*findings, slices.Concat(found...)...)
	return err
}

// identityOf reads the identity that an earlier attempt has given some hosts, since all must get the same one.
func identityOf(ctx context.Context, site masterfiles.Site, hosts []*platform.Host) (*masterfiles.Identity, error) {
	var finished []hostfiles.Tree
	for _, h := range hosts {
		if !h.Progress.Finished {
			continue
		}
		m, err := cluster.Identify(ctx, h.Node, []cluster.Detector{Platform{}}, nil)
		if err != nil {
			return nil, err
		}
		config, err := m.ReadConfig(ctx)
		if err != nil {
			return nil, err
		}
		finished = append(finished, config.Tree())
	}
	return site.NewIdentity(finished)
}
