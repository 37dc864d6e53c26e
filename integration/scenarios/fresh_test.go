package scenarios

import (
	"os"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
)

// The sandbox has no kubeadm, so only the lab makes masters that a backup does not cover.
func TestFreshHosts(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 2})
	clear(s.network)
	for _, n := range s.Nodes {
		n.PowerOff()
	}
	s.wantText(s.wantFinding(s.json(3, doctorArgs...), "fault all-masters master-0"), "restore BACKUP --fresh-hosts")
	for _, n := range s.Nodes {
		for _, dir := range []string{"/etc", "/var/lib"} {
			s.check(os.RemoveAll(n.Path(dir)))
		}
		s.program(n, "uname", "echo "+n.Name)
		s.check(n.Boot())
	}
	second := s.Nodes[1]
	s.wantText(s.wantFinding(s.json(3, doctorArgs...), "fault quorum"), "restore BACKUP --fresh-hosts")
	s.wantText(s.restore(3).Stderr, "--fresh-hosts")
	t.Run("another cluster's files", func(t *testing.T) {
		s.in(t).change(second, pki+"ca.crt", "another")
		s.in(t).wantFault("fresh-hosts", second.Name, "--fresh-hosts")
	})
	t.Run("another name", func(t *testing.T) {
		s.in(t).program(second, "uname", "echo master-10")
		s.in(t).wantFault("fresh-hosts", second.Name, "--fresh-hosts")
	})
	before := s.state()
	if s.wantText(s.restore(0, "--fresh-hosts", "--dry-run").Stdout, "On the fresh host master-1"); s.state() != before {
		t.Error("a dry run changed a node")
	}

	s.OnExec(func(e sandbox.Exec) sandbox.Verdict {
		if e.Node == second && e.Fenced() && strings.Contains(e.Arguments(), "sa.key") {
			return sandbox.Fail
		}
		return sandbox.Proceed
	})
	s.wantText(s.restore(1, "--fresh-hosts").Stderr, "none runs etcd", "run the same command again")
	s.OnExec(nil)
	for _, n := range s.Nodes {
		if _, err := os.Stat(n.MemberDir()); err == nil {
			t.Errorf("etcd has started on %s without data", n.Name)
		}
		n.StopKubelet() // The stand-in reads its login only when it starts.
		n.StartKubelet()
	}
	s.restore(0, "--fresh-hosts")
	s.wantData(s.backedUp)
	if _, err := os.Readlink(second.Path("/var/lib/kubelet/pki/kubelet-client-current.pem")); err != nil {
		t.Errorf("the kubelet could not renew its certificate: %v", err)
	}
	if info, err := os.Stat(second.Path(pki + "ca.key")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the key is %v: %v", info, err)
	}
}

// The operator names only the blank host, and the restore replaces the data of all three.
func TestFreshHostsPlanShowsEveryMaster(t *testing.T) {
	s := newScene(t, sandbox.Options{})
	s.reinstall(s.Nodes[0])
	s.program(s.Nodes[0], "uname", "echo master-0")
	before := s.state()
	text := s.restore(0, "--fresh-hosts", "--dry-run").Stdout
	s.wantText(text, "On the fresh host master-0", "On master-1", "master-2", "1 changed back", "prepare-hosts > stage > stop > swap", "this restore replaces the data there too")
	plan := s.json(0, s.restoreArgs("--fresh-hosts", "--dry-run")...)
	if len(plan.Masters) != 3 || plan.Masters[0].KeptIn != "" || plan.Masters[1].KeptIn == "" || plan.Masters[2].KeptIn == "" {
		t.Errorf("the plan covers %+v", plan.Masters)
	}
	if s.state() != before {
		t.Error("a node has changed before any plan was agreed to")
	}
	t.Run("the masters that exist are checked first", func(t *testing.T) {
		s := s.in(t)
		s.change(s.Nodes[2], manifestDir+"/etcd.yaml.bak", s.read(s.Nodes[2], manifestDir+"/etcd.yaml"))
		s.wantFault("duplicate-manifest", "master-2", "--fresh-hosts")
	})

	// The stand-in kubelet reads its login only when it starts, so it must be one that the restore starts.
	s.Nodes[0].StopKubelet()
	done := s.json(0, s.restoreArgs("--fresh-hosts")...)
	s.wantData(s.backedUp)
	if kept := s.glob(s.Nodes[1], done.Masters[1].KeptIn+"/member/snap/db"); len(kept) != 1 {
		t.Errorf("the old data is not in %s, where the plan put it", done.Masters[1].KeptIn)
	}
}
