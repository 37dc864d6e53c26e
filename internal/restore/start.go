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
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// revisionAnnotation forces a redeployment: the kubelet makes a new pod of a manifest that differs.
const revisionAnnotation = "etcd-restore/revision"

// wholeScript accepts a member that is between two copies of its data: OpenShift's pod archives that of a late one, and never founds a cluster.
const wholeScript = stateTests + `
archived=$1
swapped && { complete_member || [ "$archived" = true ]; } || fail "the new data is not whole in $data, so etcd stays parked"`

// startEtcd looks at the data in the very command that returns the manifest (invariant 5).
func (r *run) startEtcd(ctx context.Context, m master) error {
	k, archived := r.kubelet(m), m.OpenShift != nil && len(m.Disk.Archives) > len(m.spec.Archives)
	args := shell.Quote(folderArgs(k.Node, m.spec, r.ID, strconv.FormatBool(archived))...)
	k.Node = k.Node.Guarded(func() string { return "(set -- " + args + folders + wholeScript + ") || exit" })
	// Waiting for health would never end: the first member has no quorum.
	return r.start(ctx, m, k, m.Peer.ServesPeers, staticpods.Etcd)
}

func (r *run) startAPI(ctx context.Context, m master) error {
	return r.start(ctx, m, r.kubelet(m), func(ctx context.Context) error { return r.callAPI(ctx, m.Master, ready) }, staticpods.APIServer)
}

func (r *run) startControllers(ctx context.Context, m master) error {
	if err := r.moveArchives(ctx, m); err != nil || m.APIURL == "" {
		return err // An arbiter runs only etcd.
	}
	return r.start(ctx, m, r.kubelet(m), nil, staticpods.ControllerManager, staticpods.Scheduler)
}

func (r *run) start(ctx context.Context, m master, k staticpods.Kubelet, probe func(context.Context) error, components ...staticpods.Component) error {
	for _, component := range components {
		pod, err := r.manifestToStart(ctx, m, component)
		if err != nil {
			return err
		}
		previous, _ := strconv.ParseInt(pod.Annotation(revisionAnnotation), 10, 64)
		pod, err = pod.WithAnnotation(revisionAnnotation, strconv.FormatInt(max(previous+1, r.spec.Revision), 10))
		if err != nil {
			return err
		}
		if err := k.Return(ctx, pod); err != nil {
			return err
		}
	}
	for _, component := range components {
		if r.isDown(m) {
			break
		}
		if err := r.tolerate(ctx, m, r.await(ctx, m, m.Pods[component], probe)); err != nil {
			return err
		}
	}
	return nil
}

// await waits until a pod is ready, or with no probe until it runs. A failure shows the end of its log.
func (r *run) await(ctx context.Context, m master, pod staticpods.Manifest, probe func(context.Context) error) error {
	w := watcher{kubelet: r.kubelet(m), master: m, pod: pod, looked: time.Now(), seenRunning: time.Now(), exits: map[string]bool{}}
	err := wait.Until(ctx, pod.Name+" to start", r.patience(), func(ctx context.Context) error {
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
	if err == nil || interrupts(ctx, err) {
		return err
	}
	return withLogTail(ctx, m, pod, err)
}

// interrupts is true of an error that says nothing of the pod, and that the engine knows what to do about.
func interrupts(ctx context.Context, err error) bool {
	return ctx.Err() != nil || engine.LostLock(err) || errors.Is(err, nodes.ErrConnectionLost)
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

// A pod that comes back while the kubelet still tears the old one down may stay away until the kubelet restarts.
const stuckAfter = 25 * time.Second

// crashLimit allows for OpenShift's etcd, which exits on purpose to archive its data, and until a sidecar has written revision.json.
func (w *watcher) crashLimit() int {
	if w.master.OpenShift != nil && w.pod.Component == staticpods.Etcd {
		return 5
	}
	return 3
}

// look returns nil if the pod has a running container.
func (w *watcher) look(ctx context.Context) error {
	defer func() { w.looked = time.Now() }()
	containers, err := w.kubelet.Containers(ctx, w.pod)
	running, started := false, false
	for _, c := range containers {
		// Init containers exit, and sidecars do while the API is away.
		running, started = running || c.Running && !c.Auxiliary, started || c.Running
		if c.Exited && !c.Auxiliary && !slices.ContainsFunc(w.master.Containers, func(old staticpods.Container) bool { return old.ID == c.ID }) {
			w.exits[c.ID] = true
		}
	}
	switch {
	case err != nil:
	case len(w.exits) >= w.crashLimit():
		return wait.GiveUp(fmt.Errorf("%s has exited %d times", w.pod.Name, len(w.exits)))
	case running:
		w.seenRunning = time.Now()
		return nil
	case started:
		w.seenRunning = time.Now()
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
