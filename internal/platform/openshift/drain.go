package openshift

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/ocp"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
)

// Examine implements platform.Platform.
func (Platform) Examine(ctx context.Context, api *kube.Client) checks.Judge {
	guard := readGuard(ctx, api)
	if guard == nil {
		return nil
	}
	return func(e checks.Examination, etcdHint func(*cluster.Master) outcome.Hint, f *checks.Findings) {
		checkDrain(*guard, e, etcdHint, f)
	}
}

// readGuard returns nil if the cluster has no quorum guard.
func readGuard(ctx context.Context, api *kube.Client) *ocp.Guard {
	for _, namespace := range ocp.GuardNamespaces {
		var budgets struct {
			Items []struct {
				Metadata metav1.ObjectMeta
				Spec     struct{ Selector *metav1.LabelSelector }
				Status   struct{ DisruptionsAllowed int32 }
			}
		}
		if path := "/namespaces/" + namespace + "/poddisruptionbudgets"; api.Get(ctx, "/apis/policy/v1"+path, &budgets) != nil {
			_ = api.Get(ctx, "/apis/policy/v1beta1"+path, &budgets) // Before 4.8.
		}
		for _, budget := range budgets.Items {
			var pods corev1.PodList
			selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
			if err != nil || !ocp.IsGuardBudget(budget.Metadata.Name) ||
				api.Get(ctx, "/api/v1/namespaces/"+namespace+"/pods?labelSelector="+url.QueryEscape(selector.String()), &pods) != nil {
				continue
			}
			guard := &ocp.Guard{Budget: budget.Metadata.Name, Allowed: budget.Status.DisruptionsAllowed, Pods: pods.Items, Statuses: map[string]ocp.Conditions{}}
			for name, path := range ocp.DrainWatchers {
				var object ocp.ClusterOperator
				if api.Get(ctx, path, &object) == nil {
					guard.Statuses[name] = object.Status.Conditions
				}
			}
			return guard
		}
	}
	return nil
}

// checkDrain finds the member that keeps another master from being drained. In a healthy upgrade the budget
// is used up too, but by the very master that is being drained.
func checkDrain(guard ocp.Guard, d checks.Examination, etcdHint func(*cluster.Master) outcome.Hint, f *checks.Findings) {
	var waiting []string
	var blockers []corev1.Node
	for _, node := range d.API.Masters {
		if ready := guard.ReadyOn(node.Name); !ready {
			blockers = append(blockers, node)
		} else if node.Spec.Unschedulable || ocp.Draining(node.Annotations) {
			waiting = append(waiting, node.Name)
		}
	}
	stale := ""
	if gone := guard.BlamedAndGone(); len(gone) > 0 {
		stale = fmt.Sprintf("the status of %s is stale: it blames the pod %s, which no longer exists", gone[0].Object, gone[0].Pod)
	}
	if guard.Allowed > 0 || len(waiting) == 0 {
		blockers = nil
	}
	for _, node := range blockers {
		member, hint := "its etcd member is healthy", outcome.Hintf("fix the problem that the node reports; see: %s", outcome.Command("oc describe node %s", node.Name))
		if m := d.Master(node.Name); m == nil {
			member, hint = "the master cannot be reached", outcome.Hintf("bring that master back; see: %s", outcome.Command("oc describe node %s", node.Name))
		} else if !m.HasQuorum() {
			member, hint = "its etcd member does not serve", etcdHint(m)
		}
		lines := []string{
			fmt.Sprintf("this master blocks the drain of %s: the PodDisruptionBudget %s allows no disruption, as this master has no ready guard pod; %s", strings.Join(waiting, ", "), guard.Budget, member),
			"the node itself reports: " + nodeReport(node), stale,
		}
		f.Fault(checks.DrainBlocked, node.Name, hint, "%s", strings.TrimSpace(strings.Join(lines, "\n")))
	}
	if stale == "" || len(blockers) > 0 {
		return
	}
	for _, node := range d.API.Masters {
		if report := ocp.NodeError(node.Annotations); report != "" {
			f.Fault(checks.DrainBlocked, node.Name, outcome.Hintf("fix the problem that the node reports; see: %s", outcome.Command("oc describe node %s", node.Name)), "%s\nthe node itself reports: %s", stale, report)
			return
		}
	}
	f.Advise(checks.DrainBlocked, "", outcome.Hintf("check whether the status clears: %s", outcome.Command("oc get clusteroperators")), "%s", stale)
}

func nodeReport(node corev1.Node) string {
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue {
			return cmp.Or(ocp.NodeError(node.Annotations), "not Ready: "+c.Message)
		}
	}
	return cmp.Or(ocp.NodeError(node.Annotations), ocp.Updating(node.Annotations), "no error")
}
