package masterfiles

import (
	"fmt"
	"net"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/hostfiles"
	"github.com/etcd-restore/etcd-restore/internal/readdress"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// This file is about the static pods that give the API its shared address.

var (
	holderName   = regexp.MustCompile(`keepalived|kube-vip|ucarp`)
	balancerName = regexp.MustCompile(`haproxy|nginx|envoy`)
)

func isHolder(pod staticpods.Manifest) bool {
	return holderName.MatchString(pod.Name + path.Base(pod.Image()))
}
func isBalancer(pod staticpods.Manifest) bool {
	return balancerName.MatchString(pod.Name + path.Base(pod.Image()))
}

// Holds reports whether one of the master's static pods holds a virtual IP.
func (m Master) Holds(address string) bool {
	for _, pod := range m.Others {
		for _, file := range m.Files() {
			if isHolder(pod) && m.Uses(pod, file.Path) && readdress.Mentions(string(file.Data), address) {
				return true
			}
		}
	}
	return false
}

// HasHolder reports whether the master runs a pod that holds any virtual IP.
func (m Master) HasHolder() bool { return slices.ContainsFunc(m.Others, isHolder) }

// Balances reports whether the master runs a load balancer.
func (m Master) Balances() bool { return slices.ContainsFunc(m.Others, isBalancer) }

var (
	// serverLine is a backend of haproxy, which has a label, or of nginx.
	serverLine   = regexp.MustCompile(`^(\s*server\s+)(?:(\S+)\s+)?(\[[^\]]+\]|[^\s:]+):(\d+)(?s:(.*))$`)
	unicastPeers = regexp.MustCompile(`unicast_peer\s*\{[^}]*\}`)
	masterState  = regexp.MustCompile(`(?m)^(\s*state\s+)MASTER\b`)
	// interfaceSetting is keepalived's or kube-vip's.
	interfaceSetting = regexp.MustCompile(`(?m)(^\s*interface\s+|\sdev\s+|vip_interface"?,?\s+"?value"?: *"?)([\w.@-]+)`)
)

// rewriteForOtherPods is for a file that another static pod reads.
func (r *remaking) rewriteForOtherPods(text string) string {
	moves := r.moves
	if from, to := hostOf(r.API.From), hostOf(r.API.To); !r.DropsVirtualIP && isIP(to) && r.old.Holds(from) {
		moves = append(readdress.Moves{{From: from, To: to}}, moves...)
	}
	if !r.isSibling() && !r.isRearranged() {
		return r.rewriteForHost(moves.In(text))
	}
	var out strings.Builder
	lines := slices.Collect(strings.Lines(text))
	for len(lines) > 0 {
		count := 0
		for count < len(lines) && !r.backendOf(lines[count]).IsZero() {
			count++
		}
		if count == 0 {
			out.WriteString(moves.In(lines[0]))
		} else {
			out.WriteString(r.backends(lines[:count]))
		}
		lines = lines[max(count, 1):]
	}
	return r.rewriteForHost(unicastPeers.ReplaceAllLiteralString(out.String(), r.unicastPeers()))
}

// rewriteForHost changes what is not an address: the port, the interface, and the claim to be the first to hold the address.
func (r *remaking) rewriteForHost(text string) string {
	apiPort := r.old.APIPort()
	if from, to := portOf(r.API.From), portOf(r.API.To); from != to && from != apiPort && to != apiPort {
		text = regexp.MustCompile(`(:|listen\s+)`+from+`\b`).ReplaceAllString(text, "${1}"+to)
	}
	if r.isSibling() {
		text = masterState.ReplaceAllString(text, "${1}BACKUP")
	}
	address, _ := netip.ParseAddr(r.place.New.ServesAt())
	ours := r.host.Interfaces[address]
	if ours == "" || !r.place.Blank && !r.place.Moves() || !strings.Contains(text, "vrrp_instance") && !strings.Contains(text, "vip_interface") {
		return text
	}
	return interfaceSetting.ReplaceAllStringFunc(text, func(setting string) string {
		match := interfaceSetting.FindStringSubmatch(setting)
		if r.host.HasInterface(match[2]) {
			return setting
		}
		return match[1] + ours
	})
}

// APIPort is the port of the master's own API server.
func (m Master) APIPort() string {
	if port := m.Pods[staticpods.APIServer].Flags()["secure-port"]; port != "" {
		return port
	}
	return "6443"
}

// backendOf returns the old master that a line of a load balancer's configuration sends to, if any.
func (r *remaking) backendOf(line string) runs.Machine {
	match := serverLine.FindStringSubmatch(line)
	for _, p := range r.Places {
		if match == nil || p.Old.Node == "" {
			continue
		}
		addresses := p.Old.Addresses()
		if host := strings.Trim(match[3], "[]"); host == p.Old.Node || slices.Contains(addresses[:], host) {
			return p.Old
		}
	}
	return runs.Machine{}
}

// backends returns a line for each new master, in place of those for the old ones.
func (r *remaking) backends(lines []string) string {
	var out strings.Builder
	for _, p := range r.Places {
		own := slices.IndexFunc(lines, func(line string) bool { return r.backendOf(line) == p.Old })
		switch {
		case p.New.Node == "":
		case own >= 0 && !p.Moves():
			out.WriteString(strings.TrimSuffix(lines[own], "\n") + "\n")
		case own >= 0 || p.Old.IsZero() || p.Moves():
			match := serverLine.FindStringSubmatch(lines[max(own, 0)])
			label := ""
			if match[2] != "" {
				label = p.New.Node + " "
			}
			fmt.Fprintf(&out, "%s%s%s%s\n", match[1], label, net.JoinHostPort(p.New.ServesAt(), match[4]), strings.TrimSuffix(match[5], "\n"))
		}
	}
	return out.String()
}

func (r *remaking) unicastPeers() string {
	list := "unicast_peer {\n"
	for _, machine := range r.newMachines(staticpods.APIServer) {
		if machine != r.place.New {
			list += "    " + machine.ServesAt() + "\n"
		}
	}
	return list + "  }"
}

// leaveOutPods takes away the other static pods that would do harm on the new machine.
func (r *remaking) leaveOutPods() {
	for _, pod := range r.old.Others {
		if reason := r.whyLeftOut(pod); reason != "" {
			r.Delete(r.old.PathOf(pod))
			r.LeftOut[pod.Name] = reason
		}
	}
}

var kmsSocket = regexp.MustCompile(`unix://(/[^\s"',}]+)`)

func (r *remaking) whyLeftOut(pod staticpods.Manifest) string {
	switch {
	case r.IsCopy() && !r.isKMSPlugin(pod):
		return "a copy must not take part in the original's network"
	case r.DropsVirtualIP && isHolder(pod):
		return "the API's new address is not for it to hold"
	case isHolder(pod) && r.place.Moves() && r.usesUnicast(pod) && slices.ContainsFunc(r.Places, func(p runs.Place) bool { return !p.New.IsZero() && !p.Written }):
		return "the other masters' unicast_peer lacks this one, and two masters would hold the address"
	}
	return ""
}

func (r *remaking) isKMSPlugin(pod staticpods.Manifest) bool {
	for _, match := range kmsSocket.FindAllSubmatch(r.old.Data(r.old.file(staticpods.APIServer, EncryptionFlag)), -1) {
		socket := r.old.Pods[staticpods.APIServer].HostPath(string(match[1]))
		if !isHolder(pod) && slices.ContainsFunc(pod.HostPaths(), func(mount string) bool { return hostfiles.Within(socket, mount) }) {
			return true
		}
	}
	return false
}

// EncryptionFlag is the API server's flag for its encryption configuration.
const EncryptionFlag = "encryption-provider-config"

func (r *remaking) usesUnicast(pod staticpods.Manifest) bool {
	for _, file := range r.old.Files() {
		if r.old.Uses(pod, file.Path) && unicastPeers.Match(file.Data) {
			return true
		}
	}
	return false
}
