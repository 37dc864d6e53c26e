package objects

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/kube"
)

var keys = map[string][2]string{
	"/registry/pods/default/a":                         {"pods", "default/a"},
	"/registry/minions/master-0":                       {"nodes", "master-0"},
	"/registry/services/specs/default/a":               {"services", "default/a"},
	"/registry/services/endpoints/default/a":           {"endpoints", "default/a"},
	"/registry/cert-manager.io/certificates/default/a": {"certificates.cert-manager.io", "default/a"},
	"/registry-2/pods/default/a":                       {},
	"/registry/masterleases/10.0.0.1":                  {},
	"/registry/health":                                 {},
	"/calico/pools/a":                                  {},
	"compact_rev_key":                                  {},
}

func TestSplit(t *testing.T) {
	for key, want := range keys {
		if kind, name := usual.split(key); [2]string{kind, name} != want {
			t.Errorf("%s: got %q, %q; want %q", key, kind, name, want)
		}
	}
}

func FuzzSplit(f *testing.F) {
	for key := range keys {
		f.Add(key)
	}
	f.Fuzz(func(t *testing.T, key string) {
		if kind, name := usual.split(key); strings.Contains(kind, "/") || kind != "" && !strings.HasSuffix(key, "/"+name) {
			t.Errorf("%q became %q, %q", key, kind, name)
		}
	})
}

func TestTheNewestAPIServerGivesTheVersion(t *testing.T) {
	s := newSummarizer(usual, kube.Keyring{})
	for i, tag := range []string{"v1.34.9", "v1.34.10", "latest", "v1.33.11"} {
		pod := `{"spec": {"containers": [{"name": "kube-apiserver", "image": "kube-apiserver:` + tag + `"}]}}`
		s.add(fmt.Sprint("/registry/pods/kube-system/kube-apiserver-", i), []byte(pod))
	}
	if s.KubernetesVersion != "1.34.10" {
		t.Errorf("got %s", s.KubernetesVersion)
	}
}

func TestNodesThatCannotBeReadAreCounted(t *testing.T) {
	s := newSummarizer(usual, kube.Keyring{})
	s.add("/registry/minions/a", []byte(`{"metadata": {"name": "a", "labels": {"node-role.kubernetes.io/master": ""}}, "spec": {"unschedulable": true}}`))
	s.add("/registry/minions/b", []byte("k8s:enc:aescbc:v1:key1:opaque"))
	s.add("/registry/minions/c", []byte("k8s\x00\xff"))
	if !slices.Equal(s.Nodes, []Node{{Name: "a", Master: true, Cordoned: true, Object: s.Nodes[0].Object}}) || s.UnreadNodes != 2 || s.Counts["nodes"] != 3 {
		t.Errorf("got %+v", s.Summary)
	}
}
