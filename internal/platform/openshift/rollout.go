package openshift

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/ocp"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/platform"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/service"
	"github.com/etcd-restore/etcd-restore/internal/settle"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// rollout follows one operator's forced redeployment.
type rollout struct {
	platform.Run
	part part
	ocp.Operand

	// operator is the object as last read.
	operator ocp.Operator
	asked    bool
	// firstNew is the first revision that was seen to carry the reason.
	firstNew int
	// unjoined says why the operator has not yet added all members.
	unjoined  error
	shown     string
	since     time.Time
	warned    string
	unblocked time.Time
}

var errRolling = errors.New("the rollout is under way")

// force gives up only when nothing has moved for the whole timeout: a real rollout takes minutes on each node.
func (o *rollout) force(ctx context.Context) error {
	for done := false; !done; {
		err := o.API.Retry(ctx, "the rollout", o.RolloutTimeout, func(ctx context.Context, api *kube.Client) (err error) {
			if done, err = o.look(ctx, api); err != nil {
				o.unblockKubelets(ctx)
				return err
			}
			if o.showProgress() || done {
				return nil
			}
			o.warnEarly(ctx, api)
			return errRolling
		})
		switch {
		case err == nil:
		case ctx.Err() != nil || errors.Is(err, errUnmanaged) || errors.Is(err, settle.ErrNoAPIServer):
			return err
		default:
			return o.stalled(ctx)
		}
	}
	return nil
}

// unblockKubelets is for a rollout during which a small cluster has lost its quorum. The kubelet starts the new etcd
// only after deleting the old mirror pod, and waits minutes for an API server that has no etcd. A restarted kubelet
// does not wait.
func (o *rollout) unblockKubelets(ctx context.Context) {
	if o.Component != staticpods.Etcd || !o.asked || time.Since(o.unblocked) < service.StuckAfter {
		return
	}
	for _, m := range o.Hosts {
		containers, err := m.Kubelet.Containers(ctx, m.Pods[staticpods.Etcd])
		installing := slices.ContainsFunc(o.operator.Status.NodeStatuses, func(n ocp.NodeStatus) bool { return n.NodeName == m.Name && n.TargetRevision != 0 })
		if err != nil || !installing || !m.MayRestartKubelet() || slices.ContainsFunc(containers, func(c staticpods.Container) bool { return c.Running }) {
			continue
		}
		o.unblocked = time.Now()
		if err := (staticpods.Kubelet{Node: o.Lock.Node(m.Name)}).Restart(ctx); err == nil {
			o.Report.Note("The API is down until the new etcd runs on %s; its kubelet was restarted to speed that up", m.Name)
		}
	}
}

var errUnmanaged = errors.New("the operator does nothing")

// look asks for the redeployment if that is still to do, and reports whether it is done.
// The restored status says "all at latest" from the start, so only a revision that carries the reason counts.
func (o *rollout) look(ctx context.Context, api *kube.Client) (done bool, err error) {
	var operator ocp.Operator
	if err := api.Get(ctx, o.Path(), &operator); err != nil {
		return false, err
	}
	o.operator = operator
	if state := operator.Spec.ManagementState; state != "Managed" && state != "Force" && state != "" {
		return false, wait.GiveUp(fmt.Errorf("%w while its managementState is %s; change that with: %w", errUnmanaged, state, outcome.Command(`oc patch %s cluster --type merge -p '{"spec":{"managementState":"Managed"}}'`, o.Kind)))
	}
	// A resume uses the same reason, and so starts no second rollout. A reason that someone sets later counts too.
	if reason := o.Journal.Spec.Token; !o.asked && operator.Spec.ForceRedeploymentReason != reason {
		return false, api.Patch(ctx, o.Path(), settle.SpecPatch("forceRedeploymentReason", reason))
	}
	o.asked = true
	// A rollout waits for kubelets, and their operator may wait for a node to run on.
	if time.Since(o.Nodes.LastLook()) > 2*time.Second {
		if err := o.Nodes.Look(ctx, api); err != nil {
			return false, err
		}
	}
	latest := operator.Status.LatestAvailableRevision
	if o.firstNew == 0 && latest > o.part.Revisions[o.Component] {
		var revision struct {
			Data struct{ ForceRedeploymentReason string }
		}
		if err := api.Get(ctx, o.RevisionPath(latest), &revision); err != nil && !kube.HasStatus(err, http.StatusNotFound) {
			return false, err
		}
		if revision.Data.ForceRedeploymentReason == operator.Spec.ForceRedeploymentReason {
			o.firstNew = latest
		}
	}
	if o.firstNew == 0 || len(operator.Status.NodeStatuses) == 0 || len(operator.Behind()) > 0 {
		return false, nil
	}
	o.unjoined = o.checkJoined(ctx)
	return o.unjoined == nil, nil
}

// checkJoined asks the masters that were left to the etcd operator whether they vote in the restored cluster.
func (o *rollout) checkJoined(ctx context.Context) error {
	if o.Component != staticpods.Etcd {
		return nil
	}
	return wait.All(slices.DeleteFunc(slices.Clone(o.Hosts), func(m runs.Host) bool { return !m.Spec.Joins }), func(_ int, m runs.Host) error {
		status, err := m.Etcd.Status(ctx)
		switch {
		case err != nil:
			return fmt.Errorf("%s has not joined: %w", m.Name, err)
		case status.ClusterID != o.Journal.Spec.ClusterID:
			return fmt.Errorf("%s is in the etcd cluster %s, not in the restored %s", m.Name, status.ClusterID, o.Journal.Spec.ClusterID)
		case !status.Quorum || slices.ContainsFunc(status.Members, func(member snapshot.Member) bool { return member.Learner }):
			return fmt.Errorf("%s has no quorum, or a member is still a learner", m.Name)
		}
		return nil
	})
}

// showProgress prints each node's revision if any has changed.
func (o *rollout) showProgress() (moved bool) {
	line := fmt.Sprintf("%s: latest revision %d; %s", o.Component, o.operator.Status.LatestAvailableRevision, o.operator.Revisions())
	if line == o.shown {
		return false
	}
	o.shown, o.since = line, time.Now()
	o.Report.Note("%s", line)
	return true
}
