package scenarios

import (
	"flag"
	"fmt"
	"os"
	"reflect"
	"slices"
	"testing"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
)

var everyPoint = flag.Bool("every-point", false, "run every point of the crash matrices, and all on three masters")

// chosen leaves CI one point in each step, and all three in the named ones.
func (p crashPoint) chosen(whole ...string) bool {
	return *everyPoint || p.moment == during || slices.Contains(whole, p.step.Name)
}

// Logging in as root spares each command a sudo, which is a tenth of the matrix's time.
func asRoot(args ...string) []string { return append(args, "--ssh-user", "root") }

func verbArgs(verb, node string) []string { return asRoot(verb, "--node", node, "--yes") }

var rollbackArgs = verbArgs("rollback", "master-0")

// TestCrashMatrix kills a command before, in and after every step of its plan. From each of these
// points, resume must reach the backup's data and rollback the original.
func TestCrashMatrix(t *testing.T) {
	s := newScene(t, sandbox.Options{})
	plan := func(args ...string) []step { return s.json(0, append(args, "--dry-run")...).Steps }
	forward := plan(s.restoreArgs()...)
	afterSwap := s.pointAt(after, "swap", s.restoreArgs()...)
	s.crash(afterSwap, s.restoreArgs()...)
	renaming := plan(verbArgs("rollback", "master-0")...)
	s.recoverBy("resume", "master-0")
	if back := plan(verbArgs("rollback", "master-0")...); len(renaming) < 3 || len(forward) < 10 || !reflect.DeepEqual(back, forward) {
		t.Fatalf("the plans are %v, %v and %v", forward, renaming, back)
	}
	s.check(s.Close())

	// The steps after the API has started move no data, and are the slowest to get to.
	lastOnThree := slices.IndexFunc(forward, func(s step) bool { return s.Name == "start-api" })
	// Each case ends where the next one starts, so a point's four share a sandbox.
	for _, point := range crashPoints(forward) {
		if !point.chosen("swap") {
			continue
		}
		t.Run(point.String(), func(t *testing.T) {
			o := sandbox.Options{}
			if point.index > lastOnThree && !*everyPoint {
				o.Masters = 1
			}
			s := newScene(t, o)
			s.check(s.Nodes[0].AddVolume())
			s.crashAndRecover(point, asRoot(s.restoreArgs()...), "rollback")
			s.crashAndRecover(point, asRoot(s.restoreArgs()...), "resume")
			// A rollback runs the same steps on other data, so CI kills it only where it moves that data.
			if *everyPoint || point.moment == during && slices.Contains([]string{"stage", "swap"}, point.step.Name) {
				s.crashAndRecover(point, rollbackArgs, "resume")
				s.crashAndRecover(point, rollbackArgs, "rollback")
			}
		})
	}
	for _, point := range crashPoints(renaming) {
		if !point.chosen() {
			continue
		}
		t.Run("renaming back, "+point.String(), func(t *testing.T) {
			s := newScene(t, sandbox.Options{})
			s.check(s.Nodes[0].AddVolume())
			for _, verb := range []string{"rollback", "resume"} {
				s.crash(afterSwap, asRoot(s.restoreArgs()...)...)
				s.crashAndRecover(point, rollbackArgs, verb)
			}
		})
	}
}

func (s *scene) crashAndRecover(point crashPoint, command []string, verb string) {
	s.t.Helper()
	if cut := s.crash(point, command...); !cut && point.moment == during && len(point.step.Nodes) > 0 {
		s.t.Error("no script was cut in half")
	}
	if staged := command[0] == "restore" && (point.index > 0 || point.moment == after); staged {
		s.check(os.Rename(s.backup, s.backup+".away"))
		defer func() { s.check(os.Rename(s.backup+".away", s.backup)) }()
	}
	s.recoverBy(verb, s.Nodes[(point.victim+1)%len(s.Nodes)].Name)
}

func (s *scene) recoverBy(verb, node string) {
	s.t.Helper()
	s.run(0, verbArgs(verb, node)...)
	s.wantData(map[string]map[string]string{"resume": s.backedUp, "rollback": s.original}[verb])
}

// With a log directory of its own, a swap is four renames or more. The command dies after each in turn.
func TestCrashBetweenRenames(t *testing.T) {
	for renames := 1; renames <= 4; renames++ {
		t.Run(fmt.Sprint("rename ", renames), func(t *testing.T) {
			s := newScene(t, sandbox.Options{Masters: 2, WALDir: true})
			afterSwap := s.pointAt(after, "swap", s.restoreArgs()...)
			swapping, unswapping := afterSwap, afterSwap
			swapping.moment, swapping.renames = during, renames
			unswapping.moment, unswapping.renames, unswapping.index = during, renames, 0

			s.crashAndRecover(swapping, s.restoreArgs(), "rollback")
			s.crash(afterSwap, s.restoreArgs()...)
			s.crashAndRecover(unswapping, rollbackArgs, "rollback")
			if renames%2 == 0 {
				s.crashAndRecover(swapping, s.restoreArgs(), "resume")
			} else {
				s.crash(afterSwap, s.restoreArgs()...)
				s.crashAndRecover(unswapping, rollbackArgs, "resume")
			}
		})
	}
}

// A rollback is itself interrupted, and so is the resume that turns back from it.
func TestCrashWhileChangingCourse(t *testing.T) {
	s := newScene(t, sandbox.Options{})
	s.crashRestore(after, "start-etcd")
	for _, verb := range []string{"rollback", "resume", "rollback"} {
		s.crash(s.pointAt(after, "agree", verbArgs(verb, "master-0")...), verbArgs(verb, "master-0")...)
		s.noteRevision()
	}
	s.recoverBy("resume", "master-2")
	s.recoverBy("rollback", "master-1")
}
