package restore

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/ocp"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// ClusterOperator is what one of OpenShift's operators says of itself at the end of a run.
type ClusterOperator struct {
	Name string `json:"name"`
	// Problems says how it is unavailable, degraded or not at the restored version.
	Problems []string `json:"problems"`
	// Stale is true if its status is still the one that came out of the data.
	Stale bool `json:"stale"`
}

// dropStaleMirrorPods lets the operators see which masters run nothing, and install there first. Going by the
// restored mirror pods they may start with the only etcd that serves, and take the API down with it.
func (r *run) dropStaleMirrorPods(ctx context.Context, api *kube.Client) error {
	if r.spec.OpenShift == nil {
		return nil
	}
	idle := slices.DeleteFunc(r.spec.members(), func(m snapshot.Member) bool { return !r.spec.master(m.Name).Joins })
	for _, member := range append(idle, r.spec.Excluded...) {
		for _, operand := range ocp.Operands() {
			if err := api.Delete(ctx, operand.MirrorPodPath(member.Name)+"?gracePeriodSeconds=0"); err != nil && !kube.HasStatus(err, http.StatusNotFound) {
				return fmt.Errorf("delete the mirror pod of %s on %s: %w", operand.Component, member.Name, err)
			}
		}
	}
	return nil
}

const overridesField = "unsupportedConfigOverrides"

func (r *run) turnGuardOff(ctx context.Context) error {
	return r.withAPI(ctx, "the API to take a write", r.patience(), func(ctx context.Context, api *kube.Client) error {
		return api.Patch(ctx, ocp.OperandOf(staticpods.Etcd).Path(), specPatch(overridesField, map[string]any{ocp.GuardOverride: true}))
	})
}

// putGuardBack changes that one key. The vendor's manual clears every override, with any that the cluster needs.
func (r *run) putGuardBack(ctx context.Context) error {
	path, guard := ocp.OperandOf(staticpods.Etcd).Path(), r.spec.OpenShift.Guard
	return r.withAPI(ctx, "the API to take a write", r.patience(), func(ctx context.Context, api *kube.Client) error {
		var operator ocp.Operator
		if err := api.Get(ctx, path, &operator); err != nil {
			return err
		}
		// In a merge patch null removes a key, and that is how an empty Was is written.
		patch := specPatch(overridesField, map[string]any{ocp.GuardOverride: guard.Was})
		if delete(operator.Spec.UnsupportedConfigOverrides, ocp.GuardOverride); guard.NoOverrides && len(operator.Spec.UnsupportedConfigOverrides) == 0 {
			patch = specPatch(overridesField, nil)
			patch["metadata"] = map[string]string{"resourceVersion": operator.Metadata.ResourceVersion}
		}
		return api.Patch(ctx, path, patch)
	})
}

// reportOperators never fails the run. The operators that need a person are what the person is told last.
func (r *run) reportOperators(ctx context.Context) {
	if r.spec.OpenShift == nil {
		return
	}
	var list struct{ Items []ocp.ClusterOperator }
	err := r.withAPI(ctx, "the API", r.options.KubeletTimeout, func(ctx context.Context, api *kube.Client) error {
		if err := r.tendNodes(ctx, api); err != nil {
			return err
		}
		return api.Get(ctx, ocp.ClusterOperatorsPath, &list)
	})
	if err != nil {
		r.warn("the ClusterOperators cannot be read: %v", err)
	}
	for _, operator := range list.Items {
		r.result.ClusterOperators = append(r.result.ClusterOperators, ClusterOperator{
			Name: operator.Metadata.Name, Problems: append([]string{}, operator.Problems(r.spec.OpenShift.Version)...), Stale: !r.fresh(operator.Metadata),
		})
	}
}

// advice is what the operator still has to do by hand after a run.
func (j journal) advice() []string {
	if plan := j.spec.Replace; plan != nil && plan.Move != nil {
		return []string{fmt.Sprintf("Put %s in place of %s wherever other machines name it: the load balancer, DNS, and with external etcd the API servers' --etcd-servers.", plan.Move.To, plan.Move.From)}
	}
	if j.spec.OpenShift == nil {
		return nil
	}
	advice := j.networkAdvice()
	if j.spec.OpenShift.Guard != nil && len(j.spec.Excluded) > 0 {
		advice = append(advice, "The quorum guard is as it was, and blocks new members while there are fewer than three. If masters are still to be replaced, "+
			"turn it off meanwhile: in the object etcd/cluster, set spec."+overridesField+"."+ocp.GuardOverride+" to true.")
	}
	for _, m := range j.spec.Masters {
		if m.WorkDir == "" && !j.Cleaned {
			advice = append(advice, checks.MountPointAdvice(m.DataDir)+".")
		}
	}
	return slices.Compact(advice)
}

func (j journal) networkAdvice() []string {
	s := j.spec.OpenShift
	// A recovery takes no object back in time, so the network's own databases still fit.
	if advice := ocp.NetworkAdvice(s.NetworkType, s.Version, s.Recovery == ""); advice != "" && j.Kind != kindRecover {
		return []string{advice}
	}
	return nil
}
