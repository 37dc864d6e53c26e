package scenarios

import (
	"encoding/json"
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
)

// runsWithData returns the IDs of the runs that status says can be gone back to, oldest first.
func (s *scene) runsWithData() (ids []string) {
	s.t.Helper()
	var status struct {
		Runs []struct {
			ID        string
			KeepsData bool
		}
	}
	s.check(json.Unmarshal([]byte(s.run(0, "status", "--node", "master-0", "-o", "json").Stdout), &status))
	for _, run := range status.Runs {
		if run.KeepsData {
			ids = append(ids, run.ID)
		}
	}
	return ids
}

func TestRollbackReachesTheDataOfAnyRun(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 2})
	s.restore(0)
	s.put("between", "the restores")
	between := maps.Clone(s.backedUp)
	between["between"] = "the restores"
	s.restore(0)
	runs := s.runsWithData()
	if len(runs) != 2 {
		t.Fatalf("status lists %v", runs)
	}
	s.wantText(s.run(0, "status", "--node", "master-0").Stdout, runs[0]+"  restore", runs[1]+"  restore", "rollback --run RUN")
	s.wantRunRefused("journal", "", "rollback", "--run", "9-20260101T000000Z")

	// It is killed, turned back from, and then run to its end.
	back := append(verbArgs("rollback", "master-0"), "--run", runs[0])
	s.crash(s.pointAt(after, "swap", back...), back...)
	s.wantRunRefused("journal", "", "rollback", "--run", runs[1])
	s.recoverBy("resume", "master-1")
	s.wantText(s.run(0, back...).Stdout, "Done: the cluster runs on the data from before run "+runs[0])
	s.wantData(s.original)
	containers := s.containers()
	s.wantText(s.run(0, back...).Stdout, "Nothing was changed")
	s.wantSameContainers(containers)

	s.runVerb(0, "rollback", "--run", runs[1])
	s.wantData(between)
	// What a rollback replaced is kept like any other data.
	runs = s.runsWithData()
	s.runVerb(0, "rollback", "--run", runs[len(runs)-1])
	s.wantData(s.original)
	s.runVerb(0, "cleanup")
	if runs := s.runsWithData(); len(runs) > 0 {
		t.Errorf("after cleanup, status lists %v", runs)
	}
	s.wantRunRefused("kept-data", "", "rollback", "--run", runs[0])
}

func TestRollbackAfterARestoreThatFailedInStaging(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1})
	s.restore(0)
	s.OnExec(failOnce(s.steps(), "stage", s.Nodes[0]))
	s.restore(1)
	s.OnExec(nil)
	first := s.runsWithData()[0]
	text := s.runVerb(0, "rollback").Stdout
	if s.wantText(text, "Nothing was changed", "etcd-restore rollback --run "+first); strings.Contains(text, "Done") {
		t.Errorf("nothing was done: %s", text)
	}
	s.wantData(s.backedUp)
	s.runVerb(0, "rollback", "--run", first)
	s.wantData(s.original)
}

// A lone master that loses its data founds an empty cluster, which has a quorum and answers.
func TestCleanupSparesTheLastGoodCopy(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1})
	n := s.Nodes[0]
	s.restore(0)
	s.wantData(s.backedUp)
	s.check(s.DestroyData())
	if data, err := n.Data(t.Context()); err != nil || len(data) > 0 {
		t.Fatalf("the emptied master serves %v: %v", data, err)
	}
	s.wantText(s.runVerb(3, "cleanup").Stderr, "has been emptied", "last good copy")
	s.wantRunRefused("quorum", "", "resume")
	s.wantText(s.run(0, "status", "--node", "master-0").Stdout, "no master serves its data")

	t.Run("with the journals gone", func(t *testing.T) {
		s := s.in(t)
		s.check(os.Rename(n.Path(stateDir+"/runs"), n.Path("/tmp/runs")))
		defer func() { s.check(os.Rename(n.Path("/tmp/runs"), n.Path(stateDir+"/runs"))) }()
		s.wantText(s.runVerb(3, "cleanup").Stderr, "last good copy")
	})
	s.runVerb(0, "rollback")
	s.wantData(s.original)
}

// Some clients parse revisions as 32 bits, so the clock is used only when nothing else can tell.
func TestRevisionRisesByASmallStepWhileItIsKnown(t *testing.T) {
	s := newScene(t, sandbox.Options{})
	s.restore(0)
	s.wantData(s.backedUp)
	for _, n := range s.Nodes {
		n.SetFault(sandbox.Etcd, sandbox.WontStart)
		n.Kill(sandbox.Etcd)
	}
	s.check(s.Nodes[2].DestroyData())
	s.fixWhenParked(nil)
	s.restore(0)
	if s.wantData(s.backedUp); s.revision > 30_000_000 {
		t.Errorf("after two restores the revision is %d", s.revision)
	}
}
