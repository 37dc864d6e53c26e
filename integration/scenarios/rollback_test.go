package scenarios

import (
	"context"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
)

func TestRollbackBringsBackEveryAcknowledgedWrite(t *testing.T) {
	s := newScene(t, sandbox.Options{})
	writing, stop := context.WithCancel(t.Context())
	defer stop()
	var writers sync.WaitGroup
	var acknowledged sync.Map
	for _, n := range s.Nodes {
		writers.Go(func() {
			for i := 0; writing.Err() == nil; i++ {
				key := fmt.Sprintf("/direct/%s/%d", n.Name, i)
				ctx, cancel := context.WithTimeout(writing, time.Second)
				if answer, err := n.Etcd().Put(ctx, key, key); err == nil && answer.Header.ClusterId == s.clusterID {
					acknowledged.Store(key, true)
				}
				cancel()
			}
		})
	}
	s.restore(0)
	stop()
	writers.Wait()
	s.put("since", "the restore")
	s.noteRevision()

	s.wantText(s.steer(0, "rollback").Stderr, "is set aside")
	s.wantData(s.original)
	for _, n := range s.Nodes {
		answer, err := n.Etcd().Get(t.Context(), "/direct/", clientv3.WithPrefix())
		s.check(err)
		present, count := map[string]bool{}, 0
		for _, kv := range answer.Kvs {
			present[string(kv.Value)] = true
		}
		for key := range acknowledged.Range {
			if count++; !present[key.(string)] {
				t.Errorf("%s has lost %s", n.Name, key)
			}
		}
		if count < 10 {
			t.Fatalf("only %d writes were acknowledged", count)
		}
	}
	containers := s.containers()
	s.wantText(s.steer(0, "rollback").Stdout, "runs on the data from before the restore")
	s.wantText(s.steer(3, "resume").Stderr, "was rolled back")
	s.wantSameContainers(containers)
}

// master-0 lags, master-1's kept log is ruined, and only master-2 has everything.
func TestRollbackTakesTheMostAdvancedMember(t *testing.T) {
	s := newScene(t, sandbox.Options{})
	for _, name := range []string{sandbox.APIServer, sandbox.Etcd} {
		s.Nodes[0].SetFault(name, sandbox.WontStart)
		s.Nodes[0].Kill(name)
	}
	s.put("newest", "of all")
	s.original["newest"] = "of all"
	s.mendWhenParked(nil)
	s.restore(0)
	for _, log := range s.glob(s.Nodes[1], "/var/lib/etcd/etcd-restore/*/old/member/wal/*.wal") {
		s.check(os.WriteFile(log, []byte("this is not a log, though it is long enough"), 0o600))
	}
	kept := s.glob(s.Nodes[2], "/var/lib/etcd/etcd-restore/*/old/member/snap/db")[0]
	before, err := os.ReadFile(kept)
	s.check(err)
	s.wantText(s.steer(0, "rollback").Stderr, "kept-data on master-1")
	s.wantData(s.original)
	if after, _ := os.ReadFile(kept); string(after) != string(before) {
		t.Error("the kept database was edited")
	}
}

func TestNothingToActOn(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1})
	before := s.state()
	s.wantText(s.run(0, "status", "--node", "master-0").Stdout, "No run is on record")
	s.wantText(s.steer(3, "resume").Stderr, "no run is on record")
	s.wantText(s.steer(3, "rollback").Stderr, "no run is on record")
	s.steer(0, "cleanup")
	if s.state() != before {
		t.Error("the node has changed")
	}

	s.restore(0)
	before = s.state()
	s.wantText(s.steer(0, "resume").Stdout, "runs on the backup's data")
	s.steer(0, "rollback", "--dry-run")
	s.wantText(s.steer(0, "cleanup", "--dry-run").Stdout, "/var/lib/etcd/etcd-restore/1-")
	if s.state() != before {
		t.Error("the node has changed")
	}

	s.write(s.Nodes[0], "/var/lib/etcd/etcd-restore/notes/mine", "not a run's")
	s.steer(0, "cleanup")
	if left := s.glob(s.Nodes[0], "/var/lib/etcd/etcd-restore/*"); len(left) != 1 || s.read(s.Nodes[0], "/var/lib/etcd/etcd-restore/notes/mine") == "" {
		t.Errorf("cleanup left %v", left)
	}
	s.wantText(s.steer(3, "rollback").Stderr, "cleanup has deleted")
	s.wantData(s.backedUp)
}

// An undone restore leaves the one before it alone, however often rollback is run.
func TestRollbackGoesBackOneRestoreOnly(t *testing.T) {
	s := newScene(t, sandbox.Options{})
	s.restore(0)
	s.crashRestore(after, "stop")
	s.steer(0, "rollback")
	s.steer(0, "rollback")
	s.wantData(s.backedUp)
}

func TestResumeAsksForABackupThatMoved(t *testing.T) {
	s := newScene(t, sandbox.Options{})
	s.crashRestore(before, "stage")
	moved := s.Home + "/moved"
	s.check(os.Rename(s.backup, moved))
	s.wantText(s.steer(3, "resume").Stderr, "etcd-restore resume BACKUP")
	s.takeBackup()
	s.wantText(s.steer(3, "resume", s.backup).Stderr, "is not the backup that the run began with")
	s.steer(0, "resume", moved)
	s.wantData(s.backedUp)
}

func TestRestoreOverAnUnfinishedRun(t *testing.T) {
	s := newScene(t, sandbox.Options{})
	s.crashRestore(during, "swap")
	s.restore(0, "--waive", "unfinished-run")
	s.wantData(s.backedUp)
	if kept := s.glob(s.Nodes[0], "/var/lib/etcd/etcd-restore/1-*/old/member/snap/db"); len(kept) != 1 {
		t.Errorf("the first run's kept data is %v", kept)
	}
}

func TestWithout(t *testing.T) {
	s := newScene(t, sandbox.Options{})
	s.Nodes[2].StopSSH()
	s.wantFault("all-masters", "master-2")
	s.wantFault("excluded-stopped", "master-2", "--without", "master-2")
	s.Nodes[2].PowerOff()
	s.wantFault("all-masters", "", "--without", "master-2,master-7")
	s.restore(0, "--without", "master-2")
	s.wantSmallerCluster(s.backedUp, s.Nodes[:2]...)
	s.steer(0, "rollback")
	s.wantSmallerCluster(s.original, s.Nodes[:2]...)
}

func TestWithoutAMajority(t *testing.T) {
	s := newScene(t, sandbox.Options{})
	s.Nodes[1].PowerOff()
	s.Nodes[2].PowerOff()
	s.wantFault("fenced", "", "--without", "master-1,master-2")
	s.restore(0, "--without", "master-1,master-2", "--waive", "fenced")
	s.wantSmallerCluster(s.backedUp, s.Nodes[0])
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
		s.wantText(s.steer(0, "resume", "--without", "master-2").Stderr, "etcdctl member remove")
		s.wantDataOn(s.backedUp, s.Nodes[:2]...)
	})
	t.Run("rollback, and again when it is back", func(t *testing.T) {
		s := lose(t, "swap")
		s.steer(0, "rollback", "--without", "master-2")
		s.wantDataOn(s.original, s.Nodes[:2]...)
		s.check(s.Nodes[2].Boot())
		s.recoverBy("rollback", "master-2")
	})
	t.Run("rollback after etcd started", func(t *testing.T) {
		s := lose(t, "agree")
		s.steer(0, "rollback", "--without", "master-2")
		s.wantSmallerCluster(s.original, s.Nodes[:2]...)
	})
}
