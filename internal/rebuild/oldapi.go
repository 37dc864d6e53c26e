package rebuild

import (
	"context"
	"crypto/tls"
	"net"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/setup"
	"github.com/etcd-restore/etcd-restore/internal/wait"
)

// askOldAPI tries the API's old and new addresses from a new host, and from this machine, which may reach a network that the new hosts do not.
// Anything could have such an address by now, so only a certificate from the cluster's own CA counts.
func askOldAPI(ctx context.Context, facts *cluster.Facts, spec runs.Spec) (findings checks.Findings) {
	i := slices.IndexFunc(facts.Masters, func(m *cluster.Master) bool { return m.APIURL != "" })
	if i < 0 || facts.Admin() == nil {
		return nil
	}
	from := facts.Masters[i]
	addresses := []string{cluster.HostPort(from.APIAddress)}
	if spec.APIMove != nil {
		addresses = []string{spec.APIMove.From, spec.APIMove.To}
	}
	for _, p := range spec.Setup.Places {
		if p.Old.Node != "" {
			addresses = append(addresses, net.JoinHostPort(p.Old.ServesAt(), cluster.Port(from.APIURL)))
		}
	}
	ctx, cancel := context.WithTimeout(ctx, 4*time.Second)
	defer cancel()
	dialers := []func(context.Context, string) (net.Conn, error){
		from.Kubelet.Node.Dial,
		func(ctx context.Context, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		},
	}
	errs := wait.Each(addresses, func(_ int, address string) error {
		return wait.Any(ctx, dialers, func(ctx context.Context, dial func(context.Context, string) (net.Conn, error)) error {
			conn, err := dial(ctx, address)
			if err != nil {
				return err
			}
			defer func() { _ = conn.Close() }()
			return tls.Client(conn, &tls.Config{RootCAs: facts.Admin().TLS.RootCAs, ServerName: "kubernetes", MinVersion: tls.VersionTLS12}).HandshakeContext(ctx)
		})
	})
	if i := slices.Index(errs, nil); i >= 0 {
		findings.Fault(checks.ExcludedStopped, "", setup.PowerOffHint(spec), "an API server of the backup's cluster still answers at %s", addresses[i])
	}
	return findings
}
