// Package setup is the first step of a run that writes the masters' own files: it makes masters of blank hosts, moves
// masters to new addresses, and renews certificates. The files are planned in memory, so the survey and every check
// see each machine as it will be.
package setup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/hostfiles"
	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/platform"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// Request is a setup that is still to be planned.
type Request struct {
	Setup runs.Setup
	// Hosts are the machines that were reached. Their places say which get files.
	Hosts     []*platform.Host
	Blueprint backup.Blueprint
	// APIAddress is the operator's HOST:PORT, or "".
	APIAddress string
	// Joins is true if the other masters keep serving.
	Joins bool
}

// Maker returns nil, with a finding, if the blueprint's platform cannot make masters.
func Maker(j *job.Job, blueprint backup.Blueprint) (platform.HostMaker, error) {
	maker, err := platform.HostMakerFor(j.Access.Platforms, blueprint)
	if unsupported, ok := errors.AsType[cluster.UnsupportedError](err); ok {
		j.Findings.Fault(checks.FreshHosts, "", outcome.Hint{Text: unsupported.Hint}, "%s", unsupported.Problem)
		return nil, nil
	}
	return maker, err
}

// Plan decides what each host gets, and makes the job's next survey see the hosts so. It returns the part of the spec that says so.
func Plan(ctx context.Context, j *job.Job, r Request) (spec runs.Spec, err error) {
	err = progress.Do(j.Report, "Making the masters' files", 0, func(io.Writer) error {
		maker, err := makerFor(ctx, j, r.Blueprint, r.Hosts)
		if maker == nil {
			return err
		}
		setting := platform.Setting{Joins: r.Joins}
		if !r.Joins {
			setting.API = maker.PlanAddress(ctx, &r.Setup, r.APIAddress, r.Hosts, &j.Findings)
		}
		if setting.API.From != setting.API.To {
			spec.APIMove = &runs.APIMove{Move: setting.API}
			// Every master's kubeconfigs have the address.
			for _, h := range r.Hosts {
				h.Place.Written = true
			}
			if maker, err = makerFor(ctx, j, r.Blueprint, r.Hosts); err != nil {
				return err
			}
		}
		record(&r.Setup, r.Hosts)
		setting.Setup = r.Setup
		if err := makeFiles(ctx, j, maker, setting, r.Hosts); err != nil {
			return err
		}
		record(&r.Setup, r.Hosts)
		return nil
	})
	spec.Setup = &r.Setup
	return spec, err
}

// record copies what has been decided for each host into the setup.
func record(setup *runs.Setup, hosts []*platform.Host) {
	for _, h := range hosts {
		if h.Change != nil {
			h.Place.Parks = h.Change.Park
		}
		setup.Places[slices.IndexFunc(setup.Places, func(p runs.Place) bool { return p.New == h.Place.New })] = h.Place
	}
}

// makerFor adds to a blueprint the files of those hosts that are masters already, as they were before the run.
// A master that gets no files only fills a gap, since the backup is what the operator chose.
func makerFor(ctx context.Context, j *job.Job, blueprint backup.Blueprint, hosts []*platform.Host) (platform.HostMaker, error) {
	masters := slices.DeleteFunc(slices.Clone(hosts), func(h *platform.Host) bool {
		_, isCovered := blueprint.Files[h.Place.Old.Name]
		return h.Place.Blank || isCovered && !h.Place.Written
	})
	trees := make([]hostfiles.Tree, len(masters))
	err := wait.All(masters, func(i int, h *platform.Host) error {
		m, err := cluster.Identify(ctx, h.Node, j.Access.Platforms, nil)
		if err != nil {
			return fmt.Errorf("%s: %w", h.Place.New.Name, err)
		}
		config, err := m.ReadConfig(ctx)
		trees[i] = h.Progress.Before(config.Tree())
		return err
	})
	if err != nil {
		return nil, err
	}
	files := map[string]hostfiles.Tree{}
	maps.Copy(files, blueprint.Files)
	for i, h := range masters {
		files[h.Place.Old.Name] = trees[i]
	}
	blueprint.Files = files
	return Maker(j, blueprint)
}

func makeFiles(ctx context.Context, j *job.Job, maker platform.HostMaker, setting platform.Setting, hosts []*platform.Host) error {
	written := slices.DeleteFunc(slices.Clone(hosts), func(h *platform.Host) bool { return !h.Place.Written })
	if err := maker.Plan(ctx, setting, written, &j.Findings); err != nil {
		return err
	}
	j.Access.Connected = nil
	for _, h := range hosts {
		j.Access.Connected = append(j.Access.Connected, cluster.Connected{Node: h.Node, Planned: h.Change})
	}
	return nil
}

// IsComplete reports whether each host that is to get files has them planned. Otherwise a survey would show nothing of use.
func IsComplete(hosts []*platform.Host) bool {
	return !slices.ContainsFunc(hosts, func(h *platform.Host) bool { return h.Place.Written && h.Change == nil && !h.Progress.Finished })
}

// Live returns the masters of a survey as hosts that stay as they are, and a blueprint of their cluster with no files.
// nodes are the cluster's Nodes, if those are known.
func Live(facts *cluster.Facts, nodes []objects.Node) (hosts []*platform.Host, blueprint backup.Blueprint) {
	blueprint.Summary = objects.Summary{Nodes: nodes, KubernetesVersion: facts.KubernetesVersion()}
	if groups := runs.Groups(facts.Masters, facts.Runs); len(groups) > 0 {
		blueprint.Members, blueprint.APIServers = groups[0].Members(), groups[0][0].APIServers
	}
	for _, m := range facts.Masters {
		if m.LayoutErr == nil {
			machine := runs.MachineOf(m)
			hosts = append(hosts, &platform.Host{Place: runs.Place{Old: machine, New: machine}, Node: m.Connection(), Machine: m.Machine})
		}
	}
	return hosts, blueprint
}

// PlacesOf lists the hosts' places, and then those of the masters that are missing or left out.
func PlacesOf(hosts []*platform.Host, facts *cluster.Facts) (places []runs.Place) {
	for _, h := range hosts {
		places = append(places, h.Place)
	}
	var absent []runs.Machine
	for _, missing := range facts.Missing {
		absent = append(absent, Like(places, facts, missing.Member))
	}
	for _, excluded := range facts.Excluded {
		absent = append(absent, Like(places, facts, excluded.Member))
	}
	for _, machine := range absent {
		if !machine.IsZero() && !slices.ContainsFunc(places, func(p runs.Place) bool { return p.Old.Name == machine.Name }) {
			places = append(places, runs.Place{Old: machine, New: machine})
		}
	}
	return places
}

// Like describes a machine that only some list names, with the role and the port of a master that is known. It is zero if there is none.
func Like(places []runs.Place, facts *cluster.Facts, member snapshot.Member) runs.Machine {
	wantsNode := !facts.External() || facts.IsAPIHost(member)
	i := slices.IndexFunc(places, func(p runs.Place) bool { return !p.Old.IsZero() && (p.Old.Node != "") == wantsNode })
	if i < 0 || len(member.PeerURLs) == 0 {
		return runs.Machine{}
	}
	machine := places[i].Old.At(cluster.Label(member), cluster.Host(member.PeerURLs[0]))
	if machine.Name = cluster.Label(member); !facts.IsAPIHost(member) {
		machine.URL = member.PeerURLs[0]
	}
	return machine
}
