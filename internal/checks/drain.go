package checks

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/etcd-restore/etcd-restore/internal/ocp"
)

// IsReady reports what a Node says of itself.
func IsReady(node corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// drain finds the member that keeps another master from being drained. In a sound upgrade the budget
// is used up too, but by the very master that is being drained.
func (d *diagnosis) drain() {
	if d.API == nil || d.API.Guard == nil {
		return
	}
	guard := d.API.Guard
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
		member, hint := "its member is healthy", "mend what the node reports; see: oc describe node "+node.Name
		if m := d.Master(node.Name); m == nil {
			member, hint = "it cannot be reached", "bring that master back; see: oc describe node "+node.Name
		} else if !m.HasQuorum() {
			member, hint = "its member does not serve", d.etcdCure(m)
		}
		lines := []string{
			fmt.Sprintf("it blocks the drain of %s: the budget %s allows no disruption, as this master has no ready guard pod; %s", strings.Join(waiting, ", "), guard.Budget, member),
			"the node itself reports: " + nodeReport(node), stale,
		}
		d.Fault(DrainBlocked, node.Name, hint, "%s", strings.TrimSpace(strings.Join(lines, "\n")))
	}
	if stale == "" || len(blockers) > 0 {
		return
	}
	for _, node := range d.API.Masters {
		if report := ocp.NodeError(node.Annotations); report != "" {
			d.Fault(DrainBlocked, node.Name, "mend what the node reports; see: oc describe node "+node.Name, "%s\nthe node itself reports: %s", stale, report)
			return
		}
	}
	d.Advise(DrainBlocked, "", "see whether it clears: oc get clusteroperators", "%s", stale)
}

func nodeReport(node corev1.Node) string {
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue {
			return cmp.Or(ocp.NodeError(node.Annotations), "not Ready: "+c.Message)
		}
	}
	return cmp.Or(ocp.NodeError(node.Annotations), ocp.Updating(node.Annotations), "no error")
}
