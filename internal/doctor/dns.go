package doctor

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// resolve looks the members' names up as the master's own programs would.
func (x *examiner) resolve(ctx context.Context, m *cluster.Master, p *checks.Probes) {
	if len(m.PeerURLs) == 0 {
		return
	}
	flags := m.Flags(staticpods.Etcd)
	if domain := flags["discovery-srv"]; domain != "" && !p.NoForwarding {
		service := "_etcd-server"
		if strings.HasPrefix(m.PeerURLs[0], "https:") {
			service += "-ssl"
		}
		p.SRVName = strings.TrimSuffix(service+"-"+flags["discovery-srv-name"], "-") + "._tcp." + strings.TrimSuffix(domain, ".")
		p.SRV, p.SRVErr = lookupSRV(ctx, m, p.SRVName)
	}
	names := slices.Clone(p.SRV)
	members := slices.Clone(x.Main().Members())
	for _, peer := range x.EtcdHosts() {
		members = append(members, peer.Member())
	}
	for _, member := range members {
		for _, url := range member.PeerURLs {
			names = append(names, cluster.Host(url))
		}
	}
	slices.Sort(names)
	names = slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		_, err := netip.ParseAddr(name)
		return err == nil || name == "" || name[0] == '-' || strings.ContainsAny(name, " \t\n")
	})
	if len(names) == 0 || ctx.Err() != nil {
		return
	}
	// Use the answers that arrive before the deadline. The other names count as timed out.
	answers := new(lockedText)
	_, _ = m.Kubelet.Node.Run(ctx, nodes.Command{Script: scripts.Call("resolve_names"), Args: names, ReadOnly: true, Stdout: answers})
	p.Resolved = parseResolved(answers.String())
}

// parseResolved reads the output of resolve_names. A name that was asked for and not found has no addresses.
func parseResolved(answers string) map[string][]string {
	resolved := map[string][]string{}
	for line := range strings.Lines(answers) {
		switch words := strings.Fields(line); {
		case len(words) == 2 && words[0] == "asked":
			resolved[words[1]] = nil
		case len(words) == 3 && words[0] == "found":
			resolved[words[1]] = append(resolved[words[1]], words[2])
		}
	}
	return resolved
}

// lookupSRV asks the master's own name servers, from there. A tunnel carries only TCP.
func lookupSRV(ctx context.Context, m *cluster.Master, name string) ([]string, error) {
	servers := m.Machine.Nameservers
	if len(servers) == 0 {
		servers = []string{"127.0.0.1"} // The C library has the same default.
	}
	resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, _, _ string) (conn net.Conn, err error) {
		for _, server := range servers {
			if conn, err = m.Kubelet.Node.Dial(ctx, net.JoinHostPort(server, "53")); err == nil {
				break
			}
		}
		return conn, err
	}}
	_, records, err := resolver.LookupSRV(ctx, "", "", name+".")
	if failure, ok := errors.AsType[*net.DNSError](err); ok {
		err = errors.New(failure.Err) // The full error names this machine's DNS server, which was not asked.
	}
	var hosts []string
	for _, record := range records {
		hosts = append(hosts, strings.ToLower(strings.TrimSuffix(record.Target, ".")))
	}
	slices.Sort(hosts)
	return hosts, err
}

// lockedText can be read while a command that timed out is still writing to it.
type lockedText struct {
	mu   sync.Mutex
	text strings.Builder
}

func (t *lockedText) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

func (t *lockedText) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}
