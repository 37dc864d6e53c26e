package cluster

import (
	"fmt"
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/kube"
)

// One that is missed would stay up through a restore.
func TestAPIServersAreFoundByPodOrLease(t *testing.T) {
	var servers kube.APIServers
	servers.Add(kube.DefaultPrefix, "/registry/"+kube.APIServerLeases+"10.1.10.31", nil)
	servers.Add(kube.DefaultPrefix, "/registry/"+kube.APIServerLeases+"10.1.10.3", nil)
	servers.Add(kube.DefaultPrefix, "/registry/"+kube.APIServerPods+"one", []byte(`{"metadata":{"annotations":{"kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint":"10.1.10.3:443"}},"spec":{"nodeName":"one"}}`))
	servers.Add(kube.DefaultPrefix, "/registry/"+kube.APIServerPods+"exporter", []byte(`{"spec":{"nodeName":"worker"},"status":{"hostIP":"10.1.10.9"}}`))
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
