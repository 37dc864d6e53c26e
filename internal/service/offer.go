package service

import (
	"bytes"
	"context"
	"fmt"
	"path"
	"strconv"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// offerWaits are in twentieths of a second. They grow, so that a slow kubelet gets to start one of the pods.
var offerWaits = []int{8, 8, 10, 12, 20, 30, 40}

// offerAnnotation changes with each offer. The revision's annotation must not, since it records where etcd started (invariant 6).
const offerAnnotation = "etcd-restore/offer"

const podLogsDir = "/var/log/pods"

// offerAgain shortens the wait for a manifest that came while the kubelet was still ending the old pod of that name. The kubelet
// tries such a pod again only after 10 to 15 seconds, but it tries a changed manifest at once. Nothing on the node shows
// when the old pod is over, so this changes an annotation until the kubelet has begun the new one.
func offerAgain(ctx context.Context, k staticpods.Kubelet, pod staticpods.Manifest) error {
	file := k.Node.Path(path.Join(k.ManifestDir, pod.File))
	for i, ticks := range offerWaits {
		args := []string{k.Node.Path(cluster.PodsDir), k.Node.Path(podLogsDir), file, strconv.Itoa(ticks)}
		out, err := k.Node.Run(ctx, nodes.Command{Script: scripts.Call("await_taken_up"), Args: args})
		if err != nil || len(out) == 0 {
			return err
		}
		if pod, err = pod.WithAnnotation(offerAnnotation, fmt.Sprintf("%d-%d", runs.AnnotatedRevision(pod), i+2)); err != nil {
			return err
		}
		if _, err := k.Node.Run(ctx, nodes.Command{Script: scripts.Call("replace_manifest"), Args: []string{file, strconv.Itoa(len(pod.Text()))}, Stdin: bytes.NewReader(pod.Text())}); err != nil {
			return fmt.Errorf("write %s again: %w", pod.File, err)
		}
	}
	return nil
}
