package scenarios

import (
	"bytes"
	"context"
	"os"
	"slices"
	"syscall"
	"testing"

	bolt "go.etcd.io/bbolt"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
)

// A power cut can cost a learner the database that it has just received.
func TestALearnerThatLostItsDatabaseIsAddedAgain(t *testing.T) {
	t.Run("a pod that exits", func(t *testing.T) {
		s := newScene(t, sandbox.Options{})
		n := s.Nodes[2]
		s.leaveALearner(n, after, "start-etcd")
		s.damageDatabase(n, overwrite)
		s.wantText(s.run(0, verbArgs("resume", "master-0")...).Stderr, "adding it again")
		s.wantVoterWithData(n)
	})
	t.Run("a unit that lacks the keys", func(t *testing.T) {
		s := newScene(t, sandbox.Options{EtcdUnit: true})
		n := s.Nodes[2]
		id := s.leaveALearner(n, after, "start-etcd")
		// OpenShift's operator does this while no command runs.
		s.eventually(func(ctx context.Context) error {
			_, err := s.Nodes[0].Etcd().MemberPromote(ctx, id)
			return err
		})
		s.damageDatabase(n, deleteKeys)
		s.wantText(s.run(0, verbArgs("resume", "master-0")...).Stderr, "adding it again")
		s.wantVoterWithData(n)
	})
}

// TestCrashWhileALearnerIsAddedAgain kills a resume in each of the steps that it repeats. A client writes throughout.
func TestCrashWhileALearnerIsAddedAgain(t *testing.T) {
	const target = 2
	onTarget := []string{"the learner's master"}
	// The resume finds the damage in the first of these steps, and repeats the others.
	steps := []step{{Name: "promote"}, {Name: "set-aside", Nodes: onTarget}, {Name: "add-learner"}, {Name: "start-etcd", Nodes: onTarget}, {Name: "promote"}}
	for _, point := range slices.DeleteFunc(crashPoints(steps), func(p crashPoint) bool { return p.index == 0 }) {
		if !*everyPoint && point.String() != "during set-aside" {
			continue
		}
		if point.moment == during {
			point.victim = target
		}
		t.Run(point.String(), func(t *testing.T) {
			s := newScene(t, sandbox.Options{})
			n, stop := s.Nodes[target], s.keepWriting(s.Nodes[0])
			damaged := s.leaveALearner(n, before, "promote")
			s.damageDatabase(n, overwrite)
			killed, _ := s.signalAt(point, syscall.SIGKILL, verbArgs("resume", "master-0")...)
			if s.wantText(killed.Stderr, "adding it again"); killed.ExitCode != -1 {
				t.Fatalf("the command was not killed: %s", killed)
			}
			s.expireLeases()
			s.run(0, verbArgs("resume", "master-1")...)
			stop(s.Nodes...)
			if s.wantVoterWithData(n); s.memberID(n) == damaged {
				t.Error("the damaged member came back under its old ID")
			}
		})
	}
}

// leaveALearner kills a replacement at a point, and returns its learner's ID once that serves the data.
func (s *scene) leaveALearner(n *sandbox.Node, moment moment, step string) (id uint64) {
	s.t.Helper()
	args := replaceArgs(n.MemberName())
	s.crash(s.pointAt(moment, step, args...), args...)
	s.eventually(func(ctx context.Context) error {
		answer, err := n.Etcd().Get(ctx, "any", clientv3.WithSerializable())
		if err == nil {
			id = answer.Header.MemberId
		}
		return err
	})
	return id
}

func (s *scene) damageDatabase(n *sandbox.Node, damage func(file string) error) {
	s.t.Helper()
	n.PowerOff()
	s.check(damage(n.MemberDir() + "/snap/db"))
	s.check(n.Boot())
	delete(s.network, n.Name)
}

func overwrite(file string) error { return os.WriteFile(file, bytes.Repeat([]byte{1}, 1<<16), 0o600) }

func deleteKeys(file string) error {
	db, err := bolt.Open(file, 0o600, nil)
	if err != nil {
		return err
	}
	defer db.Close()
	return db.Update(func(tx *bolt.Tx) error {
		if err := tx.DeleteBucket([]byte("key")); err != nil {
			return err
		}
		return tx.Bucket([]byte("meta")).Delete([]byte("finishedCompactRev"))
	})
}

func (s *scene) wantVoterWithData(n *sandbox.Node) {
	s.t.Helper()
	if s.wantData(s.original); s.memberID(n) == 0 {
		s.t.Error("the member has no vote")
	}
}
