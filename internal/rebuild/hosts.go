package rebuild

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/platform"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/setup"
	"github.com/etcd-restore/etcd-restore/internal/wait"
)

// Mapping puts a machine in the place of one of the backup's masters. With no Master, the machine is one more.
type Mapping struct {
	Master string
	setup.Target
}

// ParseMapping reads [MASTER=]HOST[/IP].
func ParseMapping(text string) (m Mapping, err error) {
	target := text
	if master, rest, isMapped := strings.Cut(text, "="); isMapped {
		if m.Master, target = master, rest; master == "" {
			return m, fmt.Errorf("%q names no master before the equals sign", text)
		}
	}
	m.Target, err = setup.ParseTarget(target)
	return m, err
}

func (m Mapping) String() string { return strings.TrimPrefix(m.Master+"="+m.Target.String(), "=") }

// IsAmong reports whether a list names the mapping's master or its host.
func (m Mapping) IsAmong(names []string) bool {
	return slices.Contains(names, m.Master) || slices.Contains(names, m.Login)
}

// findInPlace looks for the backup's masters where they were. One that is a master already keeps its files.
func findInPlace(ctx context.Context, j *job.Job, o Options, places []runs.Place) ([]*platform.Host, error) {
	hosts := setup.Find(ctx, j, places)
	err := wait.All(hosts, func(_ int, h *platform.Host) (err error) {
		h.Place.Blank, err = setup.IsBlank(ctx, j, h)
		h.Place.Written = h.Place.Blank || o.Files.RenewCertificates
		return err
	})
	// With one master, the host that has its name can only be meant for it.
	if len(places) == 1 && len(hosts) == 1 && hosts[0].Place.Blank && hosts[0].Machine.IsNamed(places[0].Old.Name) && hosts[0].Machine.Lacks(places[0].Old.Address()) {
		move(ctx, j, hosts[0], places[0].Old, o.Files.Address)
		places[0] = hosts[0].Place
	}
	return hosts, err
}

func move(ctx context.Context, j *job.Job, h *platform.Host, like runs.Machine, address string) {
	var err error
	if h.Place.New, err = setup.Successor(ctx, h, like, address); errors.Is(err, setup.ErrNoAddress) {
		j.Findings.Fault(checks.FreshHosts, h.Node.Address(), outcome.Hintf("name one of those addresses after the host, as in --map %s=HOST/IP, or first give the host the address that you want", like.Name), "%v", err)
	} else if err != nil {
		j.Findings.Fault(checks.FreshHosts, h.Node.Address(), outcome.Hintf("give the host a name of its own, with hostnamectl set-hostname"), "%v", err)
	}
}

// findMapped connects to the machines of --map. They are the whole new cluster, so any other master is dropped.
func findMapped(ctx context.Context, j *job.Job, o Options, machines []runs.Machine) (hosts []*platform.Host, places []runs.Place, err error) {
	// A hint that leaves a host out appends --without.
	mappings := slices.DeleteFunc(slices.Clone(o.Map), func(m Mapping) bool { return m.IsAmong(j.Access.Without) })
	olds := matchMasters(j, mappings, machines)
	if j.Refused() {
		return nil, nil, nil
	}
	hosts = make([]*platform.Host, len(mappings))
	errs := wait.Each(mappings, func(i int, m Mapping) (err error) {
		if hosts[i], err = setup.Connect(ctx, j, m.Login); err == nil {
			hosts[i].Place = runs.Place{Old: olds[i], Written: true}
			hosts[i].Place.Blank, err = setup.IsBlank(ctx, j, hosts[i])
		}
		return err
	})
	for i, h := range hosts {
		if errs[i] != nil {
			j.Findings.Fault(checks.AllMasters, mappings[i].Login, outcome.Hintf("check that host's address and the SSH settings"), "%v", errs[i])
			continue
		}
		like := olds[i]
		if like.IsZero() {
			like = runs.Machine{Name: "new", Node: "new", URL: machines[0].URL}
		}
		move(ctx, j, h, like, mappings[i].Address)
	}
	if j.Refused() {
		return nil, nil, context.Cause(ctx)
	}
	for _, h := range hosts {
		if slices.Contains(j.Access.Without, h.Place.New.Name) {
			j.Findings.Fault(checks.FreshHosts, h.Place.New.Name, outcome.Hintf("take %s out of --map instead", h.Node.Address()), "--without names a host of --map")
		}
	}
	j.Access.Without, j.Access.Only = nil, true
	checkDistinct(j, hosts)
	for _, h := range hosts {
		places = append(places, h.Place)
	}
	for _, machine := range machines {
		if !slices.ContainsFunc(hosts, func(h *platform.Host) bool { return h.Place.Old == machine }) {
			places = append(places, runs.Place{Old: machine})
		}
	}
	return hosts, places, nil
}

// matchMasters returns the old master of each mapping, or a zero one.
func matchMasters(j *job.Job, mappings []Mapping, machines []runs.Machine) (olds []runs.Machine) {
	var names []string
	for _, machine := range machines {
		names = append(names, machine.Name)
	}
	known := outcome.Hintf("the backup's masters are: %s", strings.Join(names, ", "))
	for _, m := range mappings {
		var old runs.Machine
		switch i := slices.IndexFunc(machines, func(old runs.Machine) bool {
			return m.Master != "" && (cluster.Names(m.Master, old.Member()) || m.Master == old.Node)
		}); {
		case i >= 0 && slices.Contains(olds, machines[i]):
			j.Findings.Fault(checks.FreshHosts, "", outcome.Hintf("for one more master, give its HOST alone"), "--map names %s twice", machines[i].Name)
		case i >= 0:
			old = machines[i]
		case m.Master != "":
			j.Findings.Fault(checks.FreshHosts, "", known, "--map names %s, which is no master in the backup", m.Master)
		}
		olds = append(olds, old)
	}
	mapped := len(slices.DeleteFunc(slices.Clone(olds), runs.Machine.IsZero))
	isExternal := slices.ContainsFunc(machines, func(m runs.Machine) bool { return m.Node == "" })
	switch {
	case j.Refused():
	case mapped == 0:
		j.Findings.Fault(checks.FreshHosts, "", known, "--map must put a host in the place of at least one master, as MASTER=HOST")
	case isExternal && (mapped != len(machines) || mapped != len(olds)):
		j.Findings.Fault(checks.FreshHosts, "", known, "with external etcd, --map must name each machine once, and no more")
	}
	return olds
}

func checkDistinct(j *job.Job, hosts []*platform.Host) {
	for i, h := range hosts {
		for _, other := range hosts[:i] {
			if h.Node.Address() == other.Node.Address() {
				j.Findings.Fault(checks.FreshHosts, h.Node.Address(), outcome.Hintf("name each machine once"), "--map names this host twice")
			} else if h.Place.New.Name == other.Place.New.Name || h.Place.New.Address() == other.Place.New.Address() {
				j.Findings.Fault(checks.FreshHosts, h.Node.Address(), outcome.Hintf("name each machine once, and give each a hostname and an address of its own"),
					"this host would be %s at %s, and %s would be %s at %s", h.Place.New.Name, h.Place.New.Address(), other.Node.Address(), other.Place.New.Name, other.Place.New.Address())
			}
		}
	}
	if len(hosts) == 0 {
		j.Findings.Fault(checks.AllMasters, "", outcome.Hintf("name another host with --map"), "--without leaves no host")
	}
}
