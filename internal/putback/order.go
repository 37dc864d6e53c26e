package putback

import (
	"cmp"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/objects"
)

const otherTypes = "*"

// order has what is needed before what needs it. Secrets and claims come before custom resources, whose
// operators would create new ones. Quotas and webhooks come last, since they reject later objects until they work.
var order = strings.Fields(objects.Namespaces + " " + objects.Definitions + `
	storageclasses volumeattributesclasses priorityclasses runtimeclasses ingressclasses clusterroles clusterrolebindings
	persistentvolumes serviceaccounts secrets configmaps persistentvolumeclaims roles rolebindings
	limitranges networkpolicies services endpoints endpointslices imagestreams
	*
	deployments statefulsets daemonsets replicasets replicationcontrollers deploymentconfigs jobs cronjobs pods
	horizontalpodautoscalers poddisruptionbudgets ingresses routes resourcequotas
	apiservices.apiregistration.k8s.io validatingadmissionpolicies validatingadmissionpolicybindings
	mutatingwebhookconfigurations validatingwebhookconfigurations`)

func inOrder(a, b *item) int {
	// Within one place in the order, an object comes before its owner, or the operator would create a new one.
	return cmp.Or(place(a)-place(b), b.depth-a.depth, a.Compare(b.ID))
}

// place puts other projects' policies and autoscalers with the built-in ones.
func place(it *item) int {
	if at := slices.Index(order, it.Type); at >= 0 {
		return at
	}
	if isPolicy(it.Type) {
		return slices.Index(order, "networkpolicies")
	}
	if it.stored != nil {
		if _, target := scaleTarget(it.stored.Object); target != "" {
			return slices.Index(order, autoscalers)
		}
	}
	return slices.Index(order, otherTypes)
}
