package scenarios

import (
	"maps"
	"os"
	"testing"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
	"github.com/etcd-restore/etcd-restore/internal/checks"
)

// runsWithData returns the IDs of the runs that status says can be gone back to, oldest first.
func (s *scene) runsWithData() (ids []string) {
	s.t.Helper()
	for _, run := range s.status().Runs {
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
	if all := s.status().Runs; len(all) != 2 || all[0].Kind != "restore" || all[1].Kind != "restore" {
		t.Errorf("the runs are %+v", all)
	}
	s.wantText(s.run(0, "status", "--node", "master-0").Stdout, runs[0], runs[1], "rollback --run RUN")
	s.wantRunRefused(checks.Journal, "", "rollback", "--run", "9-20260101T000000Z")

	// It is killed, turned back from, and then run to its end.
	back := append(verbArgs("rollback", "master-0"), "--run", runs[0])
	s.crash(s.pointAt(after, "swap", back...), back...)
	s.wantRunRefused(checks.Journal, "", "rollback", "--run", runs[1])
	s.recoverBy("resume", "master-1")
	done := s.json(0, back...)
	if done.Result.NothingToDo || done.From.Run != runs[0] {
		t.Errorf("going back to %+v gave %+v", done.From, done.Result)
	}
	s.wantText(lines(done.Result.State), "before run "+runs[0])
	s.wantData(s.original)
	containers := s.containers()
	s.wantNothingToDo(s.json(0, back...))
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
	s.wantRunRefused(checks.KeptData, "", "rollback", "--run", runs[0])
}

func TestRollbackAfterARestoreThatFailedInStaging(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1})
	s.restore(0)
	s.OnExec(failOnce(s.steps(), "stage", s.Nodes[0]))
	s.restore(1)
	s.OnExec(nil)
	first := s.runsWithData()[0]
	d := s.verbJSON(0, "rollback")
	s.wantNothingToDo(d)
	s.wantText(lines(d.Result.Hints), "etcd-restore rollback --run "+first)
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
	s.wantFinding(s.verbJSON(3, "cleanup"), "fault kept-data master-0", "emptied")
	s.wantRunRefused(checks.Quorum, "", "resume")
	s.wantText(s.run(0, "status", "--node", "master-0").Stdout, "no master serves")

	t.Run("with the journals gone", func(t *testing.T) {
		s := s.in(t)
		s.check(os.Rename(n.Path(stateDir+"/runs"), n.Path("/tmp/runs")))
		defer func() { s.check(os.Rename(n.Path("/tmp/runs"), n.Path(stateDir+"/runs"))) }()
		s.wantRunRefused(checks.KeptData, "master-0", "cleanup")
	})
	s.runVerb(0, "rollback")
	s.wantData(s.original)
}

// Some clients parse revisions as 32 bits, so the clock is used only when nothing else can tell.
func TestRevisionRisesByASmallStepWhileItIsKnown(t *testing.T) {
	s := newScene(t, sandbox.Options{})
	s.restore(0)
	s.wantData(s.backedUp)
	s.stopEveryMember()
	s.check(s.Nodes[2].DestroyData())
	s.fixWhenParked(nil)
	s.restore(0)
	if s.wantData(s.backedUp); s.revision > 30_000_000 {
		t.Errorf("after two restores the revision is %d", s.revision)
	}
}
