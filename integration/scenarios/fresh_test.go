package scenarios

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
	"github.com/etcd-restore/etcd-restore/internal/checks"
)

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
		s.in(t).wantFault(checks.FreshHosts, second.Name, "--fresh-hosts")
	})
	t.Run("another name", func(t *testing.T) {
		s.in(t).program(second, "uname", "echo master-10")
		s.in(t).wantFault(checks.FreshHosts, second.Name, "--fresh-hosts")
	})
	before := s.state()
	if fresh := s.json(0, s.restoreArgs("--fresh-hosts", "--dry-run")...).FreshHosts; len(fresh) != 2 || fresh[1].Name != second.Name {
		t.Errorf("the fresh hosts are %v", fresh)
	}
	if s.state() != before {
		t.Error("a dry run changed a node")
	}

	s.OnExec(func(e sandbox.Exec) sandbox.Verdict {
		if e.Node == second && e.Function() == "put_file" && strings.Contains(e.Arguments(), "sa.key") {
			return sandbox.Fail
		}
		return sandbox.Proceed
	})
	s.wantFailedAt(s.json(1, s.restoreArgs("--fresh-hosts")...), "prepare-hosts/master-1")
	s.OnExec(nil)
	s.wantBlank(s.Nodes...)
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
	s.wantText(s.restore(0, "--fresh-hosts", "--dry-run").Stdout, "master-0", "master-1", "master-2")
	plan := s.json(0, s.restoreArgs("--fresh-hosts", "--dry-run")...)
	if len(plan.FreshHosts) != 1 || plan.FreshHosts[0].Name != "master-0" || plan.Objects.Revert != 1 {
		t.Errorf("the fresh hosts are %v, and %d objects are changed back", plan.FreshHosts, plan.Objects.Revert)
	}
	if !slices.EqualFunc(plan.Steps[:4], []string{"prepare-hosts", "stage", "stop", "swap"}, func(s step, name string) bool { return s.Name == name }) {
		t.Errorf("the steps are %v", plan.Steps)
	}
	s.wantWarning(plan, checks.Quorum, "", "master-1", "master-2")
	if len(plan.Masters) != 3 || plan.Masters[0].KeptIn != "" || plan.Masters[1].KeptIn == "" || plan.Masters[2].KeptIn == "" {
		t.Errorf("the plan covers %+v", plan.Masters)
	}
	if s.state() != before {
		t.Error("a node has changed before any plan was agreed to")
	}
	t.Run("the masters that exist are checked first", func(t *testing.T) {
		s := s.in(t)
		s.change(s.Nodes[2], manifestDir+"/etcd.yaml.bak", s.read(s.Nodes[2], manifestDir+"/etcd.yaml"))
		s.wantFault(checks.DuplicateManifest, "master-2", "--fresh-hosts")
	})

	done := s.json(0, s.restoreArgs("--fresh-hosts")...)
	s.wantData(s.backedUp)
	if kept := s.glob(s.Nodes[1], done.Masters[1].KeptIn+"/member/snap/db"); len(kept) != 1 {
		t.Errorf("the old data is not in %s, where the plan put it", done.Masters[1].KeptIn)
	}
}
