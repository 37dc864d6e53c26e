package scenarios

import (
	"testing"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
	"github.com/etcd-restore/etcd-restore/internal/checks"
)

func TestAnAPIServerWithItsOwnPrefix(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1, EtcdPrefix: "/clusters/blue"})
	n, ctx := s.Nodes[0], t.Context()
	store := func(key, value string) {
		_, err := n.Etcd().Put(ctx, key, value)
		s.check(err)
	}
	const formerAPIServer = "/clusters/blue/masterleases/192.0.2.1"
	store(formerAPIServer, "")
	s.backedUp = s.original
	s.takeBackup()
	s.put("later", "than the backup")
	s.wantText(s.run(0, "inspect", s.backup).Stdout, "etcd prefix   /clusters/blue", "configmaps", n.Name)
	s.wantText(s.run(0, "get", s.backup, "nodes").Stdout, n.Name)
	s.wantText(s.run(0, "diff", s.backup, "--node", n.Name, "--objects").Stdout, "deleted       configmaps default/later")
	s.restore(0)
	s.wantData(s.backedUp)
	if left, err := n.Etcd().Get(ctx, formerAPIServer); err != nil || left.Count != 0 {
		t.Errorf("the key of an API server that is gone stays: %v", err)
	}

	store("/registry/namespaces/kube-system", `{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "kube-system", "uid": "neighbour"}}`)
	wantShared := func() {
		t.Helper()
		d := s.json(3, s.restoreArgs("--dry-run")...)
		if !d.has(checks.Fault, checks.SharedEtcd, "", "/registry") {
			t.Errorf("the findings are %+v", d.Findings)
		}
		s.restore(0, "--dry-run", "--waive", checks.SharedEtcd)
	}
	wantShared()
	s.takeBackup()
	wantShared()
	own := s.run(0, "get", s.backup, "nodes")
	s.wantText(own.Stdout+own.Stderr, n.Name, "--etcd-prefix chooses another: /registry")
	s.wantText(s.run(0, "get", s.backup, "ns", "kube-system", "-o", "yaml", "--etcd-prefix", "registry").Stdout, "uid: neighbour")
	s.wantText(s.run(2, "get", s.backup, "ns", "--etcd-prefix", "/typo").Stderr, "/registry, /clusters/blue")
	if d := s.json(3, s.restoreArgs("--dry-run", "--etcd-prefix", "/registry", "--waive", checks.SharedEtcd)...); !d.has(checks.Fault, checks.Settings, n.Name, "reads /clusters/blue") {
		t.Errorf("the findings are %+v", d.Findings)
	}
}
