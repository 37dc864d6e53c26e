package service

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// StuckAfter is how long a pod may take to appear. If a manifest is put back while the kubelet still tears the old pod
// down, the new pod may not start until the kubelet restarts.
const StuckAfter = 25 * time.Second

const crashLimit = 3

// ErrKeepsExiting means that a component has started, and has exited again and again.
var ErrKeepsExiting = errors.New("has exited")

// hostInterval is how often a slow start is checked for a fault of the host.
const hostInterval = 10 * time.Second

// ErrReadOnly means that a component could not start because the disk became read-only. Its log then ends before the
// fault, and would mislead.
var ErrReadOnly = errors.New("the filesystem has become read-only")

// ErrNoKubelet means that the kubelet keeps exiting, or has been stopped.
var ErrNoKubelet = errors.New("the kubelet is not running")

// Await implements Service.
func (s staticPods) Await(ctx context.Context, component staticpods.Component, probe func(context.Context) error) error {
	pod := s.Host.Pods[component]
	w := watcher{kubelet: s.kubelet(), host: s.Host, pod: pod, looked: time.Now(), seenRunning: time.Now(), hostChecked: time.Now(), exits: map[string]bool{}}
	err := wait.Until(ctx, pod.Name+" to start", s.StartTimeout, func(ctx context.Context) error {
		if probe == nil {
			err := w.look(ctx)
			if err != nil {
				time.Sleep(300 * time.Millisecond) // Asking without a pause would slow the start that it waits for.
			}
			return err
		}
		notReady := probe(ctx)
		// Asking the runtime costs a busy node more than a probe does.
		if notReady != nil && time.Since(w.looked) > time.Second {
			if err := w.look(ctx); err != nil {
				return err
			}
		}
		return notReady
	})
	if err == nil || Interrupted(ctx, err) || errors.Is(err, ErrReadOnly) || errors.Is(err, ErrNoKubelet) {
		return err
	}
	return WithLogTail(ctx, s.Host.Kubelet, pod, err)
}

// WithLogTail adds the end of a pod's log to an error.
func WithLogTail(ctx context.Context, kubelet staticpods.Kubelet, pod staticpods.Manifest, err error) error {
	tail, _ := kubelet.LogTail(ctx, pod, logLines)
	if tail == "" {
		return fmt.Errorf("%w; the pod has no log, so read the kubelet's log on that master: %w", err, outcome.Command("sudo journalctl -u kubelet"))
	}
	return withLog(err, "pod", excerpt(tail, 10))
}

// watcher helps a pod that is slow to appear, and gives up on one that keeps exiting.
type watcher struct {
	kubelet             staticpods.Kubelet
	host                runs.Host
	pod                 staticpods.Manifest
	looked, seenRunning time.Time
	hostChecked         time.Time
	exits               map[string]bool
	restarted           bool
	kubeletDown         bool
}

// stuckAfter allows for a kubelet that the stop has just restarted. With volumes, that one first asks the API about each,
// at 10 seconds an attempt, and another restart would make it begin again.
func (w *watcher) stuckAfter() time.Duration {
	if w.host.HasVolumes && !w.host.Spec.OnlyIfStuck {
		return 2 * time.Minute
	}
	return StuckAfter
}

// checkHost looks for the faults that waiting cannot fix.
func (w *watcher) checkHost(ctx context.Context) error {
	if time.Since(w.hostChecked) < hostInterval {
		return nil
	}
	w.hostChecked = time.Now()
	if folders := w.host.ReadOnlyNow(ctx); len(folders) > 0 {
		return fmt.Errorf("%s cannot start: %w at %s; dmesg on that master says why", w.pod.Name, ErrReadOnly, strings.Join(folders, ", "))
	}
	// A kubelet that is only being restarted is active again at the next check.
	wasDown := w.kubeletDown
	w.kubeletDown = errors.As(w.kubelet.Active(ctx), new(*nodes.ExitError))
	if !wasDown || !w.kubeletDown {
		return nil
	}
	if w.host.MayRestartKubelet() && !w.restarted {
		w.restarted = true
		w.kubeletDown = false
		return w.kubelet.Restart(ctx)
	}
	return fmt.Errorf("%s cannot start: %w; its log on that master says why: %w", w.pod.Name, ErrNoKubelet, outcome.Command("sudo journalctl -u kubelet"))
}

// look returns nil if the pod has a running container.
func (w *watcher) look(ctx context.Context) error {
	defer func() { w.looked = time.Now() }()
	if err := w.checkHost(ctx); err != nil {
		return wait.GiveUp(err)
	}
	containers, err := w.kubelet.Containers(ctx, w.pod)
	running, started := false, false
	for _, c := range containers {
		// Init containers always exit, and sidecars exit while the API is down.
		running = running || c.Running && !c.Auxiliary
		started = started || c.Running
		isOld := slices.ContainsFunc(w.host.Containers, func(old staticpods.Container) bool { return old.ID == c.ID })
		if c.Exited && !c.Auxiliary && !isOld {
			w.exits[c.ID] = true
		}
	}
	limit := crashLimit
	if w.pod.Component == staticpods.Etcd {
		limit += w.host.EtcdExits
	}
	switch {
	case err != nil:
	case len(w.exits) >= limit:
		return wait.GiveUp(fmt.Errorf("%s %w %d times", w.pod.Name, ErrKeepsExiting, len(w.exits)))
	case running:
		w.seenRunning = time.Now()
		return nil
	case started:
		w.seenRunning = time.Now()
	case time.Since(w.seenRunning) > w.stuckAfter() && w.host.MayRestartKubelet() && !w.restarted:
		w.restarted = true
		err = w.kubelet.Restart(ctx)
	default:
		err = w.kubelet.Nudge(ctx, w.pod)
	}
	switch {
	case engine.LostLock(err) || errors.Is(err, nodes.ErrConnectionLost):
		return wait.GiveUp(err) // The engine handles these errors.
	case err != nil:
		return err
	}
	return errors.New("the pod has no running container")
}
