package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/platform"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/settle"
	"github.com/etcd-restore/etcd-restore/internal/setup"
	"github.com/etcd-restore/etcd-restore/internal/steps"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// verify tests the cluster by using it, as its users and its kubelets do.
func verify(ctx context.Context, run platform.Run, extension platform.Extension, all []steps.Master, dropouts *steps.Dropouts, waived []string) error {
	left := dropouts.Left(all)
	err := wait.All(left, func(i int, m steps.Master) error {
		if err := verifyMaster(ctx, run, m, i); err != nil {
			return fmt.Errorf("%s: %w", m.Name, err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	unlessWaived := func(check string, err error) error {
		switch {
		case err == nil || ctx.Err() != nil:
			return err
		case slices.Contains(waived, check):
			run.Warn("%v", err)
			return nil
		}
		return fmt.Errorf("%w\nif that cannot be fixed now, add --waive %s to the next command, which then ends the run as it is", err, check)
	}
	if err := unlessWaived(checks.SharedAddress, run.API.TrySharedAddress(ctx, run.KubeletTimeout)); err != nil {
		return err
	}
	if err := unlessWaived(checks.Kubelet, run.Nodes.RequireMasters(ctx, run.API, steps.Machines(left), run.KubeletTimeout)); err != nil {
		return err
	}
	err = run.API.Retry(ctx, "the leaders", run.Timeout, func(ctx context.Context, api *kube.Client) error {
		return settle.LeadersOf(run.Hosts).CheckTaken(ctx, api, run.Journal.Spec.Revision)
	})
	if err != nil {
		return err
	}
	if err := unlessWaived(checks.Kubelet, awaitPodLists(ctx, run, left)); err != nil {
		return err
	}
	_ = run.API.Retry(ctx, "the webhooks", 10*time.Second, func(ctx context.Context, api *kube.Client) error {
		for _, reminder := range settle.Webhooks(run.Journal.Spec.Webhooks).LeftOpen(ctx, api) {
			run.Warn("%s", reminder)
		}
		return nil
	})
	extension.Report(ctx, run)
	return requireDropouts(run, all, dropouts)
}

// verifyEtcd is verify for an etcd with no Kubernetes. It writes through each member.
func verifyEtcd(ctx context.Context, run platform.Run, all []steps.Master, dropouts *steps.Dropouts) error {
	err := wait.All(dropouts.Left(all), func(_ int, m steps.Master) error {
		err := m.Service.CheckRunning(ctx)
		if err == nil {
			err = wait.Until(ctx, "etcd to take a write", run.Timeout, m.Etcd.TryWrite)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", m.Name, err)
		}
		return nil
	})
	return cmp.Or(err, requireDropouts(run, all, dropouts))
}

// requireDropouts keeps the run open while a master is missing that served before.
func requireDropouts(run platform.Run, all []steps.Master, dropouts *steps.Dropouts) (err error) {
	for _, m := range all {
		if reason := dropouts.Reason(m.Name); reason != nil && (m.Spec.Served || run.Journal.Kind == runs.KindRecover) {
			err = errors.Join(err, fmt.Errorf("%s has not come back: %w", m.Name, reason))
		}
	}
	return err
}

func verifyMaster(ctx context.Context, run platform.Run, m steps.Master, number int) error {
	if err := m.Service.Reconnect(ctx); err != nil {
		return err
	}
	if err := m.Service.CheckRunning(ctx); err != nil {
		return err
	}
	if run.Journal.Spec.Setup.Place(m.Name).Blank {
		setup.CheckOtherPods(ctx, m.Master, run.Warn)
	}
	if err := run.API.TryServer(ctx, m.Master, run.Journal, number, run.Timeout); err != nil || !m.Spec.Joins {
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

// awaitPodLists waits until the kubelets run the restored pods. A master's kubelet lists them at once when it is restarted.
func awaitPodLists(ctx context.Context, run platform.Run, masters []steps.Master) error {
	lists := settle.PodLists{Masters: settle.NodeNames(steps.Machines(masters)), Interval: 2 * time.Second, Limit: settle.RelistTime}
	if move := run.Journal.Spec.APIMove; move != nil && len(move.Workers) > 0 {
		lists.OnlyMasters = true // The workers cannot find the API until the operator tells them where it is.
	}
	lists.Hurry = func(ctx context.Context, node string) error {
		m := masters[slices.IndexFunc(masters, func(m steps.Master) bool { return m.Kubelet.NodeName == node })]
		if !m.MayRestartKubelet() {
			return nil
		}
		run.Report.Note("Restarting the kubelet on %s, which still has the pods from before", m.Name)
		return staticpods.Kubelet{Node: run.Lock.Node(m.Name)}.Restart(ctx)
	}
	var behind []string
	err := run.API.Retry(ctx, "the kubelets' pods", run.Timeout+lists.Limit, func(ctx context.Context, api *kube.Client) (err error) {
		behind, err = lists.Await(ctx, api)
		return err
	})
	if i := slices.IndexFunc(behind, func(node string) bool { return slices.Contains(lists.Masters, node) }); i >= 0 {
		return fmt.Errorf("the kubelet on %s does not run the restored pods; its log there says why: %w", behind[i], outcome.Command("sudo journalctl -u kubelet"))
	}
	if len(behind) > 0 {
		run.Warn("the kubelets on %s still have other pods than the API gives them; restart those kubelets", strings.Join(behind, ", "))
	}
	return err
}

// checkSharedAddress predicts that verify will fail, if an API server is ready now and the shared address does not lead to one.
func checkSharedAddress(ctx context.Context, j *job.Job) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	masters := slices.DeleteFunc(slices.Clone(j.Facts.Existing().Masters), func(m *cluster.Master) bool { return m.APIURL == "" || m.APIAddress == "" })
	// With one API server down, the load balancer may only be slow to notice.
	if slices.ContainsFunc(masters, func(m *cluster.Master) bool { return !mayServeAPI(m) }) {
		return
	}
	var direct, shared error
	wait.Each([]func(){
		func() {
			direct = wait.All(masters, func(_ int, m *cluster.Master) error { return settle.Ready(ctx, m.API(m.APIURL, j.Facts.Admin())) })
		},
		func() {
			shared = wait.Any(ctx, masters, func(ctx context.Context, m *cluster.Master) error {
				return settle.Ready(ctx, m.API(m.APIAddress, j.Facts.Admin()))
			})
		},
	}, func(_ int, try func()) error { try(); return nil })
	if direct == nil && shared != nil {
		j.Findings.Advise(checks.SharedAddress, "", outcome.Hintf("fix its load balancer, keepalived or kube-vip; until then the run cannot finish, and exits 5"),
			"the API servers are ready, but no master reaches their shared address %s: %v", masters[0].APIAddress, shared)
	}
}
