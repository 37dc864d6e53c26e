package kube

import (
	"fmt"
	"strings"
	"testing"
)

func TestBlockingWebhooks(t *testing.T) {
	const everything = `"rules": [{"apiGroups": ["*"], "resources": ["*"], "operations": ["*"]}]`
	for hook, want := range map[string]string{
		everything: "leases nodes",
		everything + `, "failurePolicy": "Ignore"`:                     "",
		everything + `, "objectSelector": {"matchLabels": {"a": "b"}}`: "nodes",
		everything + `, "namespaceSelector": {"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["kube-system"]}]}`: "nodes",
		`"rules": [{"apiGroups": ["*"], "resources": ["*"], "operations": ["UPDATE"], "scope": "Namespaced"}]`:                                               "leases",
		`"rules": [{"apiGroups": [""], "resources": ["pods", "nodes/status"], "operations": ["*"]}]`:                                                         "",
		`"rules": [{"apiGroups": ["*"], "resources": ["*/*"], "operations": ["CONNECT"]}]`:                                                                   "",
	} {
		for _, kind := range []string{"validatingwebhookconfigurations", "mutatingwebhookconfigurations"} {
			var got string
			for _, found := range BlockingWebhooks(kind, fmt.Appendf(nil, `{"metadata": {"name": "policy"}, "webhooks": [{"name": "a.example", %s}]}`, hook)) {
				if got = strings.Join(found.Blocks, " "); found.Type != kind || found.Configuration != "policy" || found.Name != "a.example" {
					t.Errorf("got %+v", found)
				}
			}
			if got != want {
				t.Errorf("%s blocks %q, want %q", hook, got, want)
			}
		}
	}
}
