package restore

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/kubeadm"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

func (p Replacement) moved(texts ...string) []string {
	texts = slices.Clone(texts)
	for i := range texts {
		if p.Move != nil {
			texts[i] = p.Move.In(texts[i])
		}
	}
	return texts
}

// planMove returns nil if the master keeps its address.
func (j *Job) planMove(ctx context.Context, m *cluster.Master, rest cluster.Group, entries []snapshot.Member) *kubeadm.Move {
	if m.LayoutErr != nil {
		return nil
	}
	move := kubeadm.Move{From: cluster.Host(m.PeerURLs[0]), To: j.options.Address}
	lost := m.LostAddress()
	switch {
	case m.OpenShift != nil && (lost != "" || move.To != "" && move.To != move.From):
		j.findings.Fault(checks.AddressChanged, m.Name, "give it its old address back; or drop its member with --remove-only, and replace the machine as the vendor's manual describes",
			"on OpenShift only the operators can make the certificates and manifests for a new address")
		return nil
	case lost != "" && move.To == "":
		move.From, move.To = lost, sourceAddress(ctx, m, rest[0])
	case lost != "":
		move.From = lost
	case move.To == "" || move.To == move.From:
		// Someone may have changed the manifests already, and no more.
		i := slices.IndexFunc(entries, func(entry snapshot.Member) bool { return !cluster.SharePeerURL(entry, m.Member()) })
		if i < 0 || m.OpenShift != nil {
			return nil
		}
		if move.From, move.To = cluster.Host(entries[i].PeerURLs[0]), move.From; !sameFamily(move) || move.From == move.To {
			return nil
		}
	}
	const hint = "say which address the other masters reach it at, with --address"
	switch {
	case !sameFamily(move) || m.Machine.Lacks(move.To):
		j.findings.Fault(checks.AddressChanged, m.Name, hint, "it must move from %s to an address of the same kind that it has, among: %s", move.From, strings.Join(m.Machine.Reachable(), ", "))
	case move.In(m.Name) != m.Name:
		j.findings.Fault(checks.AddressChanged, m.Name, "run kubeadm reset there, and join it again", "it is named after its old address")
	default:
		return &move
	}
	return nil
}

func sameFamily(move kubeadm.Move) bool {
	from, err := netip.ParseAddr(move.From)
	to, otherErr := netip.ParseAddr(move.To)
	return err == nil && otherErr == nil && from.Is4() == to.Is4()
}

// sourceAddress is the one that a master's connections to a peer come from. etcd checks the peer certificate against that.
func sourceAddress(ctx context.Context, m, peer *cluster.Master) string {
	for _, to := range append([]string{cluster.Host(peer.PeerURLs[0])}, peer.Machine.Reachable()...) {
		if _, err := netip.ParseAddr(to); err != nil {
			continue
		}
		out, _ := m.Kubelet.Node.Run(ctx, nodes.Command{Script: `ip route get "$1"`, Args: []string{to}, ReadOnly: true})
		words := strings.Fields(string(out))
		if i := slices.Index(words, "src"); i >= 0 && i+1 < len(words) {
			return words[i+1]
		}
	}
	return ""
}

func (r *run) needsReissue(c cluster.Certificate) bool {
	move := r.spec.Replace.Move
	return move != nil && c.Err == nil && (c.Host == move.From || c.Host == move.To) && c.Cert.VerifyHostname(move.To) != nil
}

// movedFiles returns, by path, what must change for the new address. The manifests change as they return.
func (r *run) movedFiles(ctx context.Context, m master) (map[string][]byte, error) {
	move, changed := r.spec.Replace.Move, map[string][]byte{}
	if move == nil {
		return nil, nil
	}
	files, err := m.Kubelet.Node.ReadFiles(ctx, 0, m.AddressFiles()...)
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
				return nil, fmt.Errorf("%s cannot be made for %s: %w", c.Path, move.To, err)
			}
		}
	}
	return changed, nil
}

// reissue signs in memory, with the authority's key from any master that has it.
func (r *run) reissue(ctx context.Context, m master, c cluster.Certificate) ([]byte, error) {
	key := strings.TrimSuffix(c.Authority, ".crt") + ".key"
	old, err := m.Kubelet.Node.ReadFiles(ctx, 0, c.Path)
	if err != nil || len(old) == 0 {
		return nil, fmt.Errorf("it cannot be read: %w", err)
	}
	err = fmt.Errorf("no master has %s", key)
	for _, holder := range r.facts.Masters {
		files, _ := holder.Kubelet.Node.ReadFiles(ctx, 0, c.Authority, key) // Another master may do.
		if len(files) != 2 {
			continue
		}
		var authority tls.Certificate
		var issued []byte
		if authority, err = tls.X509KeyPair(files[0].Data, files[1].Data); err != nil {
			continue
		}
		if issued, err = r.spec.Replace.Move.Reissue(old[0].Data, authority, time.Now()); err == nil {
			return issued, nil
		}
	}
	return nil, err
}

// The first copy is the original, so a repeat keeps it. The draft is a copy for the sake of its owner, mode and label.
const rewriteScript = `
file=$1 kept=$work/files$2 size=$3
mkdir -p "${kept%/*}"
if [ ! -e "$kept" ]; then cp -p "$file" "$kept.$$"; sync "$kept.$$"; mv "$kept.$$" "$kept"; sync "${kept%/*}"; fi
draft=${file%/*}/.${file##*/}.readdressing
rm -f "$draft"; cp -p "$file" "$draft"
cat >"$draft"
[ $(wc -c <"$draft") -eq "$size" ] || fail "$file arrived cut short"
sync "$draft"; mv -f "$draft" "$file"; sync "${file%/*}"`

func (r *run) readdress(ctx context.Context, m master) error {
	files, err := r.movedFiles(ctx, m)
	if err != nil {
		return err
	}
	node := r.lock.Node(m.Name)
	for _, path := range slices.Sorted(maps.Keys(files)) {
		args := folderArgs(node, m.spec, r.ID, node.Path(path), path, strconv.Itoa(len(files[path])))
		if _, err := node.Run(ctx, nodes.Command{Script: folders + rewriteScript, Args: args, Stdin: bytes.NewReader(files[path])}); err != nil {
			return fmt.Errorf("rewrite %s: %w", path, err)
		}
	}
	if !m.spec.RestartKubelet {
		r.warn("the kubelet of %s keeps the old address until it is restarted", m.Name)
		return nil
	}
	return r.kubelet(m).Restart(ctx)
}
