package setup

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/datadir"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/hostfiles"
	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/script"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

//go:embed setup.sh
var scripts script.File

// Phases returns the phase that writes a run's files, if it has any. timeout is how long a kubelet has to start.
func Phases(j *job.Job, run *runs.Journal, timeout time.Duration) engine.Plan {
	facts := j.Facts
	phase := engine.Phase{Name: runs.PrepareHosts, Title: "Writing the masters' files", UndoTitle: "Taking the masters' files back"}
	// A blank host's keepalived starts in this phase.
	phase.Before = func(ctx context.Context) error {
		if back := CheckReplacedAreOff(ctx, facts, run.Spec); len(back) > 0 {
			return fmt.Errorf("%s: %w", back[0].Node, back[0].Message)
		}
		return nil
	}
	for _, host := range run.Spec.Hosts(facts) {
		if place := run.Spec.Setup.Place(host.Name); place.Written {
			w := writer{Host: host, place: place, run: run, timeout: timeout, warn: j.Warn, record: hostfiles.Record{Node: j.Lock.Node(host.Name), Folder: runs.SetupFolder(run.ID)}}
			phase.Steps = append(phase.Steps, engine.Step{Node: host.Name, Do: func(ctx context.Context, _ io.Writer) error { return w.write(ctx) }, Undo: w.undo})
		}
	}
	if len(phase.Steps) == 0 {
		return nil
	}
	return engine.Plan{phase}
}

// CheckReplacedAreOff probes the machines whose places others take. One that runs would serve another cluster beside ours (invariant 4).
func CheckReplacedAreOff(ctx context.Context, facts *cluster.Facts, spec runs.Spec) (findings checks.Findings) {
	replaced := spec.Setup.Replaced()
	answers := make([][]string, len(replaced))
	wait.Each(replaced, func(i int, member snapshot.Member) error {
		answers[i] = facts.Answers(ctx, member)
		return nil
	})
	for i, member := range replaced {
		if len(answers[i]) > 0 {
			findings.Fault(checks.ExcludedStopped, member.Name, PowerOffHint(spec), "this old master still answers on %s", strings.Join(answers[i], ", "))
		}
	}
	return findings
}

// PowerOffHint is for an old master that still answers.
func PowerOffHint(spec runs.Spec) outcome.Hint {
	if spec.Replace != nil {
		return outcome.Hintf("power it off, and keep it off")
	}
	return outcome.Hintf("power the old masters off, and keep them off; or, to rehearse while they run, add --as-copy")
}

// writer is the step on one machine.
type writer struct {
	runs.Host
	place   runs.Place
	run     *runs.Journal
	record  hostfiles.Record
	timeout time.Duration
	warn    func(format string, args ...any)
}

func (w writer) kubelet() staticpods.Kubelet {
	kubelet := w.Kubelet
	kubelet.Node = w.record.Node
	return kubelet
}

func (w writer) call(ctx context.Context, function string, args ...string) error {
	_, err := w.record.Node.Run(ctx, nodes.Command{Script: scripts.Call(function), Args: args})
	return err
}

func (w writer) write(ctx context.Context) error {
	change := w.Planned
	if change == nil {
		return nil // The host's record showed that it is finished.
	}
	var parked []staticpods.Manifest
	for _, file := range change.Park {
		parked = append(parked, staticpods.Manifest{File: path.Base(file)})
	}
	if len(parked) > 0 {
		if err := w.kubelet().Park(ctx, parked...); err != nil {
			return err
		}
	}
	if err := w.record.Write(ctx, change.Tree); err != nil {
		return err
	}
	if change.RestartKubelet {
		if err := w.startKubelet(ctx); err != nil {
			return err
		}
	}
	for _, pod := range change.RestartPods {
		if err := w.call(ctx, "stop_containers", w.Kubelet.RuntimeEndpoint, pod+"-"+strings.ToLower(w.Kubelet.NodeName)); err != nil {
			return fmt.Errorf("restart %s: %w", pod, err)
		}
	}
	return w.record.Finish(ctx)
}

func (w writer) startKubelet(ctx context.Context) error {
	if !w.place.Blank && !w.MayRestartKubelet() {
		w.warn("the kubelet of %s keeps its old address and certificate until it is restarted", w.Name)
		return nil
	}
	if w.place.Blank {
		if err := w.call(ctx, "enable_kubelet"); err != nil {
			return fmt.Errorf("enable the kubelet: %w", err)
		}
	}
	if err := w.kubelet().Restart(ctx); err != nil {
		return err
	}
	return wait.Until(ctx, "the kubelet", w.timeout, func(ctx context.Context) error {
		err := w.Kubelet.Active(ctx)
		if errors.Is(err, nodes.ErrConnectionLost) {
			return wait.GiveUp(err) // The engine handles that.
		}
		return err
	})
}

// undo stops pods only on a host that was blank, and whose own record shows that this run started them (invariant 1).
func (w writer) undo(ctx context.Context) error {
	progress, err := w.record.Progress(ctx)
	if err != nil {
		return err
	}
	wasStarted := w.place.Blank && len(progress.Added) > 0
	if wasStarted {
		if err := w.call(ctx, "stop_everything", w.Kubelet.RuntimeEndpoint); err != nil {
			return fmt.Errorf("stop the pods: %w", err)
		}
	}
	if err := w.record.Undo(ctx); err != nil {
		return err
	}
	if wasStarted {
		return w.call(ctx, "reset_kubelet")
	}
	return w.unpark(ctx)
}

// unpark puts back the manifests that write has parked. etcd's stays unless it has its old data (invariant 5).
func (w writer) unpark(ctx context.Context) error {
	if len(w.place.Parks) == 0 {
		return nil
	}
	state, err := datadir.Dir{Node: w.record.Node, Host: w.Host, Run: w.run.ID}.State(ctx)
	if err != nil {
		return err
	}
	manifests, _, err := w.Kubelet.Find(ctx)
	for _, pod := range manifests {
		wasLive := slices.ContainsFunc(w.place.Parks, func(file string) bool { return path.Base(file) == pod.File })
		if err == nil && wasLive && (pod.Component != staticpods.Etcd || state.Complete && !w.run.Began(runs.StartEtcd)) {
			err = w.kubelet().Return(ctx, pod)
		}
	}
	return err
}

// CheckOtherPods warns of a static pod that a blank host has got, and that does not run. The run's own checks show whether the cluster needs it.
func CheckOtherPods(ctx context.Context, m *cluster.Master, warn func(format string, args ...any)) {
	const timeout = 20 * time.Second
	err := wait.Until(ctx, "the other static pods", timeout, func(ctx context.Context) error {
		containers, err := m.Kubelet.Containers(ctx, m.Others...)
		for _, pod := range m.Others {
			if err == nil && len(cluster.Running(containers, pod.File)) == 0 {
				return fmt.Errorf("%s is not running", pod.Name)
			}
		}
		return err
	})
	if err != nil && ctx.Err() == nil {
		warn("on %s, %v; its log is under /var/log/pods", m.Name, err)
	}
}
