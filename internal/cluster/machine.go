package cluster

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// Machine is what a host reports about itself, apart from Kubernetes and etcd.
type Machine struct {
	Hostname string
	// Addresses is empty if the host has no program that lists them.
	Addresses []netip.Addr
	// Interfaces has the interface of each address, and Networks their networks. Both are empty if the host has no ip program.
	Interfaces  map[netip.Addr]string
	Networks    []netip.Prefix
	Nameservers []string
	// The host's clock is ahead of ours by at least LeastAhead and at most MostAhead.
	LeastAhead, MostAhead time.Duration
	// Proxy is a running program that routes Service addresses, or "".
	Proxy string
}

// ReadMachine reads the facts of a Machine from a host.
func ReadMachine(ctx context.Context, node *nodes.Node) (Machine, error) {
	asked := time.Now()
	out, err := node.Run(ctx, nodes.Command{Script: scripts.Call("describe_machine"), Args: []string{node.Path("/etc/resolv.conf"), node.Path("/proc")}, ReadOnly: true})
	if err != nil {
		return Machine{}, fmt.Errorf("read the machine's name and addresses: %w", err)
	}
	return parseMachine(string(out), asked, time.Now()), nil
}

func parseMachine(text string, asked, answered time.Time) Machine {
	m := Machine{Interfaces: map[netip.Addr]string{}}
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		address, notAddress := netip.ParseAddr(value)
		switch seconds, notNumber := strconv.ParseInt(value, 10, 40); {
		case key == "clock" && notNumber == nil:
			m.LeastAhead, m.MostAhead = time.Unix(seconds, 0).Sub(answered), time.Unix(seconds+1, 0).Sub(asked)
		case key == "hostname":
			m.Hostname = value
		case key == "address" && notAddress == nil:
			m.Addresses = append(m.Addresses, address)
		case key == "interface":
			name, text, _ := strings.Cut(value, " ")
			if network, err := netip.ParsePrefix(text); err == nil {
				m.Interfaces[network.Addr()], _, _ = strings.Cut(name, "@")
				m.Networks = append(m.Networks, network)
			}
		case key == "nameserver" && notAddress == nil:
			m.Nameservers = append(m.Nameservers, value)
		case key == "proxy":
			m.Proxy = value
		}
	}
	return m
}

// Ahead estimates how far the host's clock is ahead of ours.
func (m Machine) Ahead() time.Duration { return m.LeastAhead/2 + m.MostAhead/2 }

// IsNamed reports whether the host has this name. Either name may have a domain.
func (m Machine) IsNamed(name string) bool {
	ours, theirs := strings.ToLower(name)+".", strings.ToLower(m.Hostname)+"."
	return strings.HasPrefix(ours, theirs) || strings.HasPrefix(theirs, ours)
}

// Lacks reports whether host is an IP address that the machine is known not to have.
func (m Machine) Lacks(host string) bool {
	address, err := netip.ParseAddr(host)
	return err == nil && !address.IsLoopback() && !address.IsUnspecified() && len(m.Addresses) > 0 && !slices.Contains(m.Addresses, address)
}

// HasInterface reports whether an interface of that name has an address.
func (m Machine) HasInterface(name string) bool {
	return slices.Contains(slices.Collect(maps.Values(m.Interfaces)), name)
}

// MayBeOnNetworkOf is false if the machine is known to have no address in the same network.
func (m Machine) MayBeOnNetworkOf(address netip.Addr) bool {
	return len(m.Networks) == 0 || slices.ContainsFunc(m.Networks, func(network netip.Prefix) bool { return network.Contains(address) })
}

// SourceAddress returns the address from which a node would send to an IP address, or "". It sends nothing.
func SourceAddress(ctx context.Context, node *nodes.Node, to string) string {
	out, _ := node.Run(ctx, nodes.Command{Script: scripts.Call("print_route"), Args: []string{to}, ReadOnly: true})
	words := strings.Fields(string(out))
	if i := slices.Index(words, "src"); i >= 0 && i+1 < len(words) {
		return words[i+1]
	}
	return ""
}

// Reachable lists the addresses that other machines could use.
func (m Machine) Reachable() []string {
	var list []string
	for _, address := range m.Addresses {
		if address.IsGlobalUnicast() {
			list = append(list, address.String())
		}
	}
	return list
}

// LostAddress returns an address that is in the master's etcd manifest but not on the machine, or "". If etcd answers
// there anyway, the address is behind NAT.
func (m *Master) LostAddress() string {
	for _, url := range slices.Concat(m.PeerURLs, SplitList(m.Flags(staticpods.Etcd)["listen-peer-urls"])) {
		if m.Status == nil && m.Machine.Lacks(Host(url)) {
			return Host(url)
		}
	}
	return ""
}

// UnboundAddress returns an address that the master's etcd is told to listen on, and that the machine does not have, or "".
// Unlike an address that etcd only advertises, this cannot be behind NAT.
func (m *Master) UnboundAddress() string {
	for _, url := range SplitList(m.Flags(staticpods.Etcd)["listen-peer-urls"]) {
		if m.Status == nil && m.Machine.Lacks(Host(url)) {
			return Host(url)
		}
	}
	return ""
}
