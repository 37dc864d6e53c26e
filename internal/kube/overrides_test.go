package kube

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestOtherEtcdOf(t *testing.T) {
	const usual, flag = "--etcd-servers=https://a:2379,https://b:2379", "--etcd-servers-overrides"
	for _, c := range []struct {
		name         string
		command      []string
		all, lasting string
	}{
		{"no override", []string{usual}, "", ""},
		{"an empty one", []string{flag + "=", usual}, "", ""},
		{"Events", []string{usual, flag + "=/events#https://c:2379,events.k8s.io/events#https://c:2379"}, "events, events.events.k8s.io", ""},
		{"a repeated flag", []string{usual, flag + "=/pods#https://c:2379;https://d:2379", flag, "/events#https://c:2379"}, "events, pods", "pods"},
		{"a group", []string{usual, flag + "=coordination.k8s.io/leases#https://c:2379"}, "leases.coordination.k8s.io", "leases.coordination.k8s.io"},
		{"the same etcd", []string{usual, flag + "=/pods#https://b:2379;https://a:2379"}, "", ""},
		{"a shell", []string{"sh", "-c", "exec kube-apiserver " + usual + " " + flag + "='/secrets#https://c:2379' --v=2"}, "secrets", "secrets"},
		{"a value that is known only when it runs", []string{usual, flag + "=$(MORE)"}, "$(MORE)", "$(MORE)"},
	} {
		got := OtherEtcdOf(corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Command: c.command}}}})
		if got.String() != c.all || got.Lasting().String() != c.lasting {
			t.Errorf("%s: got %q, of which %q are lasting", c.name, got, got.Lasting())
		}
	}
}
