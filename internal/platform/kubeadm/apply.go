package kubeadm

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/script"
	"github.com/etcd-restore/etcd-restore/internal/service"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

//go:embed kubeadm.sh
var scripts script.File

// Apply implements platform.HostPlan.
func (p *hostPlan) Apply(ctx context.Context, node *nodes.Node, kubeletTimeout time.Duration) error {
	k := staticpods.Kubelet{Node: node, ManifestDir: p.manifestDir, ParkingDir: cluster.ParkingDir}
	args := []string{node.Path(preparingMark), node.Path(k.ParkingDir), node.Path(k.ManifestDir)}
	if _, err := node.Run(ctx, nodes.Command{Script: scripts.Call("begin_preparing"), Args: args}); err != nil {
		return err
	}
	for i, file := range p.files {
		if i == len(p.files)-1 && p.config != nil {
			if err := p.runKubeadm(ctx, k); err != nil {
				return err
			}
		}
		function := "add_file"
		if isLink, _ := path.Match(path.Dir(kubeletCertificate)+"/kubelet-*-current.pem", file.Path); isLink {
			function = "add_linked_file"
		}
		if err := write(ctx, node, function, file); err != nil {
			return err
		}
	}
	// The kubelet's service keeps failing until it has a configuration, and may be between two attempts.
	err := wait.Until(ctx, "the kubelet", kubeletTimeout, func(ctx context.Context) error {
		if err := k.Active(ctx); err != nil {
			return errors.Join(k.Restart(ctx), err)
		}
		return nil
	})
	if err == nil {
		_, err = node.Run(ctx, nodes.Command{Script: scripts.Call("finish_preparing"), Args: args[:1]})
	}
	return err
}

func write(ctx context.Context, node *nodes.Node, function string, file nodes.File) error {
	args := []string{node.Path(file.Path), strconv.Itoa(len(file.Data)), fmt.Sprintf("%d:%d", file.UID, file.GID), fmt.Sprintf("%o", file.Mode.Perm())}
	if _, err := node.Run(ctx, nodes.Command{Script: scripts.Call(function), Args: args, Stdin: bytes.NewReader(file.Data)}); err != nil {
		return fmt.Errorf("write %s: %w", file.Path, err)
	}
	return nil
}

func (p *hostPlan) runKubeadm(ctx context.Context, k staticpods.Kubelet) error {
	args := []string{k.Node.Path(engine.StateDir + "/kubeadm.yaml"), k.Node.Path(cluster.KubeletConfig)}
	if _, err := k.Node.Run(ctx, nodes.Command{Script: scripts.Call("run_kubeadm"), Args: args, Stdin: bytes.NewReader(p.config)}); err != nil {
		return fmt.Errorf("kubeadm: %w", err)
	}
	pods, _, err := k.Find(ctx)
	if err != nil {
		return err
	}
	pods = slices.DeleteFunc(pods, func(pod staticpods.Manifest) bool { return pod.Component == "" })
	if err := k.Park(ctx, pods...); err != nil {
		return err
	}
	// kubeadm has written a first master's manifest, which would bootstrap a new cluster if its data were ever lost.
	i := slices.IndexFunc(pods, func(pod staticpods.Manifest) bool { return pod.Component == staticpods.Etcd })
	if i < 0 {
		return errors.New("kubeadm did not write an etcd manifest")
	}
	joining, err := service.Joining(pods[i], slices.DeleteFunc(slices.Clone(p.members), func(m snapshot.Member) bool { return m.Name == "" }))
	if err != nil {
		return err
	}
	return write(ctx, k.Node, "replace_file", nodes.File{Path: path.Join(k.ParkingDir, joining.File), Mode: 0o600, Data: joining.Text()})
}
