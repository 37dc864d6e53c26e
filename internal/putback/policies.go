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

// policyTypes restrict pods, and so do the network plugins' own kinds of NetworkPolicy.
var policyTypes = []string{
	"limitranges", "egressfirewalls.k8s.ovn.org", "kubearmorpolicies.security.kubearmor.com", "policies.kyverno.io",
	"authorizationpolicies.security.istio.io", "peerauthentications.security.istio.io", "requestauthentications.security.istio.io",
	"authorizationpolicies.policy.linkerd.io", "servers.policy.linkerd.io",
}

// isPolicy reports whether a pod would run with fewer restrictions if an object of the type were missing.
func isPolicy(typeName string) bool {
	return strings.HasSuffix(objects.Plural(typeName), "networkpolicies") || slices.Contains(policyTypes, typeName)
}

// protects reports whether a policy must exist before an object that starts pods or sends them traffic.
func protects(policy, other objects.ID) bool {
	if policy.Namespace != "" && policy.Namespace != other.Namespace {
		return false
	}
	return mayRunPods(other.Type) || slices.Contains([]string{autoscalers, "ingresses", "routes"}, other.Type)
}

func (p *pass) checkPolicies(it *item) error {
	for _, policy := range p.failedPolicies {
		if protects(policy.ID, it.ID) {
			return fmt.Errorf("%w, because the %s failed and must exist first", errHeldBack, policy.noun())
		}
	}
	return nil
}

// addPolicies chooses the policies of each namespace that gets a workload, so that no workload runs without them.
func (c *chooser) addPolicies(ctx context.Context) error {
	namespaces := map[string]bool{}
	for _, it := range c.chosen {
		if it.stored != nil && it.Namespace != "" && mayRunPods(it.Type) {
			namespaces[it.Namespace] = true
		}
	}
	for namespace := range namespaces {
		for _, entry := range c.byNamespace[namespace] {
			if !isPolicy(entry.Type) {
				continue
			}
			policy, err := c.chooseImplied(ctx, entry)
			if err != nil {
				return err
			}
			if policy != nil {
				policy.forWorkload = true
			}
		}
	}
	return nil
}

// whySkipPolicy skips a policy that the command did not ask for, if it might block pods that are running.
func (p *pass) whySkipPolicy(ctx context.Context, policy *item) (*skip, error) {
	pods, err := p.api.list(ctx, coreResource("pods"), p.target(policy.ID).Namespace)
	if err != nil || !slices.ContainsFunc(pods, func(pod object) bool { return mayBlock(policy, &pod) }) {
		return nil, err
	}
	return skipBlocksPods, nil
}

// mayBlock assumes that a policy applies to every pod if its selector cannot be read.
func mayBlock(policy *item, pod *object) bool {
	if pod.GetDeletionTimestamp() != nil || slices.Contains([]string{"Succeeded", "Failed"}, objects.Text(pod.Object, "status", "phase")) {
		return false
	}
	if policy.Type != "networkpolicies" {
		return true
	}
	var written metav1.LabelSelector
	if runtime.DefaultUnstructuredConverter.FromUnstructured(objects.Map(policy.stored.Object, "spec", "podSelector"), &written) != nil {
		return true
	}
	selector, err := metav1.LabelSelectorAsSelector(&written)
	return err != nil || selector.Matches(labels.Set(pod.GetLabels()))
}
