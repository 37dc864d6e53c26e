package restore

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/datadir"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/platform"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/service"
	"github.com/etcd-restore/etcd-restore/internal/settle"
	"github.com/etcd-restore/etcd-restore/internal/setup"
	"github.com/etcd-restore/etcd-restore/internal/steps"
	"github.com/etcd-restore/etcd-restore/internal/wait"
)

// RunOptions are the choices for any run that replaces the data.
type RunOptions struct {
	// Timeout is how long a pod has to start, KubeletTimeout how long a kubelet has to report, and RolloutTimeout how long a rollout may stand still.
	Timeout, KubeletTimeout, RolloutTimeout time.Duration
	ApproveCSRs                             bool
	NoKubeletRestart                        bool
	Files                                   setup.Options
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
		m := steps.NewMaster(journal, host, j.Lock.Node(host.Name), extension, o.Timeout, service.Options{Warn: j.Warn})
		if all = append(all, m); !host.Spec.Joins {
			restored = append(restored, m)
		}
	}
	members, apiServers := withEtcd(restored), slices.DeleteFunc(slices.Clone(restored), func(m steps.Master) bool { return m.APIURL == "" })
	dropouts := &steps.Dropouts{Allowed: allowedDropouts(journal), Warn: j.Warn}
	webhooks := settle.Webhooks(journal.Spec.Webhooks)
	run := platform.Run{
		Journal: journal, Hosts: hostsOf(all), Lock: j.Lock, Report: j.Report, Warn: j.Warn,
		API:     &settle.API{Admin: j.Facts.Admin(), Failed: webhooks.Announcer(j.Report), Servers: func() []runs.Host { return hostsOf(dropouts.Left(apiServers)) }},
		Nodes:   &settle.Nodes{Journal: journal, LeftOut: j.LeftOut(journal), ApproveCSRs: o.ApproveCSRs, KeepsCordon: extension.KeepsCordon, Outcome: &j.Result.Outcome, Report: j.Report, Warn: j.Warn},
		Timeout: steps.StartTimeout(journal, o.Timeout), KubeletTimeout: o.KubeletTimeout, RolloutTimeout: o.RolloutTimeout,
	}
	start := steps.Starter{API: run.API, Dropouts: dropouts, Report: j.Report}
	agreement := &steps.Agreement{Members: members, Lock: j.Lock, Dropouts: dropouts, Timeout: run.Timeout}
	facts, waived := j.Facts, j.Waive
	var stagedSize int64
	if payload != nil {
		stagedSize = payload.Size()
	}

	plan := slices.Concat(setup.Phases(j, journal, o.Timeout), engine.Plan{
		{Name: runs.Stage, Title: "Staging the data", UndoTitle: "Removing the staged data", Size: stagedSize, NeededToResume: true,
			Steps: steps.Stage(withEtcd(all), payload)},
		{Name: runs.Stop, Title: "Stopping the control plane", UndoTitle: "Starting the control plane again", Uninterruptible: true, Urgent: true,
			Before: func(ctx context.Context) error {
				if err := recheck(ctx, facts, journal.Spec, all, run.Lock); err != nil {
					return err
				}
				return wait.All(all, func(_ int, m steps.Master) error {
					return run.Lock.Retry(ctx, m.Name, func() error { return m.Service.Protect(ctx) })
				})
			},
			Steps: steps.On(all, steps.Stop, steps.Unstop)},
	}, confirmation(journal.Spec.Source.Survivor, all), engine.Plan{
		{Name: runs.Swap, Title: "Swapping the data", UndoTitle: "Putting the old data back", Uninterruptible: true, Urgent: true,
			Steps: steps.On(all, steps.Swap, steps.Unswap)},
		{Name: runs.StartEtcd, Title: "Starting etcd", UndoTitle: "Stopping etcd", Stagger: etcdStagger(journal.Spec.Source.Size, members), Urgent: true,
			Steps: steps.On(members, agreement.Beside(start.Etcd), steps.Halt)},
		{Name: runs.Agree, Title: "Checking that the members agree", Urgent: true,
			Steps: engine.Once(func(ctx context.Context) error {
				if err := agreement.Prove(ctx); err != nil {
					return err
				}
				forgetAPIServers(ctx, run, dropouts.Left(members)[0])
				return nil
			})},
		// One API server is enough to end the outage, and it starts fastest while it is etcd's only client.
		{Name: runs.StartAPI, Title: "Starting the API servers", HeadStart: 6 * time.Second, Urgent: true,
			Steps: steps.On(apiServers, start.APIServer, nil)},
		{Name: runs.ReleaseLeases, Title: "Releasing the leader leases",
			Steps: engine.Once(func(ctx context.Context) error { return prepareForControllers(ctx, run, extension) })},
		{Name: runs.StartControllers, Title: "Starting the controllers and schedulers",
			Steps: steps.On(restored, start.Controllers, nil)},
		// This comes before the platform's phases, since its operators are pods and may need a node to run on.
		{Name: runs.Uncordon, Title: "Waiting for the kubelets, and uncordoning", Steps: engine.Once(func(ctx context.Context) error {
			return webhooks.Explain(run.Nodes.Await(ctx, run.API, steps.Machines(dropouts.Left(all)), run.KubeletTimeout))
		})},
	}, extension.Phases(run), engine.Plan{
		{Name: runs.Verify, Title: "Verifying the cluster",
			Steps: engine.Once(func(ctx context.Context) error {
				return webhooks.Explain(verify(ctx, run, extension, all, dropouts, waived))
			})},
	})

	if journal.Spec.NoKubernetes {
		plan = withoutKubernetes(plan, func(ctx context.Context) error { return verifyEtcd(ctx, run, all, dropouts) })
	}
	e := job.Execution{Journal: journal, Plan: plan, Masters: all, Platform: extension}
	if journal.Kind == runs.KindRestore {
		e.RollBack = func(ctx context.Context) error { return rollBack(ctx, j, o, journal) }
	}
	return e
}

// withoutKubernetes ends a plan once the members agree, with a verification of its own.
func withoutKubernetes(plan engine.Plan, verify func(context.Context) error) engine.Plan {
	indexOf := func(name string) int {
		return slices.IndexFunc(plan, func(p engine.Phase) bool { return p.Name == name })
	}
	stop := &plan[indexOf(runs.Stop)]
	stop.Title, stop.UndoTitle = "Stopping etcd", "Starting etcd again"
	return append(plan[:indexOf(runs.StartAPI)], engine.Phase{Name: runs.Verify, Title: "Verifying the cluster", Steps: engine.Once(verify)})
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

// forgetAPIServers only warns, since such a key normally ends with its lease.
func forgetAPIServers(ctx context.Context, run platform.Run, through steps.Master) {
	keys := run.Journal.Spec.FormerAPIServers
	if len(keys) == 0 {
		return
	}
	if err := through.Etcd.Delete(ctx, keys); err != nil {
		run.Warn("former API servers may stay behind the kubernetes Service for a while, since %s could not be deleted: %v", strings.Join(keys, ", "), err)
	}
}

// prepareForControllers gives way to a webhook, whose own pod may need the controllers in order to start.
func prepareForControllers(ctx context.Context, run platform.Run, extension platform.Extension) error {
	write := func(timeout time.Duration, attempt settle.Attempt) error {
		return run.API.Retry(ctx, "the API to take a write", timeout, func(ctx context.Context, api *kube.Client) error {
			err := attempt(ctx, api)
			if kube.DownWebhook(err) != "" || kube.Denied(err) {
				return wait.GiveUp(err)
			}
			return err
		})
	}
	err := write(run.Timeout, func(ctx context.Context, api *kube.Client) error {
		return extension.BeforeControllers(ctx, api, run.Journal.Spec)
	})
	switch {
	case kube.DownWebhook(err) != "" || kube.Denied(err):
		run.Warn("starting the controllers, though a webhook has refused a step before them: %v", err)
	case err != nil:
		return err
	}
	// A webhook that hangs gives no error that names it. So these two have a short time, and no failure of theirs stops the run.
	if err := write(10*time.Second, settle.LeadersOf(run.Hosts).Release); err != nil && ctx.Err() == nil {
		run.Warn("the leader leases could not be released, so the controllers may start later: %v", err)
	}
	if err := write(run.Nodes.PrepareTime(), run.Nodes.Prepare); err != nil && ctx.Err() == nil {
		run.Warn("this will be tried again once the controllers run: %v", err)
	}
	return context.Cause(ctx)
}
