package main

import (
	operatorv1 "github.com/openshift/api/operator/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// An operand is a static pod that an operator rolls out.
type operand struct {
	Name     string // also the name of its ClusterOperator
	Kind     string
	resource string
	podName  string
	// Each revision has a copy of these. The pod's configmap comes first.
	revisioned resourceNames
	// These go to the certs folder, which all revisions share.
	certs resourceNames
}

type resourceNames struct{ configMaps, secrets []string }

var (
	etcd = operand{
		Name: "etcd", Kind: "Etcd", resource: "etcds", podName: "etcd",
		revisioned: resourceNames{[]string{"etcd-pod", "etcd-endpoints", "etcd-all-bundles"}, []string{"etcd-all-certs"}},
		certs:      resourceNames{[]string{"etcd-scripts", "etcd-all-bundles"}, []string{"etcd-all-certs"}},
	}
	apiServer = operand{
		Name: "kube-apiserver", Kind: "KubeAPIServer", resource: "kubeapiservers", podName: "kube-apiserver",
		revisioned: resourceNames{
			[]string{"kube-apiserver-pod", "etcd-serving-ca", "sa-token-signing-certs"},
			[]string{"etcd-client", "encryption-config"},
		},
		certs: resourceNames{
			[]string{"client-ca"},
			[]string{"node-kubeconfigs", "serving-certkey", "kubelet-client", "bound-service-account-signing-key"},
		},
	}
	controllerManager = operand{
		Name: "kube-controller-manager", Kind: "KubeControllerManager", resource: "kubecontrollermanagers",
		podName: "kube-controller-manager",
		revisioned: resourceNames{
			[]string{"kube-controller-manager-pod", "controller-manager-kubeconfig", "serviceaccount-ca"},
			[]string{"service-account-private-key", "serving-cert"},
		},
		certs: resourceNames{secrets: []string{"kube-controller-manager-client-cert-key", "csr-signer"}},
	}
	scheduler = operand{
		Name: "kube-scheduler", Kind: "KubeScheduler", resource: "kubeschedulers", podName: "openshift-kube-scheduler",
		revisioned: resourceNames{
			[]string{"kube-scheduler-pod", "scheduler-kubeconfig", "serviceaccount-ca"},
			[]string{"serving-cert"},
		},
		certs: resourceNames{secrets: []string{"kube-scheduler-client-cert-key"}},
	}
	operands = []operand{etcd, apiServer, controllerManager, scheduler}
)

func (o operand) namespace() string    { return "openshift-" + o.Name }
func (o operand) podConfigMap() string { return o.Name + "-pod" }
func (o operand) certDir() string      { return o.Name + "-certs" }

func (o operand) mirrorPod(node string) string { return o.podName + "-" + node }

func (o operand) operatorResource() schema.GroupVersionResource {
	return operatorv1.GroupVersion.WithResource(o.resource)
}

// files is the data of one configmap or secret.
type files = map[string]string

// resources holds configmaps and secrets by name.
type resources struct{ ConfigMaps, Secrets map[string]files }

func (r resources) pick(names resourceNames) resources {
	picked := resources{map[string]files{}, map[string]files{}}
	for _, name := range names.configMaps {
		picked.ConfigMaps[name] = r.ConfigMaps[name]
	}
	for _, name := range names.secrets {
		picked.Secrets[name] = r.Secrets[name]
	}
	return picked
}
