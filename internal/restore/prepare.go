package restore

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/kubeadm"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// prepareAndRestore needs no journal for its first half: that only adds files, and the same command takes it up again.
func (j *Job) prepareAndRestore(ctx context.Context, hosts []*freshHost, b *backup.Backup) error {
	again := func(err error, state string) error {
		failure := &outcome.Error{Code: outcome.Failed, Err: err, State: []string{state}}
		return failure.Hint("fix what the error names, and run the same command again: %s", j.options.SameCommand)
	}
	err := progress.Do(j.report, j.Preview.Steps[0].Title, 0, func(io.Writer) error {
		on := map[string]*nodes.Node{}
		for _, h := range hosts {
			on[h.Name] = h.node
		}
		lock, err := engine.Acquire(ctx, on)
		if err != nil {
			return err
		}
		defer lock.Release()
		return wait.All(hosts, func(_ int, h *freshHost) error {
			if err := lock.Persist(ctx, h.Name, func() error { return j.prepare(ctx, h, lock.Node(h.Name), b.File.Info().Members) }); err != nil {
				return fmt.Errorf("%s: %w", h.Name, err)
			}
			return nil
		})
	})
	if err != nil {
		return again(err, "the hosts may have some of their files, and none runs etcd")
	}
	o := j.options
	o.Access.Expected = nil
	for _, h := range hosts {
		o.Access.Connected = append(o.Access.Connected, h.node)
	}
	inner := newJob(kindRestore, o, j.report)
	inner.planned = j.planned
	if inner, err = inner.ready(inner.planRestoreOf(ctx, b)); err == nil {
		defer inner.Close()
		err = cmp.Or(inner.unasked(), sameScope(j.Preview, inner.Preview))
	}
	if err != nil {
		return again(err, "the hosts have their files, and the restore has not begun")
	}
	j.result, err = inner.Run(ctx)
	return err
}

// sameScope makes sure that the restore touches no master and no folder that the operator has not agreed to.
func sameScope(agreed, now Preview) error {
	if now.Run != agreed.Run {
		return errOvertaken
	}
	for _, m := range now.Masters {
		if !slices.ContainsFunc(agreed.Masters, func(a MasterPlan) bool { return a.Name == m.Name && a.KeptIn == m.KeptIn }) {
			return fmt.Errorf("the restore would do more on %s than the plan showed", m.Name)
		}
	}
	return nil
}

// A file that exists stays as it is, unless it is to be replaced. The kubelet renews its certificate only if that is a link.
const putScript = `
file=$1 mode=$2 owner=$3 size=$4 how=$5
if [ -e "$file" ] && [ "$how" != replace ]; then cat >/dev/null; exit; fi
(umask 022; mkdir -p "${file%/*}")
draft=${file%/*}/.${file##*/}.$$
trap 'command rm -f "$draft"' EXIT
cat >"$draft"
[ $(wc -c <"$draft") -eq "$size" ] || { echo "$file arrived cut short" >&2; exit 1; }
chown "$owner" "$draft"; chmod "$mode" "$draft"; sync "$draft"
if [ "$how" = link ]; then mv -f "$draft" "${file%-*}-restored.pem"; name=${file##*/}; ln -sf "${name%-*}-restored.pem" "$file"
else mv -f "$draft" "$file"
fi
sync "${file%/*}"`

func put(ctx context.Context, node *nodes.Node, file nodes.File, how string) error {
	if matches, _ := path.Match(path.Dir(kubeadm.KubeletCert)+"/kubelet-*-current.pem", file.Path); matches {
		how = "link"
	}
	args := []string{node.Path(file.Path), fmt.Sprintf("%o", file.Mode.Perm()), fmt.Sprintf("%d:%d", file.UID, file.GID), strconv.Itoa(len(file.Data)), how}
	if _, err := node.Run(ctx, nodes.Command{Script: putScript, Args: args, Stdin: bytes.NewReader(file.Data)}); err != nil {
		return fmt.Errorf("write %s: %w", file.Path, err)
	}
	return nil
}

const markScript = `mkdir -p "$2"; : >"$1"; sync "${1%/*}"; umask 022; mkdir -p "$3"`

func (j *Job) prepare(ctx context.Context, h *freshHost, node *nodes.Node, members []snapshot.Member) error {
	k := staticpods.Kubelet{Node: node, ManifestDir: h.manifestDir, ParkingDir: cluster.ParkingDir}
	if _, err := node.Run(ctx, nodes.Command{Script: markScript, Args: []string{node.Path(preparingMark), node.Path(k.ParkingDir), node.Path(k.ManifestDir)}}); err != nil {
		return err
	}
	for i, file := range h.files {
		if i == len(h.files)-1 && h.kubeadmConfig != nil {
			if err := h.runKubeadm(ctx, k, members); err != nil {
				return err
			}
		}
		if err := put(ctx, node, file, "keep"); err != nil {
			return err
		}
	}
	// Its service keeps failing until it has a configuration, and may be between two attempts.
	err := wait.Until(ctx, "the kubelet", j.options.KubeletTimeout, func(ctx context.Context) error {
		if err := k.Active(ctx); err != nil {
			return errors.Join(k.Restart(ctx), err)
		}
		return nil
	})
	if err == nil {
		_, err = node.Run(ctx, nodes.Command{Script: `rm -f "$1"; sync "${1%/*}"`, Args: []string{node.Path(preparingMark)}})
	}
	return err
}

// Once the kubelet has its configuration, kubeadm has run. Running it again would hand the kubelet an etcd with no data.
const kubeadmScript = `
config=$1
if [ -e "$2" ]; then cat >/dev/null; exit; fi
cat >"$config"
for phase in 'certs all' 'kubeconfig admin' 'kubeconfig kubelet' 'kubeconfig controller-manager' 'kubeconfig scheduler' 'etcd local' 'control-plane all'; do
  (umask 022; kubeadm init phase $phase --config "$config" >&2)
done
sync`

func (h *freshHost) runKubeadm(ctx context.Context, k staticpods.Kubelet, members []snapshot.Member) error {
	args := []string{k.Node.Path(engine.StateDir + "/kubeadm.yaml"), k.Node.Path(kubeadm.KubeletConfig)}
	if _, err := k.Node.Run(ctx, nodes.Command{Script: kubeadmScript, Args: args, Stdin: bytes.NewReader(h.kubeadmConfig)}); err != nil {
		return fmt.Errorf("kubeadm: %w", err)
	}
	pods, _, err := k.Find(ctx)
	pods = slices.DeleteFunc(pods, func(pod staticpods.Manifest) bool { return pod.Component == "" })
	if err != nil {
		return err
	}
	if err := k.Park(ctx, pods...); err != nil {
		return err
	}
	// kubeadm has written a first master's manifest, which would found a cluster if its data were ever lost.
	i := slices.IndexFunc(pods, func(pod staticpods.Manifest) bool { return pod.Component == staticpods.Etcd })
	if i < 0 {
		return errors.New("kubeadm has made no etcd manifest")
	}
	joining, err := kubeadm.Joining(pods[i], slices.DeleteFunc(slices.Clone(members), func(m snapshot.Member) bool { return m.Name == "" }))
	if err != nil {
		return err
	}
	return put(ctx, k.Node, nodes.File{Path: path.Join(k.ParkingDir, joining.File), Mode: 0o600, Data: joining.Text()}, "replace")
}
