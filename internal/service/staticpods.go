package service

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/script"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

//go:embed service.sh
var scripts script.File

// StaticPods is a Service whose components the kubelet runs. It disables one by parking its manifest, out of the kubelet's sight.
type StaticPods struct {
	// Node must be under the lock.
	Node *nodes.Node
	// Host has the pods to stop. Spared are components that the master runs, and that stay running.
	Host   runs.Host
	Spared []staticpods.Component
	// Manifest returns the manifest that a component is to start from.
	Manifest func(context.Context, staticpods.Component) (staticpods.Manifest, error)
	// Revision goes into each manifest that is started, which makes the kubelet start a new pod.
	Revision                  int64
	StopTimeout, StartTimeout time.Duration
	Warn                      func(format string, args ...any)
}

func (s StaticPods) kubelet() staticpods.Kubelet {
	kubelet := s.Host.Kubelet
	kubelet.Node = s.Node
	return kubelet
}

// Disable implements Service. A manifest that is missing is parked from the copy that stands in for it.
func (s StaticPods) Disable(ctx context.Context) error {
	k := s.kubelet()
	for _, pod := range s.Host.ControlPlane() {
		if s.Host.OnDisk(pod.Component) != nil {
			continue
		}
		args := []string{k.Node.Path(k.ManifestDir), k.Node.Path(k.ParkingDir), pod.File, strconv.Itoa(len(pod.Text()))}
		if _, err := k.Node.Run(ctx, nodes.Command{Script: scripts.Call("park_copy"), Args: args, Stdin: bytes.NewReader(pod.Text())}); err != nil {
			return fmt.Errorf("park %s: %w", pod.File, err)
		}
	}
	return k.Park(ctx, s.Host.ControlPlane()...)
}

// Stop implements Service. It restarts the kubelet last, since one that starts without an API does not stop pods.
// Without the restart, the kubelet would spend about 10 seconds trying to delete their mirror pods.
func (s StaticPods) Stop(ctx context.Context) error {
	if err := s.Disable(ctx); err != nil {
		return err
	}
	if err := s.kubelet().Stop(ctx, s.StopTimeout, s.Host.ControlPlane()...); err != nil {
		return err
	}
	if !s.Host.MayRestartKubelet() || s.Host.Spec.OnlyIfStuck {
		return nil
	}
	return s.kubelet().Restart(ctx)
}

// ProveStopped implements Service. It checks three things: no manifest, no container and no open port.
func (s StaticPods) ProveStopped(ctx context.Context) error {
	proofs := []func(context.Context) error{s.proveParked, s.proveEnded}
	return wait.All(proofs, func(_ int, prove func(context.Context) error) error { return prove(ctx) })
}

func (s StaticPods) proveParked(ctx context.Context) error {
	manifests, _, err := s.Host.Kubelet.Find(ctx)
	for _, pod := range manifests {
		if !pod.Parked && pod.Component != "" && !slices.Contains(s.Spared, pod.Component) {
			return fmt.Errorf("%s is back in %s", pod.File, s.Host.Kubelet.ManifestDir)
		}
	}
	return err
}

func (s StaticPods) proveEnded(ctx context.Context) error {
	if err := s.kubelet().Stop(ctx, s.StopTimeout, s.Host.ControlPlane()...); err != nil {
		return err
	}
	return wait.Until(ctx, "the ports to close", s.StopTimeout, func(ctx context.Context) error {
		return wait.All(s.Host.Ports(), func(_ int, address string) error {
			open, err := cluster.Listens(ctx, s.Host.Kubelet.Node, address)
			if open {
				return fmt.Errorf("something still listens on %s", address)
			}
			return err
		})
	})
}

// Start implements Service.
func (s StaticPods) Start(ctx context.Context, precondition string, components ...staticpods.Component) error {
	k := s.kubelet()
	if precondition != "" {
		k.Node = k.Node.Guarded(func() string { return precondition })
	}
	for _, component := range components {
		pod, err := s.Manifest(ctx, component)
		if err != nil {
			return err
		}
		revision := max(runs.AnnotatedRevision(pod)+1, s.Revision)
		if pod, err = pod.WithAnnotation(runs.RevisionAnnotation, strconv.FormatInt(revision, 10)); err != nil {
			return err
		}
		if err := k.Return(ctx, pod); err != nil {
			return err
		}
	}
	return nil
}

// Undo implements Service. A manifest that was parked before the run stays so.
func (s StaticPods) Undo(ctx context.Context, withEtcd bool) error {
	pods := slices.DeleteFunc(s.Host.ControlPlane(), func(pod staticpods.Manifest) bool {
		return slices.Contains(s.Host.Spec.Parked, pod.File) || pod.Component == staticpods.Etcd && !withEtcd
	})
	for _, pod := range pods {
		if err := s.kubelet().Return(ctx, pod); err != nil {
			return err
		}
	}
	for _, pod := range pods {
		if err := s.awaitUndone(ctx, pod.Component, withEtcd && s.Host.Spec.Served); err != nil {
			return err
		}
	}
	if len(pods) < len(s.Host.Pods) {
		return nil // A pod that stays parked still needs its image.
	}
	return s.unpinImages(ctx)
}

// awaitUndone waits for the ports that were open before. If a pod does not appear, a delayed kubelet restart happens here.
func (s StaticPods) awaitUndone(ctx context.Context, component staticpods.Component, served bool) error {
	switch component {
	case staticpods.Etcd:
		return s.awaitPort(ctx, component, cluster.HostPort(s.Host.ClientURL), served)
	case staticpods.APIServer:
		return s.awaitPort(ctx, component, cluster.HostPort(s.Host.APIURL), served)
	}
	if !s.Host.Spec.OnlyIfStuck {
		return nil
	}
	err := s.Await(ctx, component, nil)
	if err == nil || Interrupted(ctx, err) {
		return err
	}
	s.Warn("%s: %v", s.Host.Name, err) // It may have failed before the run too.
	return nil
}

func (s StaticPods) awaitPort(ctx context.Context, component staticpods.Component, address string, served bool) error {
	if !served || !slices.Contains(s.Host.Spec.Listening, address) {
		return nil
	}
	return s.Await(ctx, component, func(ctx context.Context) error {
		open, err := cluster.Listens(ctx, s.Host.Kubelet.Node, address)
		if err == nil && !open {
			return fmt.Errorf("nothing listens on %s", address)
		}
		return err
	})
}

// CheckUnchanged implements Service.
func (s StaticPods) CheckUnchanged(ctx context.Context) error {
	manifests, _, err := s.Host.Kubelet.Find(ctx)
	for _, now := range manifests {
		if now.Component != "" && !bytes.Equal(now.Text(), s.Host.OnDisk(now.Component)) {
			return fmt.Errorf("%s has changed since the plan was made", now.File)
		}
	}
	return err
}

// CheckRunning implements Service. Some other static pods exit by themselves when the API goes, as kube-vip does,
// so a new container of theirs is only a warning.
func (s StaticPods) CheckRunning(ctx context.Context) error {
	pods, before := s.Host.ControlPlane(), s.Host.Spec.Others
	for _, pod := range s.Host.Others {
		if len(before[pod.File]) > 0 {
			pods = append(pods, pod)
		}
	}
	var missing *staticpods.Manifest
	err := wait.Until(ctx, "the static pods", s.StartTimeout, func(ctx context.Context) error {
		containers, err := s.Host.Kubelet.Containers(ctx, pods...)
		if err != nil {
			return err
		}
		var restarted []string
		for _, pod := range pods {
			running := cluster.Running(containers, pod.File)
			if len(running) == 0 || pod.Component != "" && !cluster.Runs(containers, pod.File) {
				missing = &pod
				return fmt.Errorf("%s is not running", pod.Name)
			}
			if pod.Component == "" && !slices.Equal(running, before[pod.File]) {
				restarted = append(restarted, pod.Name)
			}
		}
		if len(restarted) > 0 {
			s.Warn("on %s, pods that the run did not stop have restarted: %s", s.Host.Name, strings.Join(restarted, ", "))
		}
		return nil
	})
	if err != nil && missing != nil && ctx.Err() == nil {
		return WithLogTail(ctx, s.Host.Kubelet, *missing, err)
	}
	if err != nil {
		return err
	}
	return s.unpinImages(ctx)
}
