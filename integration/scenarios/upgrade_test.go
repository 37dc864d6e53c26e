package scenarios

import (
	"flag"
	"testing"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
)

var earlierRelease = flag.String("earlier-release", "", "the absolute path of an earlier etcd-restore, whose runs TestUpgrade finishes")

// TestUpgrade kills an earlier release in the middle of each kind of run. This release must resume that run, and roll it back.
func TestUpgrade(t *testing.T) {
	if *earlierRelease == "" {
		t.Skip("make soak-upgrade runs this")
	}
	run := func(name string, test func(*scene)) {
		t.Run(name, func(t *testing.T) { test(newSceneCrashing(t, sandbox.Options{}, *earlierRelease)) })
	}

	for _, at := range []struct {
		moment moment
		step   string
	}{{during, "stage"}, {during, "stop"}, {during, "swap"}, {after, "start-etcd"}, {during, "start-controllers"}} {
		run("restore, "+string(at.moment)+" "+at.step, func(s *scene) {
			restore := asRoot(s.restoreArgs()...)
			point := s.pointAt(at.moment, at.step, restore...)
			s.crashAndRecover(point, restore, "rollback")
			s.crashAndRecover(point, restore, "resume")
		})
	}

	run("rollback of a finished restore", func(s *scene) {
		s.UseProgram(*earlierRelease)
		s.restore(0)
		s.wantData(s.backedUp)
		point := s.pointAt(during, "swap", rollbackArgs...)
		s.crashAndRecover(point, rollbackArgs, "resume")
		s.crashAndRecover(point, rollbackArgs, "rollback")
	})

	run("rollback that renames back", func(s *scene) {
		restore := asRoot(s.restoreArgs()...)
		afterSwap := s.pointAt(after, "swap", restore...)
		for _, verb := range []string{"rollback", "resume"} {
			s.crash(afterSwap, restore...)
			s.crashAndRecover(s.pointAt(during, "swap", rollbackArgs...), rollbackArgs, verb)
		}
	})

	run("replace-member", func(s *scene) {
		replace := replaceArgs("master-0")
		s.crashReplacement(s.pointAt(during, "stop", replace...))
		s.crashReplacement(s.pointAt(during, "set-aside", replace...))
		s.crashReplacement(s.pointAt(after, "add-learner", replace...))
	})

	for step, etcdStarted := range map[string]bool{"swap": false, "start-etcd": true} {
		run("recover-quorum, during "+step, func(s *scene) {
			s.crashRecovery(s.pointInARecovery(during, step), etcdStarted)
		})
	}
}

// pointInARecovery plans on a sandbox of its own, since only a cluster without a quorum has that plan.
func (s *scene) pointInARecovery(moment moment, name string) crashPoint {
	other := &scene{Sandbox: sandbox.New(s.t, sandbox.Options{Masters: 2}), t: s.t, crashing: s.crashing}
	other.loseQuorum(other.Nodes[0])
	point := other.pointAt(moment, name, recoverArgs()...)
	s.check(other.Close())
	return point
}
