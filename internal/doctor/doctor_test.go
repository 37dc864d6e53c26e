package doctor

import (
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/etcd"
)

func TestNeverHealthyBesideAnEtcdThatIsDown(t *testing.T) {
	var warning checks.Findings
	warning.Warn(checks.Ports, "a", "nothing can be tried from there")
	d := conclude(&cluster.Facts{}, []Master{{Name: "a", Etcd: "leader"}, {Name: "b", Etcd: "down"}}, warning)
	if d.Healthy || d.Verdict() == nil || d.Findings[0].Node != "b" {
		t.Errorf("got %+v", d)
	}
}

func TestAnEtcdThatWasNotAskedIsNotDown(t *testing.T) {
	var x examiner
	if got := x.etcdState(&cluster.Master{EtcdServers: []etcd.Endpoint{{URL: "https://127.0.0.1:2379"}}}); got != "unknown" {
		t.Errorf("an etcd that is no static pod is %q", got)
	}
	if got := x.etcdState(&cluster.Master{Layout: cluster.Layout{ClientURL: "https://127.0.0.1:2379"}}); got != "down" {
		t.Errorf("a static pod that does not answer is %q", got)
	}
}
