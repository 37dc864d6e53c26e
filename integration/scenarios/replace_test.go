package scenarios

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
	"github.com/etcd-restore/etcd-restore/internal/checks"
)

func replaceArgs(name string, flags ...string) []string {
	return append([]string{"replace-member", name, "--node", "master-0", "--yes"}, flags...)
}

// memberID is that of a node's entry in the list, or 0.
func (s *scene) memberID(n *sandbox.Node) (id uint64) {
	s.t.Helper()
	other := s.Nodes[(slices.Index(s.Nodes, n)+1)%len(s.Nodes)]
	s.eventually(func(ctx context.Context) error {
		list, err := other.Etcd().MemberList(ctx)
		if err != nil {
			return err
		}
		if i := slices.IndexFunc(list.Members, func(m *etcdserverpb.Member) bool { return m.PeerURLs[0] == n.PeerURL() && !m.IsLearner }); i >= 0 {
			id = list.Members[i].ID
		}
		return nil
	})
	return id
}

func (s *scene) removeMember(n *sandbox.Node) {
	s.t.Helper()
	id := s.memberID(n)
	s.eventually(func(ctx context.Context) error {
		if _, err := s.Nodes[0].Etcd().MemberRemove(ctx, id); !errors.Is(err, rpctypes.ErrMemberNotFound) {
			return err
		}
		return nil
	})
}

// keepWriting writes straight to a member. The result stops that, and checks that every node has what was acknowledged.
func (s *scene) keepWriting(through *sandbox.Node) (stop func(on ...*sandbox.Node)) {
	ctx, cancel := context.WithCancel(s.t.Context())
	done := make(chan []string)
	go func() {
		var acknowledged []string
		for i := 0; ctx.Err() == nil; i++ {
			key := fmt.Sprintf("/load/%06d", i)
			if sandbox.Eventually(ctx, func(ctx context.Context) error { _, err := through.Etcd().Put(ctx, key, "x"); return err }) == nil {
				acknowledged = append(acknowledged, key)
			}
			pause(ctx)
		}
		done <- acknowledged
	}()
	return func(on ...*sandbox.Node) {
		s.t.Helper()
		cancel()
		s.wantKeys(<-done, on...)
	}
}

func (s *scene) wantKeys(keys []string, on ...*sandbox.Node) {
	s.t.Helper()
	if len(keys) == 0 {
		s.t.Fatal("there are no writes to look for")
	}
	for _, n := range on {
		var found *clientv3.GetResponse
		s.eventually(func(ctx context.Context) (err error) {
			found, err = n.Etcd().Get(ctx, "/load/", clientv3.WithPrefix(), clientv3.WithKeysOnly())
			return err
		})
		present := map[string]bool{}
		for _, pair := range found.Kvs {
			present[string(pair.Key)] = true
		}
		if i := slices.IndexFunc(keys, func(key string) bool { return !present[key] }); i >= 0 {
			s.t.Errorf("%s has lost %s", n.Name, keys[i])
		}
	}
}

// The first master's manifest lists only itself, so with its data gone it has founded a cluster of its own.
func TestReplaceTheFirstMaster(t *testing.T) {
	s := newScene(t, sandbox.Options{WALDir: true})
	first, others := s.Nodes[0], s.containers()[1:]
	s.check(first.DestroyData())
	s.eventually(func(ctx context.Context) error { _, err := first.Etcd().Put(ctx, "/rival", "1"); return err })
	s.wantFinding(s.json(3, doctorArgs...), "fault split-brain master-0", "empty cluster")
	s.wantRefusal(checks.Quorum, "", replaceArgs("master-0")...)

	args, before := replaceArgs("master-0", "--node", "master-1"), s.state()
	plan := s.json(0, append(args, "--dry-run")...)
	if through := slices.Sorted(slices.Values(plan.Member.Through)); !slices.Equal(through, []string{"master-1", "master-2"}) {
		t.Errorf("the quorum is kept by %v", through)
	}
	if !slices.ContainsFunc(plan.Steps, func(s step) bool { return s.Name == "remove" && s.Irreversible != "" }) {
		t.Errorf("the plan does not warn that remove cannot be undone: %+v", plan.Steps)
	}
	if s.state() != before {
		t.Error("a dry run changed a node")
	}
	stop := s.keepWriting(s.Nodes[1])
	if outage := s.json(0, args...).Result.OutageSeconds; outage != 0 {
		t.Errorf("the others served throughout, and it reports an outage of %v s", outage)
	}
	stop(s.Nodes...)
	s.wantData(s.original)
	s.wantHealthy()
	if id, err := s.ClusterID(t.Context()); id != s.clusterID || fmt.Sprint(others) != fmt.Sprint(s.containers()[1:]) {
		t.Errorf("the cluster ID is %x (%v), or another master's pod was restarted", id, err)
	}
	s.wantText(s.read(first, manifestDir+"/etcd.yaml"), "--initial-cluster-state=existing", "master-2="+s.Nodes[2].PeerURL())
	if len(s.glob(first, "/var/lib/etcd-restore/data/*/old/member/snap/db")) != 1 || len(s.glob(first, "/var/lib/etcd-wal/wal/etcd-restore/*/old/*.wal")) == 0 {
		t.Error("the old data was not kept")
	}
	s.wantRunRefused(checks.Journal, "", "rollback")
	s.wantRun("replace-member", "finished")
	s.runVerb(0, "cleanup")
	if kept := s.glob(first, "/var/lib/etcd*/*/etcd-restore/*"); len(kept)+len(s.glob(first, "/var/lib/etcd-restore/data/*")) > 0 {
		t.Errorf("cleanup left %v", kept)
	}
}

func TestReplacementNeverCostsTheQuorum(t *testing.T) {
	s := newScene(t, sandbox.Options{})
	s.wantRefusal(checks.Member, "", replaceArgs("master-7")...)
	s.wantFinding(s.json(3, replaceArgs("127.0.0.1")...), "fault member", "master-0", "master-1", "master-2")
	s.wantRefusal(checks.Member, "master-1", replaceArgs("master-1", "--remove-only")...)
	s.Nodes[2].StopSSH()
	s.wantRefusal(checks.Fenced, "master-2", replaceArgs("master-2", "--remove-only")...)
	s.check(s.Nodes[2].StartSSH())

	// Another member dies after the plan was made, and the target has been stopped.
	args, id := replaceArgs("master-1", "--timeout", "2s"), s.memberID(s.Nodes[1])
	s.OnExec(func(e sandbox.Exec) sandbox.Verdict {
		if _, err := os.Stat(s.Nodes[1].Path(manifestDir + "/etcd.yaml")); err != nil && s.Nodes[2].Running()[sandbox.Etcd] != "" {
			s.Nodes[2].SetFault(sandbox.Etcd, sandbox.WontStart)
			s.Nodes[2].Kill(sandbox.Etcd)
		}
		return sandbox.Proceed
	})
	s.run(1, args...)
	s.OnExec(nil)
	if member := s.wantRun("replace-member", "undone").Current.Member; member.Name != "master-1" {
		t.Errorf("the run was for %+v", member)
	}
	s.wantDataOn(s.original, s.Nodes[:2]...)

	s.wantFinding(s.json(3, replaceArgs("master-1")...), "fault quorum", "2 of 3")
	s.Nodes[2].SetFault(sandbox.Etcd, sandbox.NoFault)
	s.wantData(s.original)
	if now := s.memberID(s.Nodes[1]); now != id {
		t.Errorf("the member %x is now %x", id, now)
	}
}

func TestReplaceBringsBackAMasterThatWasLeftOut(t *testing.T) {
	s := newScene(t, sandbox.Options{})
	n := s.Nodes[2]
	n.PowerOff()
	delete(s.network, n.Name)
	s.restore(0, "--without", "master-2")
	s.wantRefusal(checks.AllMasters, "master-2", replaceArgs("master-2")...)
	s.check(n.Boot())
	s.run(0, replaceArgs("master-2")...)
	s.wantData(s.backedUp)

	// The restore can still be undone, but not by a rollback that was meant for the replacement.
	refusal := s.runVerb(3, "rollback").Stderr
	s.runVerb(3, "rollback", "--run", "7-20260101T000000Z")
	hint, _, _ := strings.Cut(refusal[strings.Index(refusal, "etcd-restore rollback --run"):], "\n")
	s.follow(hint)
	s.wantData(s.original)
}

// Someone puts the first master's old manifest back while it has no data, and it founds a cluster.
func TestReplacementOutlivesAManifestPutBack(t *testing.T) {
	s := newScene(t, sandbox.Options{})
	first, args := s.Nodes[0], replaceArgs("master-0")
	s.crash(s.pointAt(after, "add-learner", args...), args...)
	s.wantText(s.wantFinding(s.json(3, append(doctorArgs, "--node", "master-1")...), "fault unfinished-run"), "resume")
	s.write(first, manifestDir+"/etcd.yaml", s.read(first, stateDir+"/parked/etcd.yaml"))
	s.eventually(func(ctx context.Context) error { _, err := first.Etcd().Put(ctx, "/rival", "1"); return err })
	s.runVerb(0, "resume")
	s.wantData(s.original)
}

// TestCrashInAReplacement kills the command before, in and after every step. resume must finish it, and rollback
// undo it for as long as the old member is listed. A client writes throughout.
func TestCrashInAReplacement(t *testing.T) {
	s := newScene(t, sandbox.Options{})
	steps := s.json(0, replaceArgs("master-0", "--dry-run")...).Steps
	s.check(s.Close())
	if len(steps) < 9 {
		t.Fatalf("the plan is %v", steps)
	}
	// A step's three points share a sandbox, and take one master each.
	for points := range slices.Chunk(crashPoints(steps), 3) {
		t.Run(points[0].step.Name, func(t *testing.T) {
			s := newScene(t, sandbox.Options{})
			for _, point := range slices.DeleteFunc(points, func(p crashPoint) bool { return !p.chosen("remove") }) {
				s.crashReplacement(point)
			}
		})
	}
}

// crashReplacement kills a replacement at a point and rolls it back if it may, and then resumes from the same point.
func (s *scene) crashReplacement(point crashPoint) {
	n, other := s.Nodes[point.victim], s.Nodes[(point.victim+1)%3]
	args, id, stop := asRoot(replaceArgs(n.Name)...), s.memberID(n), s.keepWriting(other)
	if s.crash(point, args...); s.memberID(n) == id {
		s.run(0, verbArgs("rollback", other.Name)...)
		if s.wantData(s.original); s.memberID(n) != id {
			s.t.Errorf("%s: the rollback changed the member", point)
		}
		s.crash(point, args...)
	} else {
		s.run(3, verbArgs("rollback", other.Name)...)
	}
	s.run(0, verbArgs("resume", other.Name)...)
	stop(s.Nodes...)
	if s.wantData(s.original); s.memberID(n) == id || s.memberID(n) == 0 {
		s.t.Errorf("%s: %s is not a new voting member", point, n.Name)
	}
}
