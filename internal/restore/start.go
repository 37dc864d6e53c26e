package restore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// revisionAnnotation forces a redeployment: the kubelet makes a new pod of a manifest that differs.
const revisionAnnotation = "etcd-restore/revision"

func (r *run) startEtcd(ctx context.Context, m master) error {
	if state, err := r.dataState(ctx, m); err != nil {
		return err
	} else if !state.swapped || !state.complete {
		return fmt.Errorf("the new data is not whole in %s, so etcd stays parked", m.spec.DataDir) // invariant 5
	}
	// Waiting for health would never end: the first member has no quorum.
	return r.start(ctx, m, m.Peer.ServesPeers, staticpods.Etcd)
}

func (r *run) startAPI(ctx context.Context, m master) error {
	api := r.api(m)
	return r.start(ctx, m, func(ctx context.Context) error { return api.Get(ctx, "/readyz", nil) }, staticpods.APIServer)
}

func (r *run) startControllers(ctx context.Context, m master) error {
	return r.start(ctx, m, nil, staticpods.ControllerManager, staticpods.Scheduler)
}

func (r *run) start(ctx context.Context, m master, ready func(context.Context) error, components ...staticpods.Component) error {
	for _, component := range components {
		pod := m.Pods[component]
		previous, _ := strconv.ParseInt(pod.Annotation(revisionAnnotation), 10, 64)
		pod, err := pod.WithAnnotation(revisionAnnotation, strconv.FormatInt(max(previous+1, r.spec.Revision), 10))
		if err != nil {
			return err
		}
		if err := r.kubelet(m).Return(ctx, pod); err != nil {
			return err
		}
	}
	for _, component := range components {
		if r.isDown(m) {
			break
		}
		if err := r.tolerate(ctx, m, r.await(ctx, m, m.Pods[component], ready)); err != nil {
			return err
		}
	}
	return nil
}

// await waits until a pod is ready, or with no ready function until it runs. A failure shows the end of its log.
func (r *run) await(ctx context.Context, m master, pod staticpods.Manifest, ready func(context.Context) error) error {
	w := watcher{kubelet: r.kubelet(m), master: m, pod: pod, looked: time.Now(), seenRunning: time.Now(), exits: map[string]bool{}}
	err := wait.Until(ctx, pod.Name+" to start", r.patience(), func(ctx context.Context) error {
		if ready == nil {
			return w.look(ctx)
		}
		notReady := ready(ctx)
		// Asking the runtime costs a busy node more than a probe does.
		if notReady != nil && time.Since(w.looked) > time.Second {
			if err := w.look(ctx); err != nil {
				return err
			}
		}
		return notReady
	})
	if err == nil || ctx.Err() != nil || engine.LostLock(err) || errors.Is(err, nodes.ErrConnectionLost) {
		return err
	}
	return withLogTail(ctx, m, pod, err)
}

func withLogTail(ctx context.Context, m master, pod staticpods.Manifest, err error) error {
	tail, _ := m.Kubelet.LogTail(ctx, pod, 10)
	if tail == "" {
		return fmt.Errorf("%w; it has no log, so see there: journalctl -u kubelet", err)
	}
	var lines strings.Builder
	for line := range strings.Lines(tail) {
		fmt.Fprintf(&lines, "\n  | %.400s", strings.TrimSpace(line))
	}
	return fmt.Errorf("%w; its log ends:%s", err, lines.String())
}

// watcher helps a pod that is slow to appear, and gives up on one that keeps exiting.
type watcher struct {
	kubelet             staticpods.Kubelet
	master              master
	pod                 staticpods.Manifest
	looked, seenRunning time.Time
	exits               map[string]bool
	restarted           bool
}

const (
	crashLimit = 3
	// A pod that comes back while the kubelet still tears the old one down may stay away until the kubelet restarts.
	stuckAfter = 25 * time.Second
)

// look returns nil if the pod has a running container.
func (w *watcher) look(ctx context.Context) error {
	defer func() { w.looked = time.Now() }()
	containers, err := w.kubelet.Containers(ctx, w.pod)
	running := false
	for _, c := range containers {
		running = running || c.Running
		if c.Exited && !slices.ContainsFunc(w.master.Containers, func(old staticpods.Container) bool { return old.ID == c.ID }) {
			w.exits[c.ID] = true
		}
	}
	switch {
	case err != nil:
	case len(w.exits) >= crashLimit:
		return wait.GiveUp(fmt.Errorf("%s has exited %d times", w.pod.Name, len(w.exits)))
	case running:
		w.seenRunning = time.Now()
		return nil
	case time.Since(w.seenRunning) > stuckAfter && w.master.spec.RestartKubelet && !w.restarted:
		w.restarted, err = true, w.kubelet.Restart(ctx)
	default:
		err = w.kubelet.Nudge(ctx, w.pod)
	}
	switch {
	case engine.LostLock(err) || errors.Is(err, nodes.ErrConnectionLost):
		return wait.GiveUp(err) // The engine knows what to do about these.
	case err != nil:
		return err
	}
	return errors.New("it has no running container")
}
