package objects

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/etcd-restore/etcd-restore/internal/kube"
)

// shortLived lists the types that expire or are collected within hours, so that their number says nothing of a loss.
var shortLived = []string{
	"events", "leases", "leasecandidates", "masterleases", "peerserverleases",
	"certificatesigningrequests", "podcertificaterequests", "csistoragecapacities",
	"oauthaccesstokens", "oauthauthorizetokens",
}

// isLasting reports whether a key stays until someone deletes it. Keys that are not Kubernetes' own count as lasting.
func isLasting(key string, value []byte) bool {
	kind, _ := split(key)
	// The type is the second part under any --etcd-prefix, and for the API servers' own leases.
	if parts := strings.SplitN(key, "/", 4); kind == "" && len(parts) == 4 {
		kind = parts[2]
	}
	if kind == "pods" || kind == "jobs" {
		// These objects are created and deleted as the load changes, so only their controller is counted.
		var object metav1.PartialObjectMetadata
		return kube.Decode(value, &object) != nil || metav1.GetControllerOfNoCopy(&object) == nil
	}
	return !slices.Contains(shortLived, kind)
}
