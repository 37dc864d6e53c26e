package scenarios

import (
	"context"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
	"github.com/etcd-restore/etcd-restore/internal/checks"
)

func TestWithout(t *testing.T) {
	s := newScene(t, sandbox.Options{})
	s.Nodes[2].StopSSH()
	s.wantFault(checks.AllMasters, "master-2")
	s.wantFault(checks.ExcludedStopped, "master-2", "--without", "master-2")
	s.Nodes[2].PowerOff()
	s.wantFault(checks.AllMasters, "", "--without", "master-2,master-7")
	s.restore(0, "--without", "master-2")
	s.wantSmallerCluster(s.backedUp, s.Nodes[:2]...)

	// It comes back on its old data, and then joins properly.
	n := s.Nodes[2]
	delete(s.network, n.Name)
	s.check(n.Boot())
	s.eventually(func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", strings.TrimPrefix(n.PeerURL(), "https://"))
		if err != nil {
			return err
		}
		return conn.Close()
	})
	s.wantRunRefused(checks.ExcludedStopped, "master-2", "rollback")
	n.PowerOff()
	s.check(n.DestroyData())
	s.join(n)
	s.check(n.Boot())
	s.check(s.WaitReady(t.Context()))
	s.recoverBy("rollback", "master-0")
}

func TestWithoutAMajority(t *testing.T) {
	s := newScene(t, sandbox.Options{})
	s.Nodes[1].PowerOff()
	s.Nodes[2].PowerOff()
	s.wantFault(checks.Fenced, "", "--without", "master-1,master-2")
	s.restore(0, "--without", "master-1,master-2", "--waive", "fenced")
	s.wantSmallerCluster(s.backedUp, s.Nodes[0])
	s.runVerb(0, "rollback")
	s.wantSmallerCluster(s.original, s.Nodes[0])
}

func (s *scene) wantSmallerCluster(data map[string]string, nodes ...*sandbox.Node) {
	s.t.Helper()
	s.wantDataOn(data, nodes...)
	list, err := nodes[0].Etcd().MemberList(s.t.Context())
	if s.check(err); len(list.Members) != len(nodes) {
		s.t.Errorf("the members are %v", list.Members)
	}
}

func TestMasterLostInMidRun(t *testing.T) {
	lose := func(t *testing.T, step string) *scene {
		s := newScene(t, sandbox.Options{})
		s.crashRestore(after, step)
		s.Nodes[2].PowerOff()
		delete(s.network, "master-2")
		return s
	}
	t.Run("resume", func(t *testing.T) {
		s := lose(t, "swap")
		s.wantWarning(s.verbJSON(0, "resume", "--without", "master-2"), checks.AllMasters, "master-2", "replace-member")
		s.wantDataOn(s.backedUp, s.Nodes[:2]...)
	})
	t.Run("while the command runs", func(t *testing.T) {
		s := newScene(t, sandbox.Options{})
		s.OnExec(func(e sandbox.Exec) sandbox.Verdict {
			if e.Node == s.Nodes[2] && e.Function() == "swap_data" {
				go e.Node.PowerOff()
				return sandbox.Drop
			}
			return sandbox.Proceed
		})
		s.wantText(s.restore(4).Stderr, "etcd-restore rollback --without master-2")
		delete(s.network, "master-2")
		s.runVerb(0, "rollback", "--without", "master-2")
		s.wantDataOn(s.original, s.Nodes[:2]...)
	})
	t.Run("rollback, and again when it is back", func(t *testing.T) {
		s := lose(t, "swap")
		s.wantInOrder(s.wantFinding(s.verbJSON(3, "rollback"), "fault all-masters master-2"), "start", "--without master-2")
		s.runVerb(0, "rollback", "--without", "master-2")
		s.wantDataOn(s.original, s.Nodes[:2]...)
		s.check(s.Nodes[2].Boot())
		s.recoverBy("rollback", "master-2")
	})
	t.Run("rollback after etcd started", func(t *testing.T) {
		s := lose(t, "agree")
		s.check(os.RemoveAll(s.Nodes[1].Path("/usr/local/bin/chown"))) // Without root it is a link to the sandbox's own.
		s.write(s.Nodes[1], "/usr/local/bin/chown", "#!/bin/sh\nexit 1\n")
		s.wantFailedAt(s.verbJSON(4, "rollback", "--without", "master-2"), "stage/master-1")
		s.check(os.Remove(s.Nodes[1].Path("/usr/local/bin/chown")))
		s.runVerb(0, "rollback", "--without", "master-2")
		s.wantSmallerCluster(s.original, s.Nodes[:2]...)
	})
}
