package objects

import (
	"regexp"
	"slices"
	"strings"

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
	// Address is its first internal IP address. It, KubeletVersion and Runtime are as its kubelet last reported them.
	Address        string `json:"-"`
	KubeletVersion string `json:"-"`
	Runtime        string `json:"-"`
	// System is its operating system, as its kubelet names it.
	System string `json:"-"`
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
	var address string
	if i := slices.IndexFunc(node.Status.Addresses, func(a corev1.NodeAddress) bool { return a.Type == corev1.NodeInternalIP }); i >= 0 {
		address = node.Status.Addresses[i].Address
	}
	return Node{
		Address: address, KubeletVersion: node.Status.NodeInfo.KubeletVersion, Runtime: node.Status.NodeInfo.ContainerRuntimeVersion, System: node.Status.NodeInfo.OSImage,
		Name: node.Name, Master: controlPlane || master, Cordoned: node.Spec.Unschedulable,
		Deleting: node.DeletionTimestamp != nil, Updating: ocp.Updating(node.Annotations), Silent: silent,
		Object: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name, UID: node.UID, Labels: node.Labels, Annotations: node.Annotations}, Spec: node.Spec},
	}
}

// RuntimeEndpoint is the socket of the node's container runtime. Where kubeadm has not recorded it, it is the runtime's usual one.
func (n Node) RuntimeEndpoint() string {
	if n.Object != nil {
		if socket := n.Object.Annotations["kubeadm.alpha.kubernetes.io/cri-socket"]; socketURL.MatchString(socket) {
			return socket
		}
	}
	switch runtime, _, _ := strings.Cut(n.Runtime, "://"); runtime {
	case "cri-o":
		return "unix:///var/run/crio/crio.sock"
	case "docker":
		return "unix:///var/run/cri-dockerd.sock"
	}
	return "unix:///run/containerd/containerd.sock"
}

// socketURL admits nothing that would be a second flag on the kubelet's command line. A kubelet may set its own Node's annotations.
var socketURL = regexp.MustCompile(`^unix:///[\w./-]+$`)

// HasCloudProvider reports whether the kubelet leaves the Node to a cloud's controller. Only such a kubelet sets this annotation.
func (n Node) HasCloudProvider() bool {
	return n.Object != nil && n.Object.Spec.ProviderID != "" && n.Object.Annotations["alpha.kubernetes.io/provided-node-ip"] != ""
}
