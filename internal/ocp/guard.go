package ocp

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// BootstrapMember is the name of the installer's member, which the operator is meant to remove.
const BootstrapMember = "etcd-bootstrap"

// GuardNamespaces may hold the quorum guard's disruption budget. It moved to the first in 4.6.
var GuardNamespaces = []string{"openshift-etcd", "openshift-machine-config-operator"}

// DrainWatchers are the objects whose conditions report a failing drain, by their names in oc.
var DrainWatchers = map[string]string{
	"clusteroperator/machine-config": ClusterOperatorsPath + "/machine-config",
	"clusteroperator/etcd":           ClusterOperatorsPath + "/etcd",
	"machineconfigpool/master":       "/apis/machineconfiguration.openshift.io/v1/machineconfigpools/master",
}

// Guard is the disruption budget that keeps a drain from costing etcd its quorum. Each master has a pod that is ready while its member is.
type Guard struct {
	Budget  string
	Allowed int32
	Pods    []corev1.Pod
	// Statuses has the conditions of each of DrainWatchers.
	Statuses map[string]Conditions
}

// IsGuardBudget reports whether a PodDisruptionBudget's name is that of the quorum guard.
func IsGuardBudget(name string) bool { return name == "etcd-guard-pdb" || name == "etcd-quorum-guard" }

// ReadyOn reports whether a node has a guard pod that counts towards the budget.
func (g Guard) ReadyOn(node string) bool {
	return slices.ContainsFunc(g.Pods, func(pod corev1.Pod) bool {
		return pod.Spec.NodeName == node && pod.DeletionTimestamp == nil &&
			slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue })
	})
}

// Blame is a pod that an object's status names.
type Blame struct{ Object, Pod string }

var guardPod = regexp.MustCompile(`\betcd-(quorum-)?guard-[a-z0-9.-]*[a-z0-9]`)

// BlamedAndGone finds complaints about guard pods that no longer exist.
func (g Guard) BlamedAndGone() (gone []Blame) {
	for _, object := range slices.Sorted(maps.Keys(g.Statuses)) {
		for _, c := range g.Statuses[object] {
			for _, name := range guardPod.FindAllString(c.Message, -1) {
				exists := slices.ContainsFunc(g.Pods, func(pod corev1.Pod) bool { return pod.Name == name })
				if strings.HasSuffix(c.Type, "Degraded") && c.Status == "True" && !exists && !IsGuardBudget(name) {
					gone = append(gone, Blame{object, name})
				}
			}
		}
	}
	return gone
}
