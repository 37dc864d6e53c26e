package repair

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/platform"
	"github.com/etcd-restore/etcd-restore/internal/restore"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/settle"
	"github.com/etcd-restore/etcd-restore/internal/setup"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// This file plans the files of a blank host that takes a member's place. They are made from those of the healthy masters.

// findAbsent returns the machine of that name that the survey did not find as a master.
func findAbsent(facts *cluster.Facts, name string, rest cluster.Group) (cluster.Absent, bool) {
	isNamed := func(a cluster.Absent) bool {
		isByID := slices.ContainsFunc(rest.Members(), func(member snapshot.Member) bool { return member.ID == name && cluster.SameMember(member, a.Member) })
		return a.Name == name || cluster.Names(name, a.Member) || isByID
	}
	all := slices.Concat(facts.Missing, facts.Former)
	if i := slices.IndexFunc(all, isNamed); i >= 0 {
		return all[i], true
	}
	return cluster.Absent{}, false
}

// planBlankHost returns a spec with no Setup if the member's machine is a master, or if there is a finding.
func planBlankHost(ctx context.Context, j *job.Job, o ReplaceOptions, target *cluster.Master, rest cluster.Group) (runs.Spec, error) {
	absent, isAbsent := findAbsent(j.Facts, o.Member, rest)
	isBlank, hasOther := isAbsent && errors.Is(absent.Err, cluster.ErrBlank), o.With != setup.Target{}
	switch {
	case hasOther && !j.Facts.Advice().CanRebuild:
		j.Findings.Fault(checks.FreshHosts, "", outcome.Hintf("remove the member with --remove-only, and %s", j.Facts.Advice().ReplaceMachine), "only a kubeadm master can be made of a blank host")
	case hasOther && target != nil:
		j.Findings.Fault(checks.ExcludedStopped, target.Name, outcome.Hintf("power it off, and keep it off; or leave --with off to rebuild its member where it is"), "this master is still running")
	case !isAbsent || o.RemoveOnly || !j.Facts.Advice().CanRebuild || len(absent.Member.PeerURLs) == 0 || j.Facts.IsAPIHost(absent.Member):
	case isBlank || hasOther:
		return planFiles(ctx, j, o, absent, rest)
	}
	return runs.Spec{}, nil
}

func planFiles(ctx context.Context, j *job.Job, o ReplaceOptions, absent cluster.Absent, rest cluster.Group) (runs.Spec, error) {
	nodes, _ := restore.NodesFromAPI(ctx, j.Facts)
	hosts, blueprint := healthyHosts(j.Facts, rest, nodes)
	maker, err := setup.Maker(j, blueprint)
	if maker == nil {
		return runs.Spec{}, err
	}
	places := setup.PlacesOf(hosts, &cluster.Facts{})
	old := setup.Like(places, j.Facts, absent.Member)
	if i := slices.IndexFunc(maker.Machines(), func(m runs.Machine) bool { return cluster.SameMember(m.Member(), absent.Member) }); i >= 0 {
		old = maker.Machines()[i]
	}
	host, err := findHost(ctx, j, o, old, nodes)
	if host == nil {
		return runs.Spec{}, err
	}
	if nodes == nil && old.Node != "" {
		j.Findings.Fault(checks.Nodes, "", outcome.Hintf("see what is wrong: %s", j.Command("doctor")), "no API server answers, so the new master's Node cannot be set up")
	}
	hosts = append(hosts, host)
	spec, err := setup.Plan(ctx, j, setup.Request{Setup: runs.Setup{Places: setup.PlacesOf(hosts, j.Facts)}, Hosts: hosts, Blueprint: blueprint, Joins: true})
	if err != nil || !setup.IsComplete(hosts) {
		return runs.Spec{}, err
	}
	spec.LateNodes, spec.GoneNodes = settle.Succession(spec.Setup, nodes)
	if o.With.Login != "" {
		spec.Choices = []string{o.Member, "--with", o.With.String()}
	}
	return spec, nil
}

// healthyHosts leaves out a master whose files may be another cluster's, or the cause of its trouble.
func healthyHosts(facts *cluster.Facts, rest cluster.Group, nodes []objects.Node) ([]*platform.Host, backup.Blueprint) {
	healthy := *facts
	healthy.Masters = slices.DeleteFunc(slices.Clone(facts.Masters), func(m *cluster.Master) bool { return m.Role != cluster.APIOnly && !slices.Contains(rest, m) })
	hosts, blueprint := setup.Live(&healthy, nodes)
	for _, h := range hosts {
		if i := slices.IndexFunc(nodes, func(n objects.Node) bool { return n.Name == h.Place.Old.Node }); i >= 0 {
			h.Place.Old.NodeAddress = nodes[i].Address
			h.Place.Old = h.Place.Old.Simplified()
			h.Place.New = h.Place.Old
		}
	}
	return hosts, blueprint
}

// findHost returns nil if there is a finding.
func findHost(ctx context.Context, j *job.Job, o ReplaceOptions, old runs.Machine, nodes []objects.Node) (*platform.Host, error) {
	place := runs.Place{Old: old, New: old, Written: true, Blank: true}
	if o.With.Login == "" {
		return cmp.Or(setup.Find(ctx, j, []runs.Place{place})...), nil
	}
	host, err := setup.Connect(ctx, j, o.With.Login)
	isBlank := false
	if err == nil {
		isBlank, err = setup.IsBlank(ctx, j, host)
	}
	if err != nil {
		j.Findings.Fault(checks.AllMasters, o.With.Login, outcome.Hintf("check that host's address and the SSH settings"), "%v", err)
		return nil, context.Cause(ctx)
	}
	place.New, err = setup.Successor(ctx, host, old, o.With.Address)
	isTaken := j.Facts.AccountsFor(place.New.Member()) && !cluster.SameMember(place.New.Member(), old.Member()) || j.Facts.MasterOf(place.New.Member()) != nil ||
		place.New.Node != old.Node && slices.ContainsFunc(nodes, func(n objects.Node) bool { return n.Name == place.New.Node && !n.Silent })
	switch {
	case !isBlank:
		j.Findings.Fault(checks.FreshHosts, o.With.Login, outcome.Hintf("name a machine that has only the packages installed"), "this machine is a master already")
	case errors.Is(err, setup.ErrNoAddress):
		j.Findings.Fault(checks.FreshHosts, o.With.Login, outcome.Hintf("give the address after the host, as in --with %s/IP", shell.Quote(o.With.Login)), "%v", err)
	case err != nil:
		j.Findings.Fault(checks.FreshHosts, o.With.Login, outcome.Hintf("give the host a name of its own, with hostnamectl set-hostname"), "%v", err)
	case isTaken:
		j.Findings.Fault(checks.FreshHosts, o.With.Login, outcome.Hintf("give the host a name and an address of its own"), "another node of the cluster is %s, or has %s", place.New.Name, place.New.Address())
	default:
		host.Place = place
		return host, nil
	}
	return nil, nil
}

// FromMasters is the source for a resume. The files are those of the hosts that the run goes through.
func FromMasters(j *job.Job) setup.Source {
	version := j.Facts.KubernetesVersion()
	return func(context.Context) (*backup.Blueprint, error) {
		return &backup.Blueprint{Summary: objects.Summary{KubernetesVersion: version}}, nil
	}
}
