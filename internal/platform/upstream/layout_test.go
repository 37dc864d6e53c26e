package upstream

import (
	"fmt"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

func TestAMasterThatLostManifestsIsNotHalfOfExternalEtcd(t *testing.T) {
	pod := func(name, flags string) staticpods.Manifest {
		m, err := staticpods.Parse(name, fmt.Appendf(nil, "{kind: Pod, metadata: {name: %[1]s, namespace: kube-system}, spec: {containers: [{name: %[1]s, command: [x, %s]}]}}", name, flags))
		if err != nil {
			t.Fatal(err)
		}
		return m
	}
	type pods = map[staticpods.Component]staticpods.Manifest
	using := func(servers string) pods {
		return pods{staticpods.APIServer: pod("kube-apiserver", `--advertise-address=10.1.10.3, "--etcd-servers=`+servers+`"`)}
	}
	for name, c := range map[string]struct {
		pods     pods
		hasAdmin bool
		want     cluster.Role
	}{
		"an etcd host":                {pods{staticpods.Etcd: pod("etcd", "-a")}, false, cluster.EtcdOnly},
		"a master with only its etcd": {pods{staticpods.Etcd: pod("etcd", "-a")}, true, cluster.Stacked},
		"a master without its etcd":   {using("https://127.0.0.1:2379"), true, cluster.Stacked},
		"etcd as a service beside it": {using("https://10.1.10.2:2379,https://10.1.10.3:2379"), true, cluster.Stacked},
		"etcd elsewhere":              {using("https://10.1.10.31:2379"), true, cluster.APIOnly},
		"nothing":                     {pods{}, false, cluster.Stacked},
	} {
		if got := roleOf(&cluster.Master{Pods: c.pods}, c.hasAdmin); got != c.want {
			t.Errorf("%s has the role %d, want %d", name, got, c.want)
		}
	}
}

func etcdPod(t *testing.T, flags string) map[staticpods.Component]staticpods.Manifest {
	t.Helper()
	pod, err := staticpods.Parse("etcd.yaml", fmt.Appendf(nil, `
kind: Pod
metadata: {name: etcd, namespace: kube-system}
spec:
  containers:
  - name: etcd
    command: [etcd, --name=a, "--initial-advertise-peer-urls=https://[fd00::1]:2380", "--advertise-client-urls=https://[fd00::1]:2379", %s]
    volumeMounts: [{name: data, mountPath: /var/lib/etcd}, {name: wal, mountPath: /wal}]
  volumes: [{name: data, hostPath: {path: /data/etcd}}, {name: wal, hostPath: {path: /ssd}}]`, flags))
	if err != nil {
		t.Fatal(err)
	}
	return map[staticpods.Component]staticpods.Manifest{staticpods.Etcd: pod}
}

func TestLayoutMapsPathsThroughMounts(t *testing.T) {
	for flags, want := range map[string]string{
		"--data-dir=/var/lib/etcd":                                     "data /data/etcd, log .",
		"--data-dir, /var/lib/etcd/a/":                                 "data /data/etcd/a, log .",
		"--data-dir=/var/lib/etcd, --wal-dir=/wal/a":                   "data /data/etcd, log /ssd/a.",
		"--data-dir=/var/lib/etcd, --wal-dir=/var/lib/etcd/member/wal": "data /data/etcd, log .",
		"--data-dir=/var/lib/etcd-other":                               "does not mount",
		"--data-dir=/var/lib/etcd, --wal-dir=/tmp":                     "does not mount",
		"--data-dir=/var/lib/etcd, --wal-dir=/var/lib/etcd/member/x":   "unusual",
		"--data-dir=/var/lib/etcd/$(NODE)":                             "variable",
		"--config-file=/etc/etcd.yaml":                                 "from /etc/etcd.yaml, which is missing",
	} {
		_, layout, err := ReadLayout(&cluster.Master{Pods: etcdPod(t, flags)})
		got := fmt.Sprintf("data %s, log %s.", layout.DataDir, layout.WALDir)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", flags, got, want)
		}
	}
}

func FuzzParseInitialCluster(f *testing.F) {
	f.Add("a=https://10.0.0.1:2380,a=https://[fd00::1]:2380, b=,=,c=http://c")
	f.Fuzz(func(t *testing.T, list string) {
		for _, m := range parseInitialCluster(list) {
			if len(m.PeerURLs) == 0 || !cluster.SameMember(m, m) {
				t.Errorf("%+v has no usable address", m)
			}
		}
	})
}
