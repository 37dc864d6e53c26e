package cluster

import (
	"fmt"
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/kube"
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
		want     Role
	}{
		"an etcd host":                {pods{staticpods.Etcd: pod("etcd", "-a")}, false, EtcdOnly},
		"a master with only its etcd": {pods{staticpods.Etcd: pod("etcd", "-a")}, true, Stacked},
		"a master without its etcd":   {using("https://127.0.0.1:2379"), true, Stacked},
		"etcd as a service beside it": {using("https://10.1.10.2:2379,https://10.1.10.3:2379"), true, Stacked},
		"etcd elsewhere":              {using("https://10.1.10.31:2379"), true, APIOnly},
		"nothing":                     {pods{}, false, Stacked},
	} {
		if got := roleOf(c.pods, c.hasAdmin); got != c.want {
			t.Errorf("%s has the role %d, want %d", name, got, c.want)
		}
	}
}

// One that is missed would stay up through a restore.
func TestAPIServersAreFoundByPodOrLease(t *testing.T) {
	var servers kube.APIServers
	servers.Add(kube.APIServerLeases+"10.1.10.31", nil)
	servers.Add(kube.APIServerLeases+"10.1.10.3", nil)
	servers.Add(kube.APIServerPods+"one", []byte(`{"metadata":{"annotations":{"kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint":"10.1.10.3:443"}},"spec":{"nodeName":"one"}}`))
	servers.Add(kube.APIServerPods+"exporter", []byte(`{"spec":{"nodeName":"worker"},"status":{"hostIP":"10.1.10.9"}}`))
	if got := fmt.Sprint(servers.List()); got != "[{one 10.1.10.3:443} { 10.1.10.31:443}]" {
		t.Errorf("got %s", got)
	}
}

func FuzzParseMachine(f *testing.F) {
	f.Add("clock 1700000000\nhostname a\naddress 10.1.10.31\naddress fe80::1\nnameserver 10.0.0.53\nproxy kube-proxy\n")
	asked := time.Unix(1700000000, 0)
	f.Fuzz(func(t *testing.T, text string) {
		m := parseMachine(text, asked, asked.Add(time.Second))
		for _, address := range m.Reachable() {
			if m.Lacks(address) {
				t.Errorf("it has %s, and lacks it", address)
			}
		}
		if m.LeastAhead > m.MostAhead {
			t.Errorf("its clock is %s to %s ahead", m.LeastAhead, m.MostAhead)
		}
	})
}
