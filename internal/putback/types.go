package putback

import (
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/objects"
)

const (
	statefulSets = "statefulsets"
	autoscalers  = "horizontalpodautoscalers"
	apiServices  = "apiservices.apiregistration.k8s.io"
)

// workloadTypes are the built-in types that run pods.
var workloadTypes = []string{
	"deployments", statefulSets, "daemonsets", "replicasets", "replicationcontrollers", "deploymentconfigs", "jobs", "cronjobs", "pods", "builds",
}

// isCustom reports whether a CRD defines the type.
func isCustom(typeName string) bool {
	return strings.Contains(typeName, ".") && typeName != objects.Definitions && typeName != apiServices
}

// mayRunPods counts custom resources, since their operators may make any workload.
func mayRunPods(typeName string) bool {
	return slices.Contains(workloadTypes, typeName) || isCustom(typeName) && !isGuard(typeName)
}
