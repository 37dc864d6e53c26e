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

// offerAgain shortens the wait for a manifest that came while the kubelet was still ending the old pod of that name. The kubelet
// tries such a pod again only after 10 to 15 seconds, but it tries a changed manifest at once. Nothing on the node shows
// when the old pod is over, so this raises the annotation until the kubelet has begun the new one.
func offerAgain(ctx context.Context, k staticpods.Kubelet, pod staticpods.Manifest) error {
	file := k.Node.Path(path.Join(k.ManifestDir, pod.File))
	for _, ticks := range offerWaits {
		out, err := k.Node.Run(ctx, nodes.Command{Script: scripts.Call("await_taken_up"), Args: []string{k.Node.Path(cluster.PodsDir), file, strconv.Itoa(ticks)}})
		if err != nil || len(out) == 0 {
			return err
		}
		if pod, err = pod.WithAnnotation(runs.RevisionAnnotation, strconv.FormatInt(runs.AnnotatedRevision(pod)+1, 10)); err != nil {
			return err
		}
		if _, err := k.Node.Run(ctx, nodes.Command{Script: scripts.Call("replace_manifest"), Args: []string{file, strconv.Itoa(len(pod.Text()))}, Stdin: bytes.NewReader(pod.Text())}); err != nil {
			return fmt.Errorf("write %s again: %w", pod.File, err)
		}
	}
	return nil
}
