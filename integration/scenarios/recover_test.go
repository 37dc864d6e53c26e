package scenarios

import (
	"context"
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
	"github.com/etcd-restore/etcd-restore/internal/checks"
)

func recoverArgs(flags ...string) []string {
	return append([]string{"recover-quorum", "--node", "master-0", "--yes"}, flags...)
}

func pause(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-time.After(20 * time.Millisecond):
	}
}

func (s *scene) awaitNoLeader(n *sandbox.Node) {
	s.t.Helper()
	s.eventually(func(ctx context.Context) error {
		status, err := n.Etcd().Status(ctx, n.ClientURL())
		if err == nil && status.Leader != 0 {
			return errors.New("it still has a leader")
		}
		return err
	})
}

func (s *scene) makeLeader(n *sandbox.Node) {
	s.t.Helper()
	id := s.memberID(n)
	s.eventually(func(ctx context.Context) error {
		for _, other := range s.Nodes {
			_, _ = other.Etcd().MoveLeader(ctx, id) // Only the leader agrees.
		}
		status, err := n.Etcd().Status(ctx, n.ClientURL())
		if err == nil && status.Leader != id {
			return errors.New("it does not lead")
		}
		return err
	})
}

// loseQuorum destroys the data of all but one member, which has all that was written.
func (s *scene) loseQuorum(survivor *sandbox.Node) {
	s.t.Helper()
	_, err := survivor.Data(s.t.Context())
	s.check(err)
	others := slices.DeleteFunc(slices.Clone(s.Nodes), func(n *sandbox.Node) bool { return n == survivor })
	s.takeDown(others...)
	for _, n := range others {
		s.write(n, "/var/lib/etcd/member/wal/0000000000000000-0000000000000000.wal", "this is not a log, so etcd stays down")
		n.SetFault(sandbox.Etcd, sandbox.NoFault)
	}
	s.awaitNoLeader(survivor)
}

// The survivor holds a write that nobody else got. --force-new-cluster would drop it.
func TestRecoveryAppliesTheWholeLog(t *testing.T) {
	for _, running := range []bool{true, false} {
		t.Run(map[bool]string{true: "the survivor runs", false: "the survivor is down"}[running], func(t *testing.T) {
			s := newScene(t, sandbox.Options{WALDir: !running, EtcdFlags: []string{"--election-timeout=1000"}})
			survivor := s.Nodes[2]
			if found := s.json(3, recoverArgs()...).Findings; len(found) != 1 || found[0].Check != checks.Quorum {
				t.Errorf("a cluster with a quorum has the findings %+v", found)
			}
			s.makeLeader(survivor)
			stop := s.keepWriting(survivor)
			s.put("last", "acknowledged")
			s.original["last"] = "acknowledged"
			s.takeDown(s.Nodes[:2]...)
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			if _, err := survivor.Etcd().Put(ctx, "/load/uncommitted", "x"); err == nil {
				t.Fatal("a member without a quorum acknowledged a write")
			}
			if s.awaitNoLeader(survivor); !running {
				survivor.SetFault(sandbox.Etcd, sandbox.WontStart)
				survivor.Kill(sandbox.Etcd)
			}
			stop()

			before := s.state()
			plan := s.json(0, recoverArgs("--node", survivor.Name, "--dry-run")...)
			if plan.Survivor.Master != survivor.Name || plan.Survivor.Uncommitted == 0 || running && s.state() != before {
				t.Errorf("the dry run changed a node, or its survivor is wrong: %+v", plan.Survivor)
			}
			s.wantFinding(plan, "warning lost-writes master-2", "2 of 3")
			s.fixWhenParked(nil)
			s.run(0, recoverArgs("--node", survivor.Name)...)
			s.wantData(s.original)
			s.wantKeys([]string{"/load/000000", "/load/uncommitted"}, s.Nodes...)
			if len(s.glob(survivor, "/var/lib/etcd-restore/data/*/old/member/snap/db")) != 1 {
				t.Error("the survivor's data was not kept")
			}
		})
	}
}

func TestRecoveryTakesTheMostAdvancedMember(t *testing.T) {
	s := newScene(t, sandbox.Options{})
	s.lag(s.Nodes[0])
	s.put("newest", "of all")
	s.original["newest"] = "of all"
	s.lag(s.Nodes[1])
	s.takeDown(s.Nodes[2])

	// With its database gone, the log that goes furthest cannot be used.
	db := s.Nodes[1].MemberDir() + "/snap/db"
	s.check(os.Rename(db, db+".away"))
	s.wantFinding(s.json(3, recoverArgs()...), "fault lost-writes master-1", "damaged", "WAL")
	s.check(os.Rename(db+".away", db))

	s.fixWhenParked(nil)
	recovery := s.json(0, recoverArgs()...)
	if recovery.Survivor.Master != "master-1" || len(recovery.Findings) > 0 {
		t.Errorf("two logs of three miss nothing, yet the plan is %+v", recovery)
	}
	s.wantData(s.original)

	s.put("later", "still")
	if from := s.verbJSON(0, "rollback").From; from.Run == "" || from.Run != recovery.Run {
		t.Errorf("the rollback went back to %+v, and the recovery was run %s", from, recovery.Run)
	}
	s.wantData(s.original)
}

func TestRecoveryPassesOverAnEmptiedFirstMaster(t *testing.T) {
	s := newScene(t, sandbox.Options{})
	_, err := s.Nodes[2].Data(t.Context())
	s.check(err)
	s.takeDown(s.Nodes[1])
	s.check(s.Nodes[0].DestroyData())
	for range 200 { // It has a quorum of its own, and gets ahead of the real cluster.
		s.eventually(func(ctx context.Context) error { _, err := s.Nodes[0].Etcd().Put(ctx, "/busy", "1"); return err })
	}
	s.wantRefusal(checks.Survivor, "", recoverArgs()...)
	s.fixWhenParked(nil)
	s.run(0, recoverArgs("--node", "master-2")...)
	s.wantData(s.original)
}

// The others come back between the copy and the stop, take a write, and go again.
func TestRecoveryNoticesAWriteSinceItsCopy(t *testing.T) {
	s := newScene(t, sandbox.Options{})
	s.lag(s.Nodes[1])
	s.lag(s.Nodes[2])
	s.awaitNoLeader(s.Nodes[0])
	w := s.watch(s.pointAt(after, "stage", recoverArgs()...), false, func() {
		s.Nodes[1].SetFault(sandbox.Etcd, sandbox.NoFault)
		_ = sandbox.Eventually(t.Context(), func(ctx context.Context) error { _, err := s.Nodes[0].Etcd().Put(ctx, "/load/late", "x"); return err })
	})
	s.wantFailedAt(s.json(1, recoverArgs()...), "confirm", "WAL", "leader")
	w.end()
	s.wantRun("recover-quorum", "undone")
	s.wantKeys([]string{"/load/late"}, s.Nodes[:2]...)
}

// TestCrashInARecovery kills the command before, in and after every step, rolls it back, kills it there again and resumes it.
func TestCrashInARecovery(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 2})
	s.loseQuorum(s.Nodes[0])
	steps := s.json(0, recoverArgs("--dry-run")...).Steps
	s.check(s.Close())
	last := slices.IndexFunc(steps, func(s step) bool { return s.Name == "start-etcd" })
	if last < 4 {
		t.Fatalf("the plan is %v", steps)
	}
	for _, point := range crashPoints(steps) {
		// Once etcd has started, the steps are a restore's and no longer look at where the data came from.
		if !point.chosen("confirm") || point.index > last && !*everyPoint {
			continue
		}
		t.Run(point.String(), func(t *testing.T) {
			newScene(t, sandbox.Options{}).crashRecovery(point, point.index >= last)
		})
	}
}

// crashRecovery loses the quorum and kills the recovery at a point, once to roll it back and once to resume it.
func (s *scene) crashRecovery(point crashPoint, etcdStarted bool) {
	for _, verb := range []string{"rollback", "resume"} {
		// Undone before any new etcd has started, the run leaves the cluster without a quorum, as it found it.
		if verb == "rollback" || etcdStarted {
			s.loseQuorum(s.Nodes[point.victim])
		}
		s.crash(point, asRoot(recoverArgs("--node", s.Nodes[point.victim].Name)...)...)
		s.run(0, verbArgs(verb, s.Nodes[(point.victim+1)%3].Name)...)
		if verb == "resume" || etcdStarted {
			s.wantData(s.original)
		}
	}
}

// The longest log belongs to the member whose data has rotted.
func TestRecoveryFromANamedMember(t *testing.T) {
	s := newScene(t, sandbox.Options{})
	rotten := s.Nodes[1]
	s.eventually(func(context.Context) error { return rot(rotten.MemberDir()+"/snap/db", "late", "lame") })
	s.raiseAlarmOn(etcdserverpb.AlarmType_CORRUPT, s.memberID(rotten))
	s.lag(s.Nodes[0])
	s.eventually(func(ctx context.Context) error { _, err := rotten.Etcd().AlarmList(ctx); return err })
	s.takeDown(s.Nodes[2])
	s.awaitNoLeader(rotten)
	s.wantText(s.wantFinding(s.json(3, recoverArgs()...), "fault alarm master-1"), "--data-from")
	if d := s.json(3, recoverArgs("--data-from", "nobody", "--dry-run")...); !d.hasFault(checks.Survivor, "nobody") || d.Survivor.Master != "" {
		t.Errorf("a mistyped name gives %+v", d)
	}
	s.wantFinding(s.json(3, recoverArgs("--data-from", "master-0")...), "fault lost-writes master-1")
	s.fixWhenParked(nil)
	s.run(0, recoverArgs("--data-from", "master-0", "--waive", "lost-writes")...)
	s.wantData(s.original)
}

// With every member in their manifests, two emptied masters found a cluster with the real one's very IDs, and a quorum.
func TestRecoveryPassesOverAnEmptyTwin(t *testing.T) {
	s := newScene(t, sandbox.Options{})
	survivor := s.Nodes[2]
	for range 300 {
		s.eventually(func(ctx context.Context) error { _, err := survivor.Etcd().Put(ctx, "/busy", "1"); return err })
	}
	s.eventually(func(ctx context.Context) error {
		_, err := survivor.Etcd().Defragment(ctx, survivor.ClientURL())
		return err
	})
	s.lag(survivor)
	s.takeDown(s.Nodes[:2]...)
	list := regexp.MustCompile(`--initial-cluster=.*`)
	for _, n := range s.Nodes[:2] {
		n.StopKubelet()
		text := list.ReplaceAllString(s.read(n, manifestDir+"/etcd.yaml"), list.FindString(s.read(survivor, manifestDir+"/etcd.yaml")))
		s.write(n, manifestDir+"/etcd.yaml", strings.ReplaceAll(text, "state=existing", "state=new"))
		n.SetFault(sandbox.Etcd, sandbox.NoFault)
		n.StartKubelet()
	}
	for _, n := range s.Nodes[:2] {
		s.eventually(func(ctx context.Context) error { _, err := n.Etcd().Put(ctx, "/twin", "1"); return err })
	}
	s.run(3, replaceArgs(survivor.Name)...)
	hint := s.wantFinding(s.json(3, doctorArgs...), "fault split-brain master-1", "empty cluster")
	s.fixWhenParked(nil)
	s.follow(hint)
	s.wantData(s.original)
}
