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
// The objects of every cluster in the etcd count, since a backup holds them all.
func (k Keyspace) isLasting(key string, value []byte) bool {
	_, relative := k.locate(key)
	kind, _ := splitRelative(relative)
	if kind == "" {
		kind, _, _ = strings.Cut(relative, "/") // The API servers' own leases are not objects.
	}
	if kind == "pods" || kind == "jobs" {
		// These objects are created and deleted as the load changes, so only their controller is counted.
		var object metav1.PartialObjectMetadata
		return kube.Decode(value, &object) != nil || metav1.GetControllerOfNoCopy(&object) == nil
	}
	return !slices.Contains(shortLived, kind)
}
