package putback

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/etcd-restore/etcd-restore/internal/objects"
)

// guardTypes restrict pods, and so do the network plugins' own kinds of NetworkPolicy.
var guardTypes = []string{
	"limitranges", "egressfirewalls.k8s.ovn.org", "kubearmorpolicies.security.kubearmor.com", "policies.kyverno.io",
	"authorizationpolicies.security.istio.io", "peerauthentications.security.istio.io", "requestauthentications.security.istio.io",
	"authorizationpolicies.policy.linkerd.io", "servers.policy.linkerd.io",
}

// isGuard reports whether a pod would run with fewer restrictions if an object of the type were missing.
func isGuard(typeName string) bool {
	return strings.HasSuffix(objects.Plural(typeName), "networkpolicies") || slices.Contains(guardTypes, typeName)
}

// protects reports whether a guard must be in place before an object that starts pods or sends them traffic.
func protects(guard, other objects.ID) bool {
	if guard.Namespace != "" && guard.Namespace != other.Namespace {
		return false
	}
	return mayRunPods(other.Type) || slices.Contains([]string{autoscalers, "ingresses", "routes"}, other.Type)
}

func (p *pass) checkGuards(it *item) error {
	for _, guard := range p.failedGuards {
		if protects(guard.ID, it.ID) {
			return fmt.Errorf("it is held back, since the %s failed and must be in place first", guard.noun())
		}
	}
	return nil
}

// addGuards chooses the guards of each namespace that gets a workload, so that one which is named alone does not run without them.
func (c *chooser) addGuards(ctx context.Context) error {
	namespaces := map[string]bool{}
	for _, it := range c.chosen {
		if it.stored != nil && it.Namespace != "" && mayRunPods(it.Type) {
			namespaces[it.Namespace] = true
		}
	}
	for namespace := range namespaces {
		for _, entry := range c.byNamespace[namespace] {
			if !isGuard(entry.Type) {
				continue
			}
			guard, err := c.bring(ctx, entry)
			if err != nil {
				return err
			}
			if guard != nil {
				guard.forWorkload = true
			}
		}
	}
	return nil
}

// whySkipGuard keeps a guard that nobody asked for from cutting off pods that run without it.
func (p *pass) whySkipGuard(ctx context.Context, guard *item) (string, error) {
	pods, err := p.api.list(ctx, "api", "v1", "namespaces", p.target(guard.ID).Namespace, "pods")
	if err != nil || !slices.ContainsFunc(pods, func(pod object) bool { return mayCutOff(guard, &pod) }) {
		return "", err
	}
	return "its namespace has pods that run without it; it comes back only if you name it", nil
}

// mayCutOff takes a guard whose selector it cannot read to apply to every pod.
func mayCutOff(guard *item, pod *object) bool {
	if pod.GetDeletionTimestamp() != nil || slices.Contains([]string{"Succeeded", "Failed"}, objects.Text(pod.Object, "status", "phase")) {
		return false
	}
	if guard.Type != "networkpolicies" {
		return true
	}
	var written metav1.LabelSelector
	if runtime.DefaultUnstructuredConverter.FromUnstructured(objects.Map(guard.stored.Object, "spec", "podSelector"), &written) != nil {
		return true
	}
	selector, err := metav1.LabelSelectorAsSelector(&written)
	return err != nil || selector.Matches(labels.Set(pod.GetLabels()))
}
