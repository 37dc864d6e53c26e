package openshift

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/ocp"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/platform"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/settle"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// BeforeControllers deletes the mirror pods of masters that run nothing, so that the operators install on those first.
// Otherwise the operators may trust the restored mirror pods, restart the only running etcd, and take the API down.
func (*extension) BeforeControllers(ctx context.Context, api *kube.Client, spec runs.Spec) error {
	idle := slices.DeleteFunc(spec.Members(), func(m snapshot.Member) bool { return !spec.Master(m.Name).Joins })
	for _, member := range append(idle, spec.Excluded...) {
		for _, operand := range ocp.Operands() {
			if err := api.Delete(ctx, operand.MirrorPodPath(member.Name)+"?gracePeriodSeconds=0"); err != nil && !kube.HasStatus(err, http.StatusNotFound) {
				return fmt.Errorf("delete the mirror pod of %s on %s: %w", operand.Component, member.Name, err)
			}
		}
	}
	return nil
}

// KeepsCordon keeps the cordon of a node whose Machine is being deleted, since the Machine API drains it first. A
// Machine that cannot be read does not count.
func (*extension) KeepsCordon(ctx context.Context, api *kube.Client, node corev1.Node) string {
	var machine struct{ Metadata metav1.ObjectMeta }
	if path := ocp.MachinePath(node.Annotations); path != "" {
		_ = api.Get(ctx, path, &machine)
	}
	if machine.Metadata.DeletionTimestamp != nil {
		return settle.ReasonDeleting
	}
	return ocp.Updating(node.Annotations)
}

// Phases returns a phase for each operator. If the quorum guard would block etcd's rollout, it is turned off for that phase.
func (e *extension) Phases(run platform.Run) (phases []engine.Phase) {
	for _, operand := range ocp.Operands() {
		if _, exists := e.Revisions[operand.Component]; !exists {
			continue
		}
		redeploy := engine.Phase{
			Name: runs.Redeploy + operand.Kind, Title: "Redeploying " + string(operand.Component),
			Steps: engine.Once(func(ctx context.Context) error {
				return (&rollout{Run: run, Operand: operand, part: e.part}).force(ctx)
			}),
		}
		if operand.Component != staticpods.Etcd || e.Guard == nil {
			phases = append(phases, redeploy)
			continue
		}
		write := func(attempt settle.Attempt) []engine.Step {
			return engine.Once(func(ctx context.Context) error {
				return run.API.Retry(ctx, "the API to take a write", run.Timeout, attempt)
			})
		}
		phases = append(phases,
			engine.Phase{Name: runs.GuardOff, Title: "Turning the quorum guard off", Steps: write(turnGuardOff)},
			redeploy,
			engine.Phase{Name: runs.GuardBack, Title: "Putting the quorum guard back", Steps: write(e.Guard.putBack)})
	}
	return phases
}

const overridesField = "unsupportedConfigOverrides"

func turnGuardOff(ctx context.Context, api *kube.Client) error {
	return api.Patch(ctx, ocp.OperandOf(staticpods.Etcd).Path(), settle.SpecPatch(overridesField, map[string]any{ocp.GuardOverride: true}))
}

// putBack changes that one key. OpenShift's manual clears every override, with any that the cluster needs.
func (g *guardState) putBack(ctx context.Context, api *kube.Client) error {
	path := ocp.OperandOf(staticpods.Etcd).Path()
	var operator ocp.Operator
	if err := api.Get(ctx, path, &operator); err != nil {
		return err
	}
	// In a merge patch null removes a key, and that is how an empty Was is written.
	patch := settle.SpecPatch(overridesField, map[string]any{ocp.GuardOverride: g.Was})
	delete(operator.Spec.UnsupportedConfigOverrides, ocp.GuardOverride)
	if g.NoOverrides && len(operator.Spec.UnsupportedConfigOverrides) == 0 {
		patch = settle.SpecPatch(overridesField, nil)
		patch["metadata"] = map[string]string{"resourceVersion": operator.Metadata.ResourceVersion}
	}
	return api.Patch(ctx, path, patch)
}

// Report reads the ClusterOperators, so that the output can end with those that need attention.
func (e *extension) Report(ctx context.Context, run platform.Run) {
	var list struct{ Items []ocp.ClusterOperator }
	err := run.API.Retry(ctx, "the API", run.KubeletTimeout, func(ctx context.Context, api *kube.Client) error {
		if err := run.Nodes.Look(ctx, api); err != nil {
			return err
		}
		return api.Get(ctx, ocp.ClusterOperatorsPath, &list)
	})
	if err != nil {
		run.Warn("the ClusterOperators cannot be read: %v", err)
	}
	for _, operator := range list.Items {
		run.Nodes.Outcome.ClusterOperators = append(run.Nodes.Outcome.ClusterOperators, settle.Operator{
			Name:     operator.Metadata.Name,
			Problems: append([]string{}, operator.Problems(e.Version)...),
			Stale:    !settle.WrittenAfter(operator.Metadata, run.Journal.Spec.Revision),
		})
	}
}

// Explain implements platform.Extension.
func (e *extension) Explain(run *runs.Journal, started bool) (changes []string, advice []outcome.Hint) {
	if run.Spec.Platform == nil {
		return nil, nil
	}
	// A recovery changes no object back, so OVN's own databases are still valid.
	if network := ocp.NetworkAdvice(e.NetworkType, e.Version, e.Recovery == ""); network != "" && run.Kind != runs.KindRecover {
		advice = append(advice, outcome.Hint{Text: network})
	}
	if !started {
		return e.Changes, advice
	}
	if e.Guard != nil && len(run.Spec.Excluded) > 0 {
		advice = append(advice, outcome.Hintf("The quorum guard is set as it was before, and blocks new members while there are fewer than three. If masters are still to be replaced, "+
			"turn it off meanwhile: in the object etcd/cluster, set spec.%s.%s to true.", overridesField, ocp.GuardOverride))
	}
	for _, m := range run.Spec.Masters {
		if m.WorkDir == "" && !run.Cleaned {
			advice = append(advice, outcome.Hintf("%s.", mountPointAdvice(m.DataDir)))
		}
	}
	return e.Changes, slices.Compact(advice)
}
