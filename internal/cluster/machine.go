package cluster

import (
	"context"
	"fmt"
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
	Addresses   []netip.Addr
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
	var m Machine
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
	for _, url := range slices.Concat(m.PeerURLs, SplitList(m.Pods[staticpods.Etcd].Flags()["listen-peer-urls"])) {
		if m.Status == nil && m.Machine.Lacks(Host(url)) {
			return Host(url)
		}
	}
	return ""
}
