package service

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/script"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

//go:embed service.sh
var scripts script.File

// staticPods is a Service whose components the kubelet runs. It parks one by moving its manifest out of the kubelet's sight.
type staticPods struct{ Options }

func (s staticPods) kubelet() staticpods.Kubelet {
	kubelet := s.Host.Kubelet
	kubelet.Node = s.Node
	return kubelet
}

// Kill implements Service. A manifest that is missing is parked from the copy that stands in for it.
func (s staticPods) Kill(ctx context.Context) error {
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
	if err := k.Park(ctx, s.Host.ControlPlane()...); err != nil {
		return err
	}
	return k.Stop(ctx, s.StopTimeout, s.Host.ControlPlane()...)
}

// Stop implements Service. It restarts the kubelet last, since one that starts without an API does not stop pods.
// Without the restart, the kubelet would spend about 10 seconds trying to delete their mirror pods.
func (s staticPods) Stop(ctx context.Context) error {
	if err := s.refuseAPI(ctx); err != nil {
		return err
	}
	if err := s.Kill(ctx); err != nil {
		return err
	}
	if !s.restartsAtStop() {
		return nil
	}
	return s.kubelet().Restart(ctx)
}

func (s staticPods) restartsAtStop() bool {
	return s.Host.MayRestartKubelet() && !s.Host.Spec.OnlyIfStuck
}

// ProveStopped implements Service. It checks that there is no manifest, and no container.
func (s staticPods) ProveStopped(ctx context.Context) error {
	proofs := []func(context.Context) error{s.proveParked, s.proveEnded}
	return wait.All(proofs, func(_ int, prove func(context.Context) error) error { return prove(ctx) })
}

// isOurs is false for a manifest that has a component's name, and that the run leaves alone.
func (s staticPods) isOurs(pod staticpods.Manifest) bool {
	return pod.Component != "" && !slices.Contains(s.Spared, pod.Component) && !slices.ContainsFunc(s.Host.Others, pod.SamePod)
}

func (s staticPods) proveParked(ctx context.Context) error {
	manifests, _, err := s.Host.Kubelet.Find(ctx)
	for _, pod := range manifests {
		if !pod.Parked && s.isOurs(pod) {
			return fmt.Errorf("%s is back in %s", pod.File, s.Host.Kubelet.ManifestDir)
		}
	}
	return err
}

// restartDelay is a little more than a kubelet waits before it starts a container again.
const restartDelay = 12 * time.Second

// proveEnded forgives one container that was started just as its manifest went. If another follows, the kubelet
// still has the pod from somewhere.
func (s staticPods) proveEnded(ctx context.Context) error {
	alive := func() (staticpods.Container, error) {
		containers, err := s.Host.Kubelet.Containers(ctx, s.Host.ControlPlane()...)
		return cmp.Or(slices.DeleteFunc(containers, func(c staticpods.Container) bool { return c.Exited })...), err
	}
	if c, err := alive(); err == nil && c.ID == "" {
		return nil
	}
	if err := s.kubelet().Stop(ctx, s.StopTimeout, s.Host.ControlPlane()...); err != nil {
		return err
	}
	for end := time.Now().Add(min(restartDelay, s.StopTimeout)); time.Now().Before(end); time.Sleep(500 * time.Millisecond) {
		if c, err := alive(); err != nil {
			return err
		} else if c.ID != "" {
			return fmt.Errorf("%w: the kubelet keeps starting the pod of %s, though that is not in %s; see which settings it runs with: %w",
				ErrCameBack, c.File, s.Host.Kubelet.ManifestDir, outcome.Command("systemctl status kubelet"))
		}
	}
	return nil
}

// RequireParked implements Service.
func (s staticPods) RequireParked(components ...staticpods.Component) string {
	args := []string{s.Node.Path(s.Host.Kubelet.ManifestDir)}
	for _, component := range components {
		if pod, isPod := s.Host.Pods[component]; isPod {
			args = append(args, pod.File)
		}
	}
	return precondition("require_parked_pods", args...)
}

// Start implements Service.
func (s staticPods) Start(ctx context.Context, precondition string, components ...staticpods.Component) error {
	k := s.kubelet()
	k.Node = s.guarded(precondition)
	for _, component := range components {
		pod, err := s.Manifest(ctx, component)
		if err != nil {
			return err
		}
		revision := max(runs.AnnotatedRevision(pod)+1, s.Revision)
		if pod, err = pod.WithAnnotation(runs.RevisionAnnotation, strconv.FormatInt(revision, 10)); err != nil {
			return err
		}
		moved, err := k.Unpark(ctx, pod)
		if err != nil {
			return err
		}
		// A manifest that was back already may have a running pod, which another offer would end (invariant 7).
		if moved && !s.restartsAtStop() {
			if err := offerAgain(ctx, k, pod); err != nil {
				return err
			}
		}
	}
	return nil
}

// Undo implements Service. A manifest that was parked before the run stays so.
func (s staticPods) Undo(ctx context.Context, withEtcd bool) error {
	pods := slices.DeleteFunc(s.Host.ControlPlane(), func(pod staticpods.Manifest) bool {
		return slices.Contains(s.Host.Spec.Parked, pod.File) || pod.Component == staticpods.Etcd && !withEtcd
	})
	if err := s.Reconnect(ctx); err != nil {
		return err
	}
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
func (s staticPods) awaitUndone(ctx context.Context, component staticpods.Component, served bool) error {
	if component == staticpods.Etcd || component == staticpods.APIServer {
		return s.awaitPort(ctx, s, component, served)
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

// CheckUnchanged implements Service.
func (s staticPods) CheckUnchanged(ctx context.Context) error {
	manifests, _, err := s.Host.Kubelet.Find(ctx)
	for _, now := range manifests {
		if s.isOurs(now) && !bytes.Equal(now.Text(), s.Host.OnDisk(now.Component)) {
			return fmt.Errorf("%s has changed since the plan was made", now.File)
		}
	}
	etcd, files := s.Host.Pods[staticpods.Etcd], cluster.Files{}
	if err != nil || etcd.ConfigFile() == "" {
		return err
	}
	if err := files.Read(ctx, s.Host.Master, etcd.ConfigFile()); err != nil {
		return err
	}
	if !maps.Equal(etcd.Flags(), etcd.WithConfig(files[etcd.ConfigFile()]).Flags()) {
		return fmt.Errorf("%s has changed since the plan was made", etcd.ConfigFile())
	}
	return nil
}

// CheckRunning implements Service. Some other static pods exit by themselves when the API goes, as kube-vip does,
// so a new container of theirs is only a warning.
func (s staticPods) CheckRunning(ctx context.Context) error {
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
