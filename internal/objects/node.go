package objects

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/etcd-restore/etcd-restore/internal/ocp"
)

// Node is a Node object.
type Node struct {
	Name     string `json:"name"`
	Master   bool   `json:"master"`
	Cordoned bool   `json:"cordoned"`
	Deleting bool   `json:"deleting"`
	// Updating says what OpenShift's machine-config operator is doing with it, if anything.
	Updating string `json:"updating,omitempty"`
	// Silent is true if the node controller has found that its kubelet does not report.
	Silent bool `json:"-"`
	// Object has the name, UID, labels, annotations and spec.
	Object *corev1.Node `json:"-"`
}

// NodeOf describes a Node.
func NodeOf(node corev1.Node) Node {
	_, controlPlane := node.Labels["node-role.kubernetes.io/control-plane"]
	_, master := node.Labels["node-role.kubernetes.io/master"]
	silent := slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionUnknown
	})
	return Node{
		Name: node.Name, Master: controlPlane || master, Cordoned: node.Spec.Unschedulable,
		Deleting: node.DeletionTimestamp != nil, Updating: ocp.Updating(node.Annotations), Silent: silent,
		Object: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name, UID: node.UID, Labels: node.Labels, Annotations: node.Annotations}, Spec: node.Spec},
	}
}
