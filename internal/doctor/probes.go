package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/units"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// examiner fills in an examination. Everything is tried at once, so that it all takes as long as the slowest.
type examiner struct {
	checks.Examination
	timeout time.Duration

	mu      sync.Mutex
	readAPI sync.Once
}

func (x *examiner) limit(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, limit, fmt.Errorf("there was no answer within %s", limit.Round(time.Second)))
}

func (x *examiner) examine(outer context.Context) {
	ctx, cancel := x.limit(outer, x.timeout)
	defer cancel()
	x.Probes, x.Unreached = map[string]*checks.Probes{}, map[string]error{}
	for _, m := range x.Masters {
		x.Probes[m.Name] = &checks.Probes{Peers: map[string]error{}, LogSummaries: map[string]string{}}
	}
	// A connection from this machine would prove nothing about a master, and could lead anywhere.
	wait.Each(x.Masters, func(_ int, m *cluster.Master) error {
		err := reach(ctx, m, net.JoinHostPort("localhost", cmp.Or(cluster.Port(m.ClientURL), cluster.Port(m.APIURL), "22")))
		x.Probes[m.Name].NoForwarding = err != nil && !errors.Is(err, nodes.ErrRefused)
		return nil
	})
	jobs := []func(){func() { x.compareHashes(ctx) }}
	for _, m := range x.Masters {
		p := x.Probes[m.Name]
		jobs = append(jobs, func() { x.readLogSummaries(ctx, m, p) }, func() { x.resolve(ctx, m, p) }, func() {
			if m.APIURL == "" {
				return
			}
			if p.Ready = ready(ctx, m.API(m.APIURL, x.Admin())); p.Ready == nil && (m.Role == cluster.APIOnly || m.UsesEveryMember || slices.Contains(x.Main(), m)) {
				x.readAPI.Do(func() { x.askAPI(outer, ctx, m) })
			}
		})
		if !p.NoForwarding {
			jobs = append(jobs, x.networkProbes(ctx, m, p)...)
		}
	}
	for _, absent := range x.Missing {
		jobs = append(jobs, func() {
			if asked, err := x.askUnreached(ctx, absent); asked {
				x.mu.Lock()
				defer x.mu.Unlock()
				x.Unreached[cluster.Label(absent.Member)] = err
			}
		})
	}
	for _, former := range x.Former {
		if slices.ContainsFunc(x.LeftOut, func(out snapshot.Member) bool { return cluster.SameMember(out, former.Member) }) {
			jobs = append(jobs, func() {
				if asked, err := x.askUnreached(ctx, former); asked && err == nil {
					x.mu.Lock()
					defer x.mu.Unlock()
					x.Strays = append(x.Strays, former.Name)
				}
			})
		}
	}
	together(jobs...)
	slices.Sort(x.Strays)
}

func (x *examiner) networkProbes(ctx context.Context, m *cluster.Master, p *checks.Probes) (jobs []func()) {
	p.EtcdServers = make([]error, len(m.EtcdServers))
	for i, server := range m.EtcdServers {
		server.Timeout = x.timeout
		jobs = append(jobs, func() { p.EtcdServers[i] = server.Read(ctx, []string{"health"}, func(string, []byte) {}) })
	}
	for _, peer := range x.EtcdHosts() {
		if peer != m && len(m.PeerURLs) > 0 && len(peer.PeerURLs) > 0 && peer.Status != nil {
			jobs = append(jobs, func() {
				err := reach(ctx, m, cluster.HostPort(peer.PeerURLs[0]))
				x.mu.Lock()
				defer x.mu.Unlock()
				p.Peers[peer.Name] = err
			})
		}
	}
	if m.APIAddress != "" {
		jobs = append(jobs, func() {
			// Any answer of an API server shows that the address can be reached. A balancer may first try one that has just gone.
			for range 3 {
				if p.Shared = ready(ctx, m.API(m.APIAddress, x.Admin())); p.Shared == nil || kube.CredentialsRejected(p.Shared) || errors.As(p.Shared, new(*kube.StatusError)) {
					p.Shared = nil
					return
				}
			}
		})
	}
	return jobs
}

func ready(ctx context.Context, api *kube.Client) error { return api.Get(ctx, "/readyz", nil) }

func reach(ctx context.Context, from *cluster.Master, address string) error {
	conn, err := from.Kubelet.Node.Dial(ctx, address)
	if err == nil {
		_ = conn.Close()
	}
	return err
}

func (x *examiner) compareHashes(ctx context.Context) {
	serving := slices.DeleteFunc(slices.Clone(x.Main()), func(m *cluster.Master) bool { return !m.HasQuorum() })
	if len(serving) < 2 {
		return
	}
	var endpoints []etcd.Endpoint
	for _, m := range serving {
		endpoints = append(endpoints, m.Etcd)
	}
	hashes, err := etcd.Hashes(ctx, endpoints)
	if err != nil && ctx.Err() == nil { // A compaction may have come between the two requests.
		hashes, err = etcd.Hashes(ctx, endpoints)
	}
	if x.HashErr = err; err == nil {
		x.Hashes = map[string]uint32{}
		for i, m := range serving {
			x.Hashes[m.Name] = hashes[i]
		}
	}
}

// askUnreached tries a missing machine's etcd from a master. Its client port is not recorded, so that master's port is assumed.
func (x *examiner) askUnreached(ctx context.Context, absent cluster.Absent) (asked bool, err error) {
	i := slices.IndexFunc(x.Masters, func(m *cluster.Master) bool { return m.ClientURL != "" && !x.Probes[m.Name].NoForwarding })
	if i < 0 || len(absent.Member.PeerURLs) == 0 || x.IsAPIHost(absent.Member) {
		return false, nil
	}
	endpoint, host := x.Masters[i].Etcd, cluster.Host(absent.Member.PeerURLs[0])
	scheme, _, _ := strings.Cut(endpoint.URL, ":")
	if host == cluster.Host(endpoint.URL) {
		err = reach(ctx, x.Masters[i], cluster.HostPort(absent.Member.PeerURLs[0])) // Members that share a host differ in their ports.
	} else {
		endpoint.URL = scheme + "://" + net.JoinHostPort(host, cluster.Port(endpoint.URL))
		_, err = endpoint.Status(ctx)
	}
	return true, err
}

func (x *examiner) readLogSummaries(ctx context.Context, m *cluster.Master, p *checks.Probes) {
	for _, unit := range m.ControlPlaneUnits() {
		// One that is inactive was stopped on purpose, so its log has no error.
		if !unit.Parked && !unit.State.Runs() && unit.State.Active != "inactive" {
			tail, _ := units.LogTail(ctx, m.Kubelet.Node, unit.Name, 60)
			p.LogSummaries[unit.Name] = summarizeLog(tail)
		}
	}
	for _, pod := range slices.Concat(m.ControlPlane(), m.Others) {
		if m.RuntimeErr == nil && !pod.Parked && !cluster.Runs(m.Containers, pod.File) {
			tail, _ := m.Kubelet.LogTail(ctx, pod, 60) // The finding is reported even without the log.
			p.LogSummaries[pod.File] = summarizeLog(tail)
		}
	}
}
