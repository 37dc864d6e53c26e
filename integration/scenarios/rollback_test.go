package scenarios

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
	"github.com/etcd-restore/etcd-restore/internal/checks"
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

	s.wantWarning(s.verbJSON(0, "rollback"), checks.KeptData, "", "set aside")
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
	s.wantNothingToDo(s.verbJSON(0, "rollback"))
	s.wantRun("rollback", "finished")
	s.wantRunRefused(checks.Journal, "", "resume")
	s.wantSameContainers(containers)
}

// master-0 lags, master-1's kept log is ruined, and only master-2 has everything.
func TestRollbackTakesTheMostAdvancedMember(t *testing.T) {
	s := newScene(t, sandbox.Options{})
	s.lag(s.Nodes[0])
	s.put("newest", "of all")
	s.original["newest"] = "of all"
	s.fixWhenParked(nil)
	s.restore(0)
	s.ruinKeptLog(s.Nodes[1])
	kept := s.glob(s.Nodes[2], "/var/lib/etcd-restore/data/*/old/member/snap/db")[0]
	before, err := os.ReadFile(kept)
	s.check(err)
	s.wantWarning(s.verbJSON(0, "rollback"), checks.KeptData, "master-1")
	s.wantData(s.original)
	if after, _ := os.ReadFile(kept); string(after) != string(before) {
		t.Error("the kept database was edited")
	}
}

func (s *scene) wantNothingToDo(d document) {
	s.t.Helper()
	if !d.Result.NothingToDo || len(d.Steps) > 0 {
		s.t.Errorf("the steps %v gave %+v", d.Steps, d.Result)
	}
}

func TestNothingToActOn(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1})
	before := s.state()
	if status := s.status(); status.Current.ID != "" || len(status.Runs) > 0 {
		t.Errorf("the status is %+v", status)
	}
	s.wantRunRefused(checks.Journal, "", "resume")
	s.wantRunRefused(checks.Journal, "", "rollback")
	s.runVerb(0, "cleanup")
	if s.state() != before {
		t.Error("the node has changed")
	}

	s.restore(0)
	before = s.state()
	s.wantNothingToDo(s.verbJSON(0, "resume"))
	s.wantRun("restore", "finished")
	if plan := s.verbJSON(0, "resume", "--dry-run"); len(plan.Steps) > 0 || plan.Command != "" {
		t.Errorf("there is nothing to resume: %+v", plan)
	}
	if plan := s.verbJSON(0, "rollback", "--dry-run"); len(plan.Steps) == 0 || plan.Command == "" {
		t.Errorf("there is a restore to undo: %+v", plan)
	}
	if deletes := s.verbJSON(0, "cleanup", "--dry-run").Deletes; len(deletes) != 1 || !strings.HasPrefix(deletes[0].Path, "/var/lib/etcd-restore/data/1-") {
		t.Errorf("cleanup would delete %v", deletes)
	}
	if s.state() != before {
		t.Error("the node has changed")
	}

	t.Run("a rollback does not undo an upgrade", func(t *testing.T) {
		s := s.in(t)
		s.edit(s.Nodes[0], manifestDir+"/kube-apiserver.yaml", `v1\.34`, "v1.35")
		s.wantRunRefused(checks.KubernetesVersion, "master-0", "rollback")
	})

	s.write(s.Nodes[0], "/var/lib/etcd-restore/data/notes/mine", "not a run's")
	s.runVerb(0, "cleanup")
	if left := s.glob(s.Nodes[0], "/var/lib/etcd-restore/data/*"); len(left) != 1 || s.read(s.Nodes[0], "/var/lib/etcd-restore/data/notes/mine") == "" {
		t.Errorf("cleanup left %v", left)
	}
	s.wantRunRefused(checks.KeptData, "", "rollback")
	s.wantData(s.backedUp)
}

// An undone restore leaves the one before it alone, however often rollback is run.
func TestRollbackGoesBackOneRestoreOnly(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1})
	s.restore(0)
	s.crashRestore(after, "stop")
	s.runVerb(0, "rollback")
	s.runVerb(0, "rollback")
	s.wantData(s.backedUp)
}

func TestResumeAsksForABackupThatMoved(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1})
	s.crashRestore(before, "stage")
	moved := s.Home + "/moved"
	s.check(os.Rename(s.backup, moved))
	s.wantText(s.wantFinding(s.verbJSON(3, "resume"), "fault backup"), "etcd-restore resume BACKUP")
	s.takeBackup()
	s.wantRunRefused(checks.ValidBackup, "", "resume", s.backup)
	s.runVerb(0, "resume", moved)
	s.wantData(s.backedUp)
}

func TestRestoreOverAnUnfinishedRun(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1})
	s.crashRestore(after, "swap")
	s.restore(0, "--waive", "unfinished-run")
	s.wantData(s.backedUp)
	s.recoverBy("rollback", "master-0")
}

// kubeadm founds a cluster with its first master, so that master founds one with the same ID when it is emptied.
func TestRollbackPassesOverAnEmptiedFirstMaster(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 2})
	first, second := s.Nodes[0], s.Nodes[1]
	second.PowerOff()
	delete(s.network, second.Name)
	s.check(s.DestroyData())
	s.join(second)
	s.check(second.Boot())
	for range 1000 { // A cluster in use is far ahead of one that has just been founded.
		s.eventually(func(ctx context.Context) error { _, err := second.Etcd().Put(ctx, "/busy", "1"); return err })
	}
	s.original = map[string]string{"changed": "late"}
	s.put("changed", "late")
	s.eventually(func(ctx context.Context) error {
		_, err := second.Etcd().Defragment(ctx, second.ClientURL())
		return err
	})
	founded, err := s.ClusterID(t.Context())
	s.check(err)

	second.SetFault(sandbox.Etcd, sandbox.WontStart)
	second.Kill(sandbox.Etcd)
	s.check(first.DestroyData())
	for range 4 { // Each start raises its term.
		first.Kill(sandbox.Etcd)
		s.eventually(func(ctx context.Context) error {
			answer, err := first.Etcd().Get(ctx, "any")
			if err == nil && answer.Header.ClusterId != founded {
				t.Fatal("the emptied master has another cluster ID, so this proves nothing")
			}
			return err
		})
	}
	s.fixWhenParked(nil)
	s.restore(0)
	if from := s.verbJSON(0, "rollback", "--data-from", "master-0", "--dry-run").From; from.Master != "master-0" {
		t.Errorf("--data-from master-0 takes %+v", from)
	}
	d := s.verbJSON(0, "rollback")
	if d.From.Master != "master-1" {
		t.Errorf("the rollback took %+v", d.From)
	}
	s.wantWarning(d, checks.KeptData, "", "different clusters")
	s.wantData(s.original)
}

func (s *scene) join(n *sandbox.Node) {
	s.t.Helper()
	s.eventually(func(ctx context.Context) error {
		_, err := s.Nodes[0].Etcd().MemberAdd(ctx, []string{n.PeerURL()})
		return err
	})
}

// The only kept data that can be read lacks an acknowledged write.
func TestAutomaticRollbackNeverLosesWritesUnasked(t *testing.T) {
	s := newScene(t, sandbox.Options{})
	s.lag(s.Nodes[0])
	s.put("newest", "of all")
	fail := failOnce(s.steps(), "start-etcd", s.Nodes[1])
	s.fixWhenParked(func(e sandbox.Exec) sandbox.Verdict {
		verdict := fail(e)
		if verdict == sandbox.Fail {
			s.ruinKeptLog(s.Nodes[1])
			s.ruinKeptLog(s.Nodes[2])
		}
		return verdict
	})
	s.wantText(s.restore(4).Stderr, "master-1: this master's kept data", "acknowledged writes")
	s.runVerb(0, "rollback", "--waive", "lost-writes")
	s.wantData(s.original)
}

// lag stops a member, once it has all that was written so far.
func (s *scene) lag(n *sandbox.Node) {
	_, err := n.Data(s.t.Context())
	s.check(err)
	for _, name := range []string{sandbox.APIServer, sandbox.Etcd} {
		n.SetFault(name, sandbox.WontStart)
		n.Kill(name)
	}
}

func (s *scene) ruinKeptLog(n *sandbox.Node) {
	for _, log := range s.glob(n, "/var/lib/etcd-restore/data/*/old/member/wal/*.wal") {
		_ = os.WriteFile(log, []byte("this is not a log, though it is long enough"), 0o600)
	}
}
