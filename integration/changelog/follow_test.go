package changelog

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"filippo.io/age"
	clientv3 "go.etcd.io/etcd/client/v3"
)

func followed(t *testing.T, flags ...string) (*server, *operator, *follower) {
	t.Parallel()
	s, o := startServer(t, "3.7"), newOperator(t)
	s.put("first", "1")
	f := o.follow(append(flags, "--endpoints", s.url)...)
	o.await(1, 0)
	return s, o, f
}

// step writes, and waits for a segment of its own.
func step(s *server, o *operator, ranges int) (revision int64, when time.Time) {
	revision = s.put("step", time.Now().String())
	return revision, o.await(ranges, revision).Ranges[ranges-1].To.Time
}

func TestTimes(t *testing.T) {
	s, o, f := followed(t)
	before, when := step(s, o, 1)
	after, end := step(s, o, 1)
	o.wantReaches(s.all(before), before, "--at", when.In(time.FixedZone("", 7200)).Format(time.RFC3339Nano))
	o.wantReaches(s.all(after), after, "--at", "latest")
	o.wantReaches(s.all(before-1), before-1)
	o.says(3, o.extraction("--at", "2h ago"), "starts later", fmt.Sprint("--revision ", before-1))
	o.says(3, o.extraction("--revision", after+1), "ends earlier", fmt.Sprint("--revision ", after))
	if o.wantReplayed(before, "drill", o.store, "--revision", fmt.Sprint(before)).Drill.Keys == 0 {
		t.Error("the drill read no key")
	}

	// An idle log still moves on in time.
	eventually(t, "an idle segment", func() bool { return o.list().Ranges[0].To.Time.Sub(end) > time.Second })
	f.stop()
	if count, most := len(o.segments()), 7+int(time.Since(end)/(3*time.Second)); count > most {
		t.Errorf("there are %d segments", count)
	}
	unseen := s.put("unseen", "1")
	time.Sleep(3 * time.Second)
	meanwhile := time.Now().UTC().Add(500 * time.Millisecond)
	time.Sleep(time.Until(meanwhile))
	o.follow("--endpoints", s.url)
	o.await(1, unseen)
	o.says(3, o.extraction("--at", meanwhile.Format("2006-01-02 15:04:05.000")), "no times", fmt.Sprint("--revision ", after))
}

func TestLeasedKeysExpireAfterARestore(t *testing.T) {
	s, o, _ := followed(t)
	revision := must(s.Put(t.Context(), "leased", "1", clientv3.WithLease(must(s.Grant(t.Context(), 2)).ID))).Header.Revision
	o.await(1, revision+1)
	s.restore(o.extract("--revision", revision))
	if len(s.all(revision).Kvs) != 2 {
		t.Fatal("the leased key is not back")
	}
	eventually(t, "the key to expire", func() bool { return len(s.all(0).Kvs) == 1 })
}

func TestLargeTransactionsStayWhole(t *testing.T) {
	s, o, f := followed(t)
	f.kill()
	// Their deletion is one revision, which etcd sends in several fragments.
	for i := range 40 {
		s.put(fmt.Sprint("large/", i, strings.Repeat("k", 200_000)), "1")
	}
	deleted := must(s.Delete(t.Context(), "large/", clientv3.WithPrefix())).Header.Revision
	o.follow("--endpoints", s.url)
	step(s, o, 1)
	o.wantReaches(s.all(deleted), deleted, "--revision", deleted)
}

func TestACompactionLeavesAGap(t *testing.T) {
	s, o, f := followed(t)
	before, _ := step(s, o, 1)
	want := s.all(before)
	f.kill()
	lost, inGap := s.put("a", "1"), time.Now()
	must(s.Compact(t.Context(), s.put("a", "2")))
	o.follow("--endpoints", s.url)
	o.await(2, 0)
	after, _ := step(s, o, 2)
	if l := o.list(); len(l.Backups) != 2 || !strings.Contains(l.Ranges[1].Gap, "compacted") {
		t.Errorf("got %+v", l)
	}
	for _, flags := range [][]any{{"--revision", lost}, {"--at", inGap.Format(time.RFC3339Nano)}} {
		o.says(3, o.extraction(flags...), "gap", "compacted", fmt.Sprint("--revision ", before), fmt.Sprint("--revision ", lost+1))
	}
	o.wantReaches(want, before, "--revision", before)
	o.wantReaches(s.all(after), after, "--at", "latest")
}

// A restore with stock tools keeps the cluster ID, and uses the same revisions again.
func TestARewoundClusterStartsALineage(t *testing.T) {
	s, o, f := followed(t)
	end, when := step(s, o, 1)
	want := s.all(end)
	f.kill()
	s.restore(o.extract())
	s.put("step", "another history")
	s.put("step", "goes further")
	f = o.follow("--endpoints", s.url)
	f.await("differs from the change log's")
	o.await(2, 0)
	o.wantReaches(want, end, "--at", when.Format(time.RFC3339Nano))
	o.wantReaches(s.all(end+1), end+1, "--at", "latest")

	// Now it goes back under a running follower.
	s.restore(o.extract("--revision", end-1, "--lineage", o.list().Ranges[0].Lineage))
	f.await("went back")
	ranges := o.await(3, 0).Ranges
	o.await(3, s.put("step", "a third history"))
	o.says(3, o.extraction("--revision", end), "more than one lineage", "--lineage "+ranges[0].Lineage)
	o.wantReaches(s.all(end), end, "--revision", end, "--lineage", ranges[2].Lineage)
	o.wantChain()
}

// wantKeptAsBase wants a prune to have kept the older of two backups, and only because the change log needs it.
func (d document) wantKeptAsBase(t *testing.T) {
	t.Helper()
	if len(d.Backups) != 2 || !d.Backups[0].Keep || !d.Backups[1].Keep || !strings.Contains(fmt.Sprint(d.Backups[1].Reasons), "change log") {
		t.Errorf("the prune gives %+v", d.Backups)
	}
}

func TestABackupOfALostHistoryIsNoBase(t *testing.T) {
	s, o, f := followed(t)
	step(s, o, 1)
	f.stop()
	revision := s.put("lost", "1")
	o.run(0, "backup", "--endpoints", s.url, "--to", o.store)
	s.restore(o.extract("--revision", revision-1))
	s.put("kept", "1")
	o.follow("--endpoints", s.url)
	last, _ := step(s, o, 1)
	o.wantReaches(s.all(revision), revision, "--revision", revision)
	if faults := o.json(3, "verify", o.store).Log.Faults; len(faults) != 1 || !strings.Contains(faults[0], "does not belong") {
		t.Errorf("the faults are %q", faults)
	}
	o.json(0, "prune", o.store, "--keep-last", "1").wantKeptAsBase(t)
	o.wantReaches(s.all(last), last, "--at", "latest")
}

func TestALineageWithNoWriteYetKnowsItsHistory(t *testing.T) {
	t.Parallel()
	s, o, earlier := startServer(t, "3.7"), newOperator(t), newOperator(t)
	s.put("a", "1")
	earlier.run(0, "backup", "--endpoints", s.url, "--to", earlier.store)
	s.put("old", "1")
	f := o.follow("--endpoints", s.url)
	o.await(1, 0)
	f.stop()
	s.restore(earlier.extract())
	s.put("new", "1")
	o.follow("--endpoints", s.url).await("differs from the change log's")
}

func TestAFollowerThatFellBehindLeavesTheOthersHistoryAlone(t *testing.T) {
	s, o, behind := followed(t)
	fork, _ := step(s, o, 1)
	must(0, behind.cmd.Process.Signal(syscall.SIGSTOP))
	s.stop()
	s.restore(o.extract("--revision", fork))
	ahead := o.follow("--endpoints", s.url)
	old, when := step(s, o, 1)
	want := s.all(old)
	ahead.stop()
	s.restore(o.extract("--revision", fork))
	s.put("step", "another history")
	must(0, behind.cmd.Process.Signal(syscall.SIGCONT))
	behind.await("differs from the change log's")
	o.await(2, 0)
	o.wantReaches(want, old, "--at", when.Format(time.RFC3339Nano))
	o.wantChain()

	must(0, os.Remove(o.store+"/log/"+o.list().Ranges[1].Lineage+"/lineage.json"))
	o.says(3, []string{"verify", o.store}, "lineage.json")
	o.says(3, o.extraction("--at", "latest"), "lineage.json")
}

func TestAnExistingBackupServesAsTheBase(t *testing.T) {
	t.Parallel()
	s, o := startServer(t, "3.7"), newOperator(t)
	s.put("a", "1")
	o.run(0, "backup", "--endpoints", s.url, "--to", o.store)
	between := s.put("a", "2")
	o.follow("--endpoints", s.url)
	if step(s, o, 1); len(o.list().Backups) != 1 {
		t.Errorf("got %+v", o.list())
	}
	o.wantReaches(s.all(between), between, "--revision", between)
}

func TestDamage(t *testing.T) {
	s, o, f := followed(t)
	good, _ := step(s, o, 1)
	bad, _ := step(s, o, 1)
	step(s, o, 1)
	f.stop()
	segment := o.segments()[slices.IndexFunc(o.segments(), func(name string) bool { return strings.HasPrefix(filepath.Base(name), fmt.Sprint(good, "-", bad, "-")) })]
	content := must(os.ReadFile(segment))
	for _, damage := range []func() error{
		func() error {
			return os.WriteFile(segment, bytes.Replace(content, []byte("\n"), []byte("\n\x00"), 1), 0o600)
		},
		func() error { return os.WriteFile(segment, must(os.ReadFile(o.segments()[0])), 0o600) },
		func() error { return os.Remove(segment) },
	} {
		must(0, damage())
		for _, flags := range [][]any{{"--revision", bad}, {"--revision", bad + 1}, {"--at", "latest"}} {
			o.says(3, o.extraction(flags...), "missing or damaged", "before it", fmt.Sprint("--revision ", good))
		}
		if faults := o.json(3, "verify", o.store).Log.Faults; len(faults) != 1 {
			t.Errorf("the faults are %q", faults)
		}
	}
	o.wantReaches(s.all(good), good, "--revision", good)

	// The log is of use again from the next base.
	o.follow("--endpoints", s.url)
	o.await(2, 0)
	last, _ := step(s, o, 2)
	o.wantReaches(s.all(last), last, "--at", "latest")
}

func TestTwoFollowers(t *testing.T) {
	s, o, first := followed(t)
	second := o.follow("--endpoints", s.url, "--max-lag", "170ms")
	for i := range 300 {
		if s.put(fmt.Sprint("key", i%7), fmt.Sprint(i)); i == 200 {
			first.kill()
		}
		time.Sleep(3 * time.Millisecond)
	}
	last, _ := step(s, o, 1)
	second.stop()
	o.wantChain()
	for _, revision := range []int64{last - 150, last} {
		o.wantReaches(s.all(revision), revision, "--revision", revision)
	}
}

func get(url string) (status int, body string) {
	response, err := http.Get(url)
	if err != nil {
		return 0, err.Error()
	}
	defer func() { _ = response.Body.Close() }()
	return response.StatusCode, string(must(io.ReadAll(response.Body)))
}

// breakStore puts a link to nowhere in the lineage's place, which fails every write, even root's.
func (o *operator) breakStore(f *follower) (fixStore func()) {
	lineage, aside := filepath.Dir(filepath.Dir(o.segments()[0])), o.t.TempDir()+"/lineage"
	must(0, f.cmd.Process.Signal(syscall.SIGSTOP))
	must(0, errors.Join(os.Rename(lineage, aside), os.Symlink(aside+"-absent", lineage), f.cmd.Process.Signal(syscall.SIGCONT)))
	return func() { must(0, os.Symlink(aside, aside+"-absent")) }
}

func TestAnOutageOfTheStore(t *testing.T) {
	address := freeAddress()
	s, o, f := followed(t, "--listen", address)
	awaitHealth(t, address, http.StatusOK, "ok")
	_, metrics := get("http://" + address + "/metrics")
	for _, name := range regexp.MustCompile(`etcd_restore_follow_\w+`).FindAllString(string(must(os.ReadFile("../../deploy/prometheus/rules.yaml"))), -1) {
		if !strings.Contains(metrics, "\n"+name+" ") {
			t.Errorf("a rule uses %s, which is not reported", name)
		}
	}

	fixStore := o.breakStore(f)
	during := s.put("a", "1")
	want := s.all(during)
	f.await("store is unavailable")
	awaitHealth(t, address, http.StatusServiceUnavailable, "behind")
	// What it holds in memory, it needs etcd for no longer.
	must(s.Compact(t.Context(), s.put("a", "2")))
	fixStore()
	awaitHealth(t, address, http.StatusOK, "ok")
	step(s, o, 1)
	o.wantReaches(want, during, "--revision", during)
}

func TestEncryption(t *testing.T) {
	key := must(age.GenerateX25519Identity())
	s, o, _ := followed(t, "--recipient", key.Recipient().String())
	revision := s.put("/registry/secrets/a/b", "swordfish")
	o.await(1, revision)
	for _, segment := range o.segments() {
		if bytes.Contains(must(os.ReadFile(segment)), []byte("swordfish")) {
			t.Errorf("%s is not encrypted", segment)
		}
	}
	identity := t.TempDir() + "/key"
	must(0, os.WriteFile(identity, []byte(key.String()), 0o600))
	o.says(3, o.extraction("--at", "latest"), "--identity")
	if log := o.json(0, "verify", o.store).Log; log.Sealed == 0 || len(log.Faults) > 0 {
		t.Errorf("without a key, the change log is %+v", log)
	}
	o.wantReaches(s.all(revision), revision, "--at", "latest", "--identity", identity)
}

func TestALongLogGetsABaseAndIsPruned(t *testing.T) {
	s, o, _ := followed(t, "--base-after", "64KiB")
	old, _ := step(s, o, 1)
	step(s, o, 1)
	for range 5 {
		s.put("noise", string(must(io.ReadAll(io.LimitReader(rand.Reader, 20_000)))))
	}
	eventually(t, "a second base", func() bool { return len(o.list().Backups) == 2 })
	kept, _ := step(s, o, 1)
	step(s, o, 1)

	o.json(0, "prune", o.store, "--keep-last", "1", "--keep-log", "1h").wantKeptAsBase(t)
	o.wantReaches(s.all(old), old, "--revision", old)
	segments := len(o.segments())
	if d := o.json(0, "prune", o.store, "--keep-last", "1"); len(d.Backups) != 2 || !d.Backups[0].Keep || d.Backups[1].Keep || d.Segments == 0 {
		t.Errorf("the prune gives %+v, and deleted %d segments", d.Backups, d.Segments)
	}
	if len(o.segments()) >= segments {
		t.Errorf("%d of %d segments are left", len(o.segments()), segments)
	}
	last, _ := step(s, o, 1)
	o.says(3, o.extraction("--revision", old), "starts later")
	o.wantChain()
	o.wantReaches(s.all(kept), kept, "--revision", kept)
	o.wantReaches(s.all(last), last, "--at", "latest")
}

func TestAFollowerThatCannotStartSaysWhy(t *testing.T) {
	t.Parallel()
	s, o := startServer(t, "3.7"), newOperator(t)
	o.says(1, []string{"follow", "--to", o.store, "--endpoints", freeAddress()}, "connection refused")
	must(0, os.Symlink("absent", o.store+"/log"))
	o.says(1, []string{"follow", "--to", o.store, "--endpoints", s.url}, "write the change log")
	o.says(3, o.extraction("--at", "latest"), "no change log")
}
