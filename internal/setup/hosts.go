package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/platform"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

// Target is a machine as the operator names it: how to log in, and its address in the cluster if that needs saying.
type Target struct{ Login, Address string }

// ParseTarget reads [USER@]HOST[:PORT][/IP].
func ParseTarget(text string) (Target, error) {
	login, address, hasAddress := strings.Cut(text, "/")
	if err := nodes.CheckAddress(login); err != nil || !hasAddress {
		return Target{Login: login}, err
	}
	ip, err := netip.ParseAddr(address)
	if err != nil || ip.Zone() != "" || ip.IsUnspecified() || ip.IsMulticast() {
		return Target{}, fmt.Errorf("%q is not an IP address that a master can have", address)
	}
	return Target{login, ip.Unmap().String()}, nil
}

func (t Target) String() string { return strings.TrimSuffix(t.Login+"/"+t.Address, "/") }

// Connect logs in to a machine, or to this one if login is empty. The connection lasts as long as the job.
func Connect(ctx context.Context, j *job.Job, login string) (*platform.Host, error) {
	node, err := j.Access.Connect(ctx, login)
	if err != nil {
		return nil, err
	}
	return describe(ctx, j, node)
}

func describe(ctx context.Context, j *job.Job, node *nodes.Node) (*platform.Host, error) {
	j.OnClose(func() { _ = node.Close() })
	machine, err := cluster.ReadMachine(ctx, node)
	return &platform.Host{Node: node, Machine: machine}, err
}

// Find looks for the new machine of each place among those that the operator named, or else at its own address.
// It leaves out what --without names, and reports as a finding what it cannot reach.
func Find(ctx context.Context, j *job.Job, places []runs.Place) (hosts []*platform.Host) {
	named := connectNamed(ctx, j)
	if len(named) == 0 {
		return nil
	}
	places = slices.DeleteFunc(slices.Clone(places), func(p runs.Place) bool {
		return slices.ContainsFunc(j.Access.Without, func(name string) bool { return cluster.Names(name, p.New.Member()) })
	})
	found := make([]*platform.Host, len(places))
	errs := wait.Each(places, func(i int, p runs.Place) error {
		if n := slices.IndexFunc(named, func(h *platform.Host) bool { return isMachine(h, p.New) }); n >= 0 {
			found[i] = &platform.Host{Node: named[n].Node, Machine: named[n].Machine}
			return nil
		}
		var err error
		found[i], err = connectPeer(ctx, j, named[0].Node, p.New)
		return err
	})
	facts := cluster.Facts{Masters: []*cluster.Master{{}}}
	for i, h := range found {
		if errs[i] != nil {
			facts.Missing = append(facts.Missing, cluster.Absent{Name: places[i].New.Name, Err: errs[i]})
			continue
		}
		h.Place = places[i]
		hosts = append(hosts, h)
	}
	j.Findings.Reach(&facts)
	return hosts
}

// connectPeer never returns a machine that lacks the address. In a rehearsal, the name may lead to the original's master.
func connectPeer(ctx context.Context, j *job.Job, like *nodes.Node, machine runs.Machine) (*platform.Host, error) {
	var namesake error
	for _, name := range []string{machine.Name, machine.Address()} {
		node, err := j.Access.Dialer.ConnectPeer(ctx, like, name, machine.Address())
		if err != nil {
			return nil, cmp.Or(namesake, err)
		}
		h, err := describe(ctx, j, node)
		if err != nil || !h.Machine.Lacks(machine.Address()) || node.Address() == machine.Address() {
			return h, err
		}
		namesake = fmt.Errorf("the name %s leads to a machine that does not have the address %s, and that address does not answer; a host with another address needs --map, or replace-member --with", name, machine.Address())
	}
	return nil, namesake
}

func isMachine(h *platform.Host, machine runs.Machine) bool {
	return h.Machine.IsNamed(machine.Name) || slices.Contains(h.Machine.Reachable(), machine.Address())
}

// connectNamed returns nil, with a finding, if one of the machines cannot be reached.
func connectNamed(ctx context.Context, j *job.Job) (named []*platform.Host) {
	logins := slices.DeleteFunc(slices.Clone(j.Access.Addresses), func(login string) bool { return slices.Contains(j.Access.Without, login) })
	if j.Access.Local {
		logins = append(logins, "")
	}
	// A host that is left out still shows how to log in to the others.
	if len(logins) == 0 {
		logins = j.Access.Addresses
	}
	for _, login := range logins {
		h, err := Connect(ctx, j, login)
		if err != nil {
			j.Findings.Reach(&cluster.Facts{Missing: []cluster.Absent{{Name: cmp.Or(login, "this machine"), Err: err}}})
			return nil
		}
		named = append(named, h)
	}
	if len(named) == 0 {
		j.Findings.Reach(&cluster.Facts{})
	}
	return named
}

// IsBlank reports whether a host has none of the control plane's manifests and units.
func IsBlank(ctx context.Context, j *job.Job, h *platform.Host) (bool, error) {
	m, err := cluster.Identify(ctx, h.Node, j.Access.Platforms, nil)
	return err == nil && len(m.Components()) == 0, err
}

// Successor describes a host as the master that it becomes in the place of one like old. It keeps the old name and
// address where the host has them. address is the operator's choice, or "".
func Successor(ctx context.Context, h *platform.Host, old runs.Machine, address string) (runs.Machine, error) {
	name := strings.ToLower(h.Machine.Hostname)
	if old.Node != "" && h.Machine.IsNamed(old.Node) {
		name = old.Node
	} else if len(validation.IsDNS1123Subdomain(name)) > 0 || strings.HasPrefix(name+".", "localhost.") {
		return runs.Machine{}, fmt.Errorf("the hostname %q cannot be a Node's name", h.Machine.Hostname)
	}
	address, err := ChooseAddress(ctx, h, old.Address(), address)
	if err != nil {
		return runs.Machine{}, err
	}
	if moved := old.At(name, address); moved.Name != old.Name || address != old.Address() {
		return moved, nil
	}
	return old, nil
}

// ChooseAddress returns the host's address in the cluster: the one given, else the old one, else the one that it was
// logged in to, else that of its default route, as kubeadm would choose.
func ChooseAddress(ctx context.Context, h *platform.Host, old, given string) (string, error) {
	// Any address that is for examples finds the default route.
	elsewhere := "192.0.2.1"
	if strings.Contains(old, ":") {
		elsewhere = "2001:db8::1"
	}
	isOwn := func(text string) bool {
		address, err := netip.ParseAddr(text)
		return err == nil && strings.Contains(text, ":") == strings.Contains(old, ":") && slices.Contains(h.Machine.Addresses, address)
	}
	candidates := []string{given}
	if given == "" {
		candidates = []string{old, loginHost(h.Node.Address()), cluster.SourceAddress(ctx, h.Node, elsewhere)}
		if reachable := slices.DeleteFunc(h.Machine.Reachable(), func(text string) bool { return !isOwn(text) }); len(reachable) == 1 {
			candidates = append(candidates, reachable[0])
		}
	}
	if i := slices.IndexFunc(candidates, isOwn); i >= 0 {
		return candidates[i], nil
	}
	return "", fmt.Errorf("%w of the same IP family as %s; the host has: %s", ErrNoAddress, old, cmp.Or(strings.Join(h.Machine.Reachable(), ", "), "none"))
}

// ErrNoAddress means that the operator must say which of its addresses a host is to use.
var ErrNoAddress = errors.New("the master needs one of the host's own addresses")

func loginHost(login string) string {
	host := login[strings.LastIndex(login, "@")+1:]
	if alone, _, err := net.SplitHostPort(host); err == nil {
		return alone
	}
	return strings.Trim(host, "[]")
}
