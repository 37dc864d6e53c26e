package scenarios

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
	"github.com/etcd-restore/etcd-restore/internal/checks"
)

const testQuota = 8 << 20

var quotaFlag = fmt.Sprint("--quota-backend-bytes=", testQuota)

func defragArgs(flags ...string) []string {
	return append([]string{"defrag", "--node", "master-0", "--yes"}, flags...)
}

type share struct {
	Name        string
	Keys, Bytes int64
	Namespaces  []share
}

type fullDiagnosis struct {
	document
	Usage struct {
		Keys, Measured int64
		Largest        []share
	}
}

// fillQuota writes until etcd refuses. key gives each write's key. Larger values would leave more free pages behind.
func fillQuota(t *testing.T, client *clientv3.Client, key func(i int) string) {
	t.Helper()
	value := strings.Repeat("x", 40_000)
	for i := range 5000 {
		if _, err := client.Put(t.Context(), key(i), value); errors.Is(err, rpctypes.ErrNoSpace) {
			return
		}
	}
	t.Fatal("etcd never ran out of space")
}

// databases returns each member's database file. A defragmentation replaces the file.
func (s *scene) databases() (files []os.FileInfo) {
	for _, n := range s.Nodes {
		info, err := os.Stat(n.MemberDir() + "/snap/db")
		s.check(err)
		files = append(files, info)
	}
	return files
}

func (s *scene) wantDefragmented(want int, before []os.FileInfo) {
	s.t.Helper()
	got := 0
	for i, now := range s.databases() {
		if !os.SameFile(now, before[i]) {
			got++
		}
	}
	if got != want {
		s.t.Errorf("%d members have a new database file, want %d", got, want)
	}
}

func (s *scene) wantAlarms(want bool) {
	s.t.Helper()
	s.eventually(func(ctx context.Context) error {
		list, err := s.Nodes[0].Etcd().AlarmList(ctx)
		if err == nil && want != (len(list.Alarms) > 0) {
			s.t.Errorf("the alarms are %v", list.Alarms)
		}
		return err
	})
}

func TestDefragEndsNoSpace(t *testing.T) {
	s := newScene(t, sandbox.Options{EtcdFlags: []string{quotaFlag}})
	follower, err := s.Command(t.Context(), "follow", "--node", "master-0", "--to", "backups", "--max-lag", "200ms")
	s.check(err)
	s.check(follower.Start())
	defer func() { _, _ = follower.Process.Signal(syscall.SIGTERM), follower.Wait() }()
	log := &reader{scene: s}
	log.awaitLogged(0)

	fillQuota(t, s.Nodes[0].Etcd(), func(i int) string { return fmt.Sprint("/registry/secrets/shop/release-", i%4) })
	s.raiseAlarmOn(etcdserverpb.AlarmType_NOSPACE, s.memberID(s.Nodes[1]))
	s.raiseAlarmOn(etcdserverpb.AlarmType_NOSPACE, 12345) // A member that was removed since.

	d := decode[fullDiagnosis](s, s.run(3, append(doctorArgs, "-o", "json")...))
	if top := d.Usage.Largest[0]; top.Name != "secrets" || top.Namespaces[0].Name != "shop" || top.Namespaces[0].Keys != 4 || top.Namespaces[0].Bytes/1000 != 160 || d.Usage.Measured != d.Usage.Keys {
		t.Errorf("want 160 kB of secrets in shop first: %+v", d.Usage)
	}
	before := s.databases()
	s.wantText(s.wantFinding(s.json(3, defragArgs("--waive", "quota")...), "fault quota master-0", "defragmenting alone"), "defrag --compact")
	state := s.state()
	t.Log(s.run(0, defragArgs("--compact", "--dry-run")...))
	if s.state() != state {
		t.Error("the dry run changed a master")
	}
	s.wantDefragmented(0, before)
	s.wantAlarms(true)

	t.Log(s.follow(s.wantFinding(d.document, "fault alarm master-1", "NOSPACE")))
	s.wantAlarms(false)
	for i, db := range s.databases() {
		if _, err := s.Nodes[i].Etcd().Put(t.Context(), "/probe", "1"); err != nil || db.Size() > testQuota/2 {
			t.Errorf("%s has a database of %d bytes, and a write gives: %v", s.Nodes[i].Name, db.Size(), err)
		}
	}
	s.wantData(s.original)

	log.awaitLogged(s.revision)
	if listed := decode[struct{ Ranges []any }](s, s.run(0, "list", "backups", "-o", "json")); len(listed.Ranges) != 1 {
		t.Errorf("the compaction broke the change log: %+v", listed)
	}
}

// turn is one defragmentation, as the member's own log has it.
type turn struct {
	node       *sandbox.Node
	began, end time.Time
	asLeader   bool
}

func (s *scene) turns() (turns []turn) {
	for _, n := range s.Nodes {
		containers := n.Containers()
		text, err := os.ReadFile(containers[slices.IndexFunc(containers, func(c sandbox.Container) bool { return c.ID == n.Running()[sandbox.Etcd] })].Log)
		s.check(err)
		leads := false
		for line := range strings.Lines(string(text)) {
			var entry struct {
				TS  time.Time
				Msg string
			}
			_ = json.Unmarshal([]byte(line[max(0, strings.Index(line, "{")):]), &entry) // Other lines say nothing of this.
			switch {
			case strings.Contains(entry.Msg, " became "):
				leads = strings.Contains(entry.Msg, " became leader ")
			case entry.Msg == "starting defragment":
				turns = append(turns, turn{node: n, began: entry.TS, asLeader: leads})
			case entry.Msg == "finished defragment":
				turns[len(turns)-1].end = entry.TS
			}
		}
	}
	slices.SortFunc(turns, func(a, b turn) int { return a.began.Compare(b.began) })
	return turns
}

// writeThroughAll writes through every member. The result stops it, and returns the keys that etcd has acknowledged.
func (s *scene) writeThroughAll() func() []string {
	var stop atomic.Bool
	var writers sync.WaitGroup
	keys := make([][]string, len(s.Nodes))
	for i, n := range s.Nodes {
		writers.Go(func() {
			for number := 0; !stop.Load() && s.t.Context().Err() == nil; number++ {
				key := fmt.Sprint("/writer/", n.Name, "/", number)
				ctx, cancel := context.WithTimeout(s.t.Context(), time.Second)
				if _, err := n.Etcd().Put(ctx, key, key); err == nil {
					keys[i] = append(keys[i], key)
				}
				cancel()
				time.Sleep(2 * time.Millisecond)
			}
		})
	}
	return func() []string {
		stop.Store(true)
		writers.Wait()
		return slices.Concat(keys...)
	}
}

func TestDefragOfAHealthyCluster(t *testing.T) {
	// A busy test machine must not cause an election of its own.
	s := newScene(t, sandbox.Options{EtcdFlags: []string{"--election-timeout=1500"}})
	s.defragmentsUnderAWriter()
	before := s.databases()
	if d := s.json(0, defragArgs("--if-fragmented", "90%")...); !d.Result.NothingToDo {
		t.Errorf("got %+v", d.Result)
	}
	s.wantDefragmented(0, before)
	s.defragmentsLocally()
}

func TestDefragStopsPartWay(t *testing.T) {
	s := newScene(t, sandbox.Options{})
	t.Run("when a disk fills", func(t *testing.T) { s.in(t).defragStopsForDiskSpace() })
	t.Run("at an interrupt, having kept others out", func(t *testing.T) { s.in(t).defragHoldsTheLock() })
}

func (s *scene) defragmentsUnderAWriter() {
	leader := s.Nodes[0] // It would come first by its name.
	for range 20 {
		_, err := leader.Etcd().Put(s.t.Context(), "/churn", strings.Repeat("x", 500_000))
		s.check(err)
	}
	for _, n := range s.Nodes[1:] {
		if _, err := n.Etcd().MoveLeader(s.t.Context(), s.memberID(leader)); !errors.Is(err, rpctypes.ErrNotLeader) {
			s.check(err)
		}
	}
	stop := s.writeThroughAll()
	s.t.Log(s.run(0, defragArgs("--compact", "--if-fragmented", "50")...))
	acknowledged := stop()
	if s.t.Logf("%d writes were acknowledged", len(acknowledged)); len(acknowledged) < 30 {
		s.t.Error("that is too few to show anything")
	}
	for _, n := range s.Nodes {
		written, err := n.Etcd().Get(s.t.Context(), "/writer/", clientv3.WithPrefix())
		s.check(err)
		values := map[string]string{}
		for _, pair := range written.Kvs {
			values[string(pair.Key)] = string(pair.Value)
		}
		if i := slices.IndexFunc(acknowledged, func(key string) bool { return values[key] != key }); i >= 0 {
			s.t.Errorf("%s has lost %s", n.Name, acknowledged[i])
		}
		if status, err := n.Etcd().Status(s.t.Context(), n.ClientURL()); err != nil || status.DbSize > 5_000_000 {
			s.t.Errorf("%s has not shrunk: %v, %v", n.Name, status, err)
		}
	}
	turns := s.turns()
	if len(turns) != 3 || turns[2].node != leader {
		s.t.Fatalf("want three turns, with %s last: %+v", leader.Name, turns)
	}
	for i, turn := range turns {
		if turn.asLeader || turn.end.IsZero() || i > 0 && turn.began.Before(turns[i-1].end) {
			s.t.Errorf("%s led during its turn, or did not have it alone: %+v", turn.node.Name, turns)
		}
	}
	s.wantData(s.original)
}

// beforeTurn calls do when the command is about to read the disk space for its nth member.
func (s *scene) beforeTurn(nth int32, do func(*sandbox.Node)) {
	var seen atomic.Int32
	s.OnExec(func(e sandbox.Exec) sandbox.Verdict {
		if !e.Done && e.Function() == "print_free_kib" && seen.Add(1) == nth {
			do(e.Node)
		}
		return sandbox.Proceed
	})
	s.t.Cleanup(func() { s.OnExec(nil) })
}

func (s *scene) defragStopsForDiskSpace() {
	var full atomic.Pointer[sandbox.Node]
	s.beforeTurn(2, func(n *sandbox.Node) {
		full.Store(n)
		s.program(n, "df", "echo header; echo disk 9000 8000 1000 89% /")
	})
	before := s.databases()
	d := s.json(1, defragArgs()...)
	s.wantFailedAt(d, "disk-space on "+full.Load().Name, "1000 KiB free")
	s.wantText(lines(d.Error.State), "were defragmented")
	s.wantDefragmented(1, before)
	s.wantRefusal(checks.DiskSpace, full.Load().Name, defragArgs()...)
	s.wantDefragmented(1, before)
}

func (s *scene) defragHoldsTheLock() {
	reached, proceed := make(chan struct{}), make(chan struct{})
	s.beforeTurn(2, func(*sandbox.Node) {
		close(reached)
		select {
		case <-proceed:
		case <-s.t.Context().Done():
		}
	})
	before := s.databases()
	first, err := s.Command(s.t.Context(), defragArgs()...)
	s.check(err)
	var stderr strings.Builder
	first.Stderr = &stderr
	s.check(first.Start())
	select {
	case <-reached:
	case <-time.After(time.Minute):
		s.t.Fatal("the second member's turn did not come")
	}
	s.wantRefusal(checks.Lock, "master-0", "cleanup", "--node", "master-0", "--yes")
	s.wantRefusal(checks.Lock, "master-0", defragArgs()...)
	n := s.Nodes[1]
	direct := []string{"defrag", "--yes", "--endpoints", n.ClientURL(), "--cacert", n.Path(pki + "etcd/ca.crt"), "--cert", n.Path(pki + "etcd/peer.crt"), "--key", n.Path(pki + "etcd/peer.key")}
	s.wantFailedAt(s.json(3, direct...), "another defrag")

	s.check(first.Process.Signal(os.Interrupt))
	_ = first.Wait()
	close(proceed)
	if first.ProcessState.ExitCode() != 1 {
		s.t.Errorf("want exit 1: %s", &stderr)
	}
	s.wantText(stderr.String(), "error: interrupted", "these members were defragmented", "to do the rest: etcd-restore defrag --node master-0\n")
	s.wantDefragmented(1, before)

	// One endpoint leads to all members.
	before = s.databases()
	s.wantWarning(s.json(0, direct...), checks.DiskSpace, "master-2", "not known")
	s.wantDefragmented(3, before)
}

func (s *scene) defragmentsLocally() {
	program, err := sandbox.Binary()
	s.check(err)
	before := s.databases()
	r, err := s.Nodes[1].Shell(s.t.Context(), program+" defrag --local --host-root . --yes -o json")
	if err != nil || r.ExitCode != 0 {
		s.t.Fatal(r, err)
	}
	var unknown []string
	for _, f := range decode[document](s, r).Findings {
		unknown = append(unknown, f.Check+" "+f.Node)
	}
	if !slices.Equal(unknown, []string{"disk-space master-0", "disk-space master-2"}) {
		s.t.Errorf("want only the other members' disk space to be unknown: %v", unknown)
	}
	s.wantDefragmented(3, before)
}

func TestDefragRefusesAClusterInDoubt(t *testing.T) {
	s := newScene(t, sandbox.Options{})
	before, first := s.databases(), s.memberID(s.Nodes[0])
	s.crashRestore(after, "stage")
	s.eventually(func(context.Context) error {
		if d := s.json(3, defragArgs()...); !d.hasFault(checks.UnfinishedRun, "") {
			return fmt.Errorf("the findings are %+v", d.Findings) // The killed run's lock comes first.
		}
		return nil
	})
	s.runVerb(0, "rollback")

	s.raiseAlarmOn(etcdserverpb.AlarmType_CORRUPT, first)
	s.wantRefusal(checks.Alarm, "master-0", defragArgs("--waive", "alarm")...)
	_, err := s.Nodes[0].Etcd().AlarmDisarm(t.Context(), &clientv3.AlarmMember{})
	s.check(err)

	s.lag(s.Nodes[2])
	s.wantRefusal(checks.Endpoint, "master-2", defragArgs()...)
	s.raiseAlarmOn(etcdserverpb.AlarmType_NOSPACE, first)
	hint := s.wantFinding(s.json(3, defragArgs()...), "fault endpoint master-2")
	s.wantDefragmented(0, before)
	s.follow(hint)
	s.run(0, defragArgs()...)
	s.wantDefragmented(2, before)
	s.wantAlarms(false)
	s.fixWhenParked(nil)
	s.run(0, "replace-member", "master-2", "--node", "master-0", "--yes")
	s.wantData(s.original)
}

func (r *reader) defragments() {
	const page = "docs/defrag.md#"
	r.raiseAlarm(etcdserverpb.AlarmType_NOSPACE)
	r.wantText(r.looks(page+"a-full-database", `--dry-run`), "only voting member", "NOSPACE is cleared")
	r.wantAlarms(true)
	before := r.databases()
	r.types(0, page+"a-full-database", ` defrag .*--compact$`)
	r.wantDefragmented(1, before)
	r.wantAlarms(false)
	r.wantText(r.types(0, "docs/scheduling.md#defragmenting", ` defrag `), "Nothing was changed")
	r.wantData(r.original)
}
