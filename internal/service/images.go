package service

import (
	"context"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// Protect implements Service. It keeps the kubelet from deleting the pods' images when disk space runs low, since a parked pod's image is unused.
func (s staticPods) Protect(ctx context.Context) error {
	var images []string
	for _, pod := range s.Host.ControlPlane() {
		images = append(images, pod.Image())
		if putBack, err := staticpods.Parse(pod.File, []byte(s.Host.Spec.Manifests[pod.Component])); err == nil {
			images = append(images, putBack.Image())
		}
	}
	// The plan may have promised the pins, so a lost connection is for the caller to retry.
	err := s.onImages(ctx, "pin_images", images)
	if err == nil || Interrupted(ctx, err) {
		return err
	}
	s.Warn("on %s, the control plane's images could not be pinned, so keep enough disk space free until it runs again: %v", s.Host.Name, err)
	return nil
}

// unpinImages lets the kubelet delete those images once an upgrade has replaced them.
func (s staticPods) unpinImages(ctx context.Context) error {
	err := s.onImages(ctx, "unpin_images", nil)
	if err == nil || ctx.Err() != nil || engine.LostLock(err) {
		return err
	}
	s.Warn("on %s, the control plane's images stay pinned, so the kubelet will not delete them after an upgrade: %v", s.Host.Name, err)
	return nil
}

func (s staticPods) onImages(ctx context.Context, function string, images []string) error {
	// The survey reads no disk of a host without etcd.
	if s.Host.Spec.HasEtcd() && !s.Host.Disk.Images.CanPin {
		return nil
	}
	args := append([]string{s.Host.Kubelet.RuntimeEndpoint}, images...)
	_, err := s.Node.Run(ctx, nodes.Command{Script: scripts.Call(function), Args: args, Patience: 30 * time.Second})
	return err
}
