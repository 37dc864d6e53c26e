package restore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/datadir"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/platform"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/service"
	"github.com/etcd-restore/etcd-restore/internal/settle"
	"github.com/etcd-restore/etcd-restore/internal/steps"
	"github.com/etcd-restore/etcd-restore/internal/wait"
)

// RunOptions are the choices for any run that replaces the data.
type RunOptions struct {
	// Timeout is how long a pod has to start, KubeletTimeout how long a kubelet has to report, and RolloutTimeout how long a rollout may stand still.
	Timeout, KubeletTimeout, RolloutTimeout time.Duration
	ApproveCSRs                             bool
	NoKubeletRestart                        bool
	// Strategy is one of platform's, or "" for all masters.
	Strategy string
	// A run pauses before the controllers once, unless PauseAgain is set.
	Pause, PauseAgain bool
}

// Execution lists the steps of a restore, in order. A recovery and a rollback have the same steps with other data.
// payload is nil if nothing needs staging.
func Execution(j *job.Job, o RunOptions, journal *runs.Journal, extension platform.Extension, payload *datadir.Payload) job.Execution {
	var all, restored []steps.Master
	for _, host := range journal.Spec.Hosts(j.Facts) {
		m := steps.NewMaster(journal, host, j.Lock.Node(host.Name), extension, o.Timeout, service.StaticPods{Warn: j.Warn})
		if all = append(all, m); !host.Spec.Joins {
			restored = append(restored, m)
		}
	}
	members, apiServers := withEtcd(restored), slices.DeleteFunc(slices.Clone(restored), func(m steps.Master) bool { return m.APIURL == "" })
	dropouts := &steps.Dropouts{Allowed: allowedDropouts(journal), Warn: j.Warn}
	run := platform.Run{
		Journal: journal, Hosts: hostsOf(all), Lock: j.Lock, Report: j.Report, Warn: j.Warn,
		API:     &settle.API{Admin: j.Facts.Admin(), Servers: func() []runs.Host { return hostsOf(dropouts.Left(apiServers)) }},
		Nodes:   &settle.Nodes{Journal: journal, LeftOut: j.LeftOut(journal), ApproveCSRs: o.ApproveCSRs, KeepsCordon: extension.KeepsCordon, Outcome: &j.Result.Outcome, Report: j.Report},
		Timeout: steps.StartTimeout(journal, o.Timeout), KubeletTimeout: o.KubeletTimeout, RolloutTimeout: o.RolloutTimeout,
	}
	start := steps.Starter{API: run.API, Dropouts: dropouts, Report: j.Report}
	facts := j.Facts
	var stagedSize int64
	if payload != nil {
		stagedSize = payload.Size()
	}

	plan := slices.Concat(engine.Plan{
		{Name: runs.Stage, Title: "Staging the data", UndoTitle: "Removing the staged data", Size: stagedSize,
			Steps: steps.Stage(withEtcd(all), payload)},
		{Name: runs.Stop, Title: "Stopping the control plane", UndoTitle: "Starting the control plane again", Uninterruptible: true,
			Before: func(ctx context.Context) error { return recheck(ctx, facts, journal.Spec, all, run.Lock) },
			Steps:  steps.On(all, steps.Stop, steps.Unstop)},
	}, confirmation(journal.Spec.Source.Survivor, all), engine.Plan{
		{Name: runs.Swap, Title: "Swapping the data", UndoTitle: "Putting the old data back", Uninterruptible: true,
			Steps: steps.On(all, steps.Swap, steps.Unswap)},
		{Name: runs.StartEtcd, Title: "Starting etcd", UndoTitle: "Stopping etcd", Stagger: etcdStagger(journal.Spec.Source.Size, members),
			Steps: steps.On(members, start.Etcd, steps.Halt)},
		{Name: runs.Agree, Title: "Checking that the members agree",
			Steps: engine.Once(func(ctx context.Context) error { return steps.Agree(ctx, members, run.Lock, dropouts, run.Timeout) })},
		// One API server is enough to end the outage, and it starts fastest while it is etcd's only client.
		{Name: runs.StartAPI, Title: "Starting the API servers", HeadStart: 6 * time.Second,
			Steps: steps.On(apiServers, start.APIServer, nil)},
		{Name: runs.ReleaseLeases, Title: "Releasing the leader leases",
			Steps: engine.Once(func(ctx context.Context) error { return prepareForControllers(ctx, run, extension) })},
		{Name: runs.StartControllers, Title: "Starting the controllers and schedulers",
			Steps: steps.On(restored, start.Controllers, nil)},
		// This comes before the platform's phases, since its operators are pods and may need a node to run on.
		{Name: runs.Uncordon, Title: "Waiting for the kubelets, and uncordoning", Steps: engine.Once(func(ctx context.Context) error {
			return run.Nodes.Await(ctx, run.API, hostsOf(dropouts.Left(all)), run.KubeletTimeout, run.Warn)
		})},
	}, extension.Phases(run), engine.Plan{
		{Name: runs.Verify, Title: "Verifying the cluster",
			Steps: engine.Once(func(ctx context.Context) error { return verify(ctx, run, extension, all, dropouts) })},
	})

	e := job.Execution{Journal: journal, Plan: plan, Masters: all, Platform: extension}
	if journal.Kind == runs.KindRestore {
		e.RollBack = func(ctx context.Context) error { return rollBack(ctx, j, o, journal) }
	}
	return e
}

// allowedDropouts lets a rollback or a recovery go on without a minority that will not start, since it is the last way back to a working cluster.
func allowedDropouts(run *runs.Journal) int {
	if run.Kind == runs.KindRestore {
		return 0
	}
	return (len(run.Spec.InitialMembers()) - 1) / 2
}

// etcdStagger keeps the members' starts apart, since each waits 7 seconds in its initial corruption check for every peer that is still loading.
// A large database takes longer than that to load.
func etcdStagger(size int64, members []steps.Master) time.Duration {
	const large, slowLoad = 2e9, 100e6 // bytes, and bytes a second
	if size > large || slices.ContainsFunc(members, func(m steps.Master) bool { return m.StartTogether }) {
		return 0
	}
	return time.Duration(3+size/slowLoad) * time.Second
}

func withEtcd(masters []steps.Master) []steps.Master {
	return slices.DeleteFunc(slices.Clone(masters), func(m steps.Master) bool { return !m.Spec.HasEtcd() })
}

func hostsOf(masters []steps.Master) (hosts []runs.Host) {
	for _, m := range masters {
		hosts = append(hosts, m.Host)
	}
	return hosts
}

func prepareForControllers(ctx context.Context, run platform.Run, extension platform.Extension) error {
	return run.API.Retry(ctx, "the API to take a write", run.Timeout, func(ctx context.Context, api *kube.Client) error {
		if err := settle.LeadersOf(run.Hosts).Release(ctx, api); err != nil {
			return err
		}
		if err := run.Nodes.Cordon(ctx, api); err != nil {
			return err
		}
		return extension.BeforeControllers(ctx, api, run.Journal.Spec)
	})
}

// verify tests the cluster by using it.
func verify(ctx context.Context, run platform.Run, extension platform.Extension, all []steps.Master, dropouts *steps.Dropouts) error {
	err := wait.All(dropouts.Left(all), func(i int, m steps.Master) error {
		if err := verifyMaster(ctx, run, m, i); err != nil {
			return fmt.Errorf("%s: %w", m.Name, err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	err = run.API.Retry(ctx, "the leaders", run.Timeout, func(ctx context.Context, api *kube.Client) error {
		return settle.LeadersOf(run.Hosts).CheckTaken(ctx, api, run.Journal.Spec.Revision)
	})
	if err != nil {
		return err
	}
	run.API.TrySharedAddress(ctx, run.KubeletTimeout, run.Warn)
	extension.Report(ctx, run)
	for _, m := range all {
		if reason := dropouts.Reason(m.Name); reason != nil && (m.Spec.Served || run.Journal.Kind == runs.KindRecover) {
			err = errors.Join(err, fmt.Errorf("%s has not come back: %w", m.Name, reason))
		}
	}
	return err
}

func verifyMaster(ctx context.Context, run platform.Run, m steps.Master, number int) error {
	if err := run.API.TryServer(ctx, m.Master, run.Journal, number, run.Timeout); err != nil {
		return err
	}
	if err := m.Service.CheckRunning(ctx); err != nil || !m.Spec.Joins {
		return err
	}
	// The platform has started this master's pods by itself, so Start only removes what disabled them.
	for _, pod := range m.ControlPlane() {
		if err := m.Service.Start(ctx, "", pod.Component); err != nil {
			return err
		}
	}
	return nil
}
