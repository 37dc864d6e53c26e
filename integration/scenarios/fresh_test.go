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
		if e.Node == second && isChange(e) && strings.Contains(e.Command, "sa.key") {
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
