package objects

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAudit(t *testing.T) {
	s := startServer(t)
	for key, value := range map[string]string{
		"secrets/a/locked":             "k8s:enc:aescbc:v1:gone:" + strings.Repeat("x", 32),
		"secrets/a/remote":             "k8s:enc:kms:v2:vault:x",
		"pods/a/damaged":               "k8s\x00\xff",
		"example.com/widgets/a/broken": "{",
		"unrelated/key":                "another program's",
	} {
		s.put("/registry/"+key, value)
	}
	a := must(s.snapshot().Audit(t.Context()))
	types := func(u Unread) (names []string) {
		for _, line := range u.Lines() {
			names = append(names, strings.Fields(line)[0])
		}
		return names
	}
	if got := fmt.Sprint(a.Objects, types(a.Locked), types(a.BehindKMS), types(a.Damaged), types(a.Unchecked)); got != "1 [secrets] [secrets] [pods widgets.example.com] [unrelated]" {
		t.Error(got)
	}
}

func TestAnEditKeepsTheEncodingAndTheOtherFields(t *testing.T) {
	s := startServer(t)
	stored := corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "edited", Namespace: "a", UID: "uid"}, Data: map[string]string{"kept": "1", "set": "old"}}
	s.put("/registry/configmaps/a/edited", protobuf("v1", "ConfigMap", &stored))
	s.put("/registry/configmaps/a/locked", "k8s:enc:kms:v2:vault:x")
	edits, unread, err := s.snapshot().Edit(t.Context(), "", func(id ID) Editor {
		if id.Type != "configmaps" {
			return nil
		}
		return func(o *Object) Verdict { return o.Set("new", "data", "set") }
	})
	stored.Data["set"] = "new"
	if err != nil || len(edits) != 1 || string(edits[0].Value) != protobuf("v1", "ConfigMap", &stored) || len(unread) != 1 {
		t.Errorf("got %q, %v and %v", edits, unread, err)
	}
}
