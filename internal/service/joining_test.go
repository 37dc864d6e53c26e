package service

import (
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/launch"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

var members = []snapshot.Member{{Name: "a$(x)", PeerURLs: []string{"https://a:1", "https://a:2"}}, {Name: "b", PeerURLs: []string{"https://b:1"}}}

func etcdPod(container string) string {
	return "apiVersion: v1\nkind: Pod\nmetadata: {name: etcd, namespace: kube-system} # ours\nspec:\n  containers:\n  - {name: sidecar}\n  - {name: etcd, " + container + "}\n"
}

var joinable = []string{
	etcdPod(`command: [etcd, --initial-cluster=b=https://b:1, --name=b]`),
	etcdPod(`command: [etcd], args: [--initial-cluster, "b=https://b:1", --name=b, -initial-cluster-state=new, --initial-cluster-token=stays]`),
	etcdPod(`command: [etcd, --name=b], env: [{name: ETCD_DISCOVERY_SRV, value: example.com}, {name: x, value: z}]`),
	etcdPod(`command: [sh, -ec], args: ["N=b; exec etcd --initial-cluster 'b=https://b:1' --name=$N -initial-cluster-state=new 2>&1"]`),
	`{"apiVersion":"v1","kind":"Pod","metadata":{"name":"etcd","namespace":"kube-system"},"spec":{"containers":[{"name":"etcd","command":["etcd","--name=b"]}]}}`,
}

func TestJoining(t *testing.T) {
	for _, text := range joinable {
		pod, _ := staticpods.Parse("etcd.yaml", []byte(text))
		joining, err := Joining(pod, joinOf(t))
		flags := joining.Flags()
		if err != nil || joins(pod) || !joins(joining) || flags["initial-cluster"] != "a$(x)=https://a:1,a$(x)=https://a:2,b=https://b:1" || flags["name"] != "b" || flags["discovery-srv"] != "" {
			t.Errorf("%s\nbecame %v: %v", text, flags, err)
		}
		if got := string(joining.Text()); strings.Contains(text, "# ours") != strings.Contains(got, "# ours") || strings.Count(got, "initial-cluster=") != 1 {
			t.Errorf("%s\nbecame\n%s", text, got)
		}
	}
	for _, container := range []string{`command: [sh, -c, "export ETCD_INITIAL_CLUSTER_STATE=new; etcd"]`, `command: [etcd, --config-file=/etcd.yaml]`, `image: etcd`} {
		pod, _ := staticpods.Parse("etcd.yaml", []byte(etcdPod(container)))
		if _, err := Joining(pod, joinOf(t)); err == nil {
			t.Errorf("an etcd that would not see its flags passes: %s", container)
		}
	}
}

func FuzzJoining(f *testing.F) {
	for _, text := range joinable {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if pod, err := staticpods.Parse("etcd.yaml", []byte(text)); err == nil {
			if joining, err := Joining(pod, joinOf(t)); err == nil && (!joins(joining) || joining.Image() != pod.Image()) {
				t.Errorf("%q became %q", text, joining.Text())
			}
		}
	})
}

func joins(pod staticpods.Manifest) bool { return pod.Flags()["initial-cluster-state"] == "existing" }

func joinOf(t *testing.T) launch.Join {
	join, err := JoinOf(members)
	if err != nil {
		t.Fatal(err)
	}
	return join
}
