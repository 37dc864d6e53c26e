package repair

import (
	"context"
	"crypto/tls"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/readdress"
	"github.com/etcd-restore/etcd-restore/internal/steps"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// planMove returns nil if the master keeps its address.
func planMove(ctx context.Context, j *job.Job, address string, m *cluster.Master, rest cluster.Group, entries []snapshot.Member) *readdress.Move {
	if m.LayoutErr != nil {
		return nil
	}
	move := readdress.Move{From: cluster.Host(m.PeerURLs[0]), To: address}
	lost := m.LostAddress()
	switch {
	case m.Advice.FixedAddress != "" && (lost != "" || move.To != "" && move.To != move.From):
		j.Findings.Fault(checks.AddressChanged, m.Name, outcome.Hintf("give the master its old address back; or remove its member with --remove-only, and %s", m.Advice.ReplaceMachine), "%s", m.Advice.FixedAddress)
		return nil
	case lost != "" && move.To == "":
		move.From, move.To = lost, sourceAddress(ctx, m, rest[0])
	case lost != "":
		move.From = lost
	case move.To == "" || move.To == move.From:
		// Someone may already have changed the address in the manifests, but nowhere else.
		i := slices.IndexFunc(entries, func(entry snapshot.Member) bool { return !cluster.SharePeerURL(entry, m.Member()) })
		if i < 0 || m.Advice.FixedAddress != "" {
			return nil
		}
		if move.From, move.To = cluster.Host(entries[i].PeerURLs[0]), move.From; !sameFamily(move) || move.From == move.To {
			return nil
		}
	}
	hint := outcome.Hintf("use --address to give the address at which the other masters reach this one")
	switch {
	case !sameFamily(move) || m.Machine.Lacks(move.To):
		j.Findings.Fault(checks.AddressChanged, m.Name, hint, "this master must move from %s to one of its own addresses of the same IP family; it has: %s", move.From, strings.Join(m.Machine.Reachable(), ", "))
	case move.In(m.Name) != m.Name:
		j.Findings.Fault(checks.AddressChanged, m.Name, outcome.Hintf("run kubeadm reset on that master, and join it again"), "this master is named after its old address")
	default:
		return &move
	}
	return nil
}

func sameFamily(move readdress.Move) bool {
	from, err := netip.ParseAddr(move.From)
	to, otherErr := netip.ParseAddr(move.To)
	return err == nil && otherErr == nil && from.Is4() == to.Is4()
}

// sourceAddress is the source IP address of a master's connections to a peer. etcd checks the peer certificate against it.
func sourceAddress(ctx context.Context, m, peer *cluster.Master) string {
	for _, to := range append([]string{cluster.Host(peer.PeerURLs[0])}, peer.Machine.Reachable()...) {
		if _, err := netip.ParseAddr(to); err != nil {
			continue
		}
		if source := cluster.SourceAddress(ctx, m.Kubelet.Node, to); source != "" {
			return source
		}
	}
	return ""
}

// mover gives a master its new address. move is nil if it keeps the old one.
type mover struct {
	move *readdress.Move
	// masters may have the keys of the CAs.
	masters []*cluster.Master
	warn    func(format string, args ...any)
}

func (r mover) needsReissue(c cluster.Certificate) bool {
	move := r.move
	return move != nil && c.Err == nil && (c.Host == move.From || c.Host == move.To) && c.Cert.VerifyHostname(move.To) != nil
}

// changedFiles returns, by path, the files that must change for the new address. The manifests are changed later, when
// they are put back.
func (r mover) changedFiles(ctx context.Context, m *cluster.Master) (map[string][]byte, error) {
	move, changed := r.move, map[string][]byte{}
	if move == nil {
		return nil, nil
	}
	files, err := m.Kubelet.Node.ReadFiles(ctx, 0, m.AddressFiles...)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		if text := move.In(string(file.Data)); text != string(file.Data) {
			changed[file.Path] = []byte(text)
		}
	}
	for _, c := range m.Certificates {
		if r.needsReissue(c) {
			if changed[c.Path], err = r.reissue(ctx, m, c); err != nil {
				return nil, fmt.Errorf("%s cannot be reissued for %s: %w", c.Path, move.To, err)
			}
		}
	}
	return changed, nil
}

// reissue signs in memory, with the CA's key from any master that has it.
func (r mover) reissue(ctx context.Context, m *cluster.Master, c cluster.Certificate) ([]byte, error) {
	key := strings.TrimSuffix(c.CAFile, ".crt") + ".key"
	old, err := m.Kubelet.Node.ReadFiles(ctx, 0, c.Path)
	if err != nil || len(old) == 0 {
		return nil, fmt.Errorf("the certificate cannot be read: %w", err)
	}
	err = fmt.Errorf("no master has %s", key)
	for _, holder := range r.masters {
		files, _ := holder.Kubelet.Node.ReadFiles(ctx, 0, c.CAFile, key) // On failure, try the next master.
		if len(files) != 2 {
			continue
		}
		var ca tls.Certificate
		var issued []byte
		if ca, err = tls.X509KeyPair(files[0].Data, files[1].Data); err != nil {
			continue
		}
		if issued, err = r.move.Reissue(old[0].Data, ca, time.Now()); err == nil {
			return issued, nil
		}
	}
	return nil, err
}

func (r mover) readdress(ctx context.Context, m steps.Master) error {
	files, err := r.changedFiles(ctx, m.Master)
	if err != nil {
		return err
	}
	for _, path := range slices.Sorted(maps.Keys(files)) {
		if err := m.Data.Rewrite(ctx, path, files[path]); err != nil {
			return err
		}
	}
	if !m.Spec.RestartKubelet {
		r.warn("the kubelet of %s keeps the old address until it is restarted", m.Name)
		return nil
	}
	return staticpods.Kubelet{Node: m.Data.Node}.Restart(ctx)
}
