package kube

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Webhook is an admission webhook that refuses writes while it is down.
type Webhook struct {
	// Type and Configuration name the object that has the webhook, as kubectl takes them.
	Type          string `json:"type"`
	Configuration string `json:"configuration"`
	Name          string `json:"name"`
	// Blocks has "leases", "nodes" or both.
	Blocks []string `json:"blocks"`
}

// BlockingWebhooks returns the webhooks of a stored configuration that fail closed, and may be called for a Node or for a Lease in kube-system.
func BlockingWebhooks(kind string, value []byte) (blocking []Webhook) {
	var name string
	var hooks []admissionv1.ValidatingWebhook
	var validating admissionv1.ValidatingWebhookConfiguration
	var mutating admissionv1.MutatingWebhookConfiguration
	switch isMutating := strings.HasPrefix(kind, "mutating"); {
	case isMutating && Decode(value, &mutating) == nil:
		name = mutating.Name
		for _, h := range mutating.Webhooks {
			hooks = append(hooks, admissionv1.ValidatingWebhook{
				Name: h.Name, Rules: h.Rules, FailurePolicy: h.FailurePolicy, NamespaceSelector: h.NamespaceSelector, ObjectSelector: h.ObjectSelector,
			})
		}
	case !isMutating && Decode(value, &validating) == nil:
		name, hooks = validating.Name, validating.Webhooks
	}
	for _, hook := range hooks {
		if blocks := blockedBy(hook); len(blocks) > 0 {
			blocking = append(blocking, Webhook{Type: kind, Configuration: name, Name: hook.Name, Blocks: blocks})
		}
	}
	return blocking
}

func blockedBy(hook admissionv1.ValidatingWebhook) (types []string) {
	if hook.FailurePolicy != nil && *hook.FailurePolicy == admissionv1.Ignore {
		return nil
	}
	system := labels.Set{corev1.LabelMetadataName: metav1.NamespaceSystem}
	if isCalledFor(hook, "coordination.k8s.io", "leases", admissionv1.NamespacedScope) && selects(hook.NamespaceSelector, system) && selects(hook.ObjectSelector, nil) {
		types = append(types, "leases")
	}
	if isCalledFor(hook, "", "nodes", admissionv1.ClusterScope) {
		types = append(types, "nodes")
	}
	return types
}

func isCalledFor(hook admissionv1.ValidatingWebhook, group, resource string, scope admissionv1.ScopeType) bool {
	return slices.ContainsFunc(hook.Rules, func(rule admissionv1.RuleWithOperations) bool {
		inGroup := slices.Contains(rule.APIGroups, group) || slices.Contains(rule.APIGroups, "*")
		ofType := slices.ContainsFunc(rule.Resources, func(r string) bool { return r == resource || r == "*" || r == "*/*" })
		inScope := rule.Scope == nil || *rule.Scope == scope || *rule.Scope == admissionv1.AllScopes
		writes := slices.ContainsFunc(rule.Operations, func(o admissionv1.OperationType) bool { return o != admissionv1.Connect })
		return inGroup && ofType && inScope && writes
	})
}

func selects(selector *metav1.LabelSelector, set labels.Set) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return selector == nil || err != nil || parsed.Matches(set)
}

var downWebhook = regexp.MustCompile(`failed calling webhook "([^"]+)"`)

// DownWebhook returns the name of the webhook that could not be called for a request, or "".
func DownWebhook(err error) string {
	if !errors.As(err, new(*StatusError)) {
		return ""
	}
	if match := downWebhook.FindStringSubmatch(err.Error()); match != nil {
		return match[1]
	}
	return ""
}

// Denied reports whether an admission webhook or policy has answered a request with a refusal, which no retry will change.
func Denied(err error) bool {
	status, ok := errors.AsType[*StatusError](err)
	return ok && (strings.Contains(status.Message, "denied the request") || strings.Contains(status.Message, "denied request"))
}
