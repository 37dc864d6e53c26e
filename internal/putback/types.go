package putback

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/etcd-restore/etcd-restore/internal/objects"
)

const (
	statefulSets = "statefulsets"
	autoscalers  = "horizontalpodautoscalers"
	apiServices  = "apiservices.apiregistration.k8s.io"
)

var (
	namespaceKind  = schema.GroupVersionKind{Version: "v1", Kind: "Namespace"}
	claimKind      = schema.GroupVersionKind{Version: "v1", Kind: "PersistentVolumeClaim"}
	definitionKind = schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}

	autoscalerResource = schema.GroupVersionResource{Group: "autoscaling", Version: "v1", Resource: autoscalers}
)

// coreResource is a resource that every cluster serves, so it needs no discovery.
func coreResource(name string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Version: "v1", Resource: name}
}

// workloadTypes are the built-in types that run pods.
var workloadTypes = []string{
	"deployments", statefulSets, "daemonsets", "replicasets", "replicationcontrollers", "deploymentconfigs", "jobs", "cronjobs", "pods", "builds",
}

// isCustom reports whether a CRD defines the type.
func isCustom(typeName string) bool {
	return strings.Contains(typeName, ".") && typeName != objects.Definitions && typeName != apiServices
}

// mayRunPods counts custom resources, since their operators may create any workload.
func mayRunPods(typeName string) bool {
	return slices.Contains(workloadTypes, typeName) || isCustom(typeName) && !isPolicy(typeName)
}
