package changelog

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	etcdutl "go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
)

// hangTimeout is only there to end a test that hangs.
const hangTimeout = time.Minute

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for began := time.Now(); !holds(); time.Sleep(100 * time.Millisecond) {
		if time.Since(began) > hangTimeout {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// etcdProgram takes the earlier versions from the lab's tools.
func etcdProgram(t testing.TB, version string) string {
	if version == "3.7" {
		return must(sandbox.EtcdProgram())
	}
	program := filepath.Join(cmp.Or(os.Getenv("LAB_TOOLS"), "/var/tmp/etcd-restore-lab-tools"), "etcd-"+version, "etcd")
	if _, err := os.Stat(program); err != nil && os.Getenv("CI") == "" {
		t.Skipf("%s is missing; LAB_ETCD=%s integration/lab/lab tools gets it", program, version)
	}
	return program
}

var lastPort atomic.Int32

// freeAddress is below the ports that the kernel gives out, and those of the other tests.
func freeAddress() string {
	for {
		address := fmt.Sprint("127.0.0.1:", 6000+os.Getpid()%8*500+int(lastPort.Add(1)))
		if listener, err := net.Listen("tcp", address); err == nil {
			must(0, listener.Close())
			return address
		}
	}
}

// server is an etcd of one member. Every one has the same cluster ID, as after a restore with stock tools.
type server struct {
	*clientv3.Client
	t                     testing.TB
	program, url, peerURL string
	process               *exec.Cmd
}

const advertised = "http://127.0.0.1:2380"

func newServer(t testing.TB, program string) *server {
	s := &server{t: t, program: program, url: "http://" + freeAddress(), peerURL: "http://" + freeAddress()}
	t.Cleanup(s.stop)
	return s
}

func startServer(t testing.TB, version string) *server {
	return newServer(t, etcdProgram(t, version)).start(t.TempDir())
}

func (s *server) start(dir string, flags ...string) *server {
	s.process = exec.Command(s.program, "--name=one", "--data-dir="+dir, "--listen-client-urls="+s.url, "--advertise-client-urls="+s.url,
		"--listen-peer-urls="+s.peerURL, "--initial-advertise-peer-urls="+advertised, "--initial-cluster=one="+advertised,
		"--unsafe-no-fsync", "--heartbeat-interval=20", "--election-timeout=200", "--quota-backend-bytes=8000000000")
	s.process.Args = append(s.process.Args, flags...)
	must(0, s.process.Start())
	eventually(s.t, "etcd", func() bool {
		conn, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
		return err == nil && conn.Close() == nil
	})
	s.Client = must(clientv3.New(clientv3.Config{Endpoints: []string{s.url}, Logger: zap.NewNop()}))
	s.revision()
	return s
}

// restore has stock etcdutl make the data, so the file must be an ordinary snapshot.
func (s *server) restore(snapshot string) *server {
	s.stop()
	dir := s.t.TempDir() + "/data"
	must(0, etcdutl.NewV3(zap.NewNop()).Restore(etcdutl.RestoreConfig{
		SnapshotPath: snapshot, OutputDataDir: dir, Name: "one", PeerURLs: []string{advertised}, InitialCluster: "one=" + advertised, InitialClusterToken: "etcd-cluster",
	}))
	return s.start(dir)
}

func (s *server) stop() {
	if s.process != nil {
		_, _, _ = s.Close(), s.process.Process.Kill(), s.process.Wait()
		s.process = nil
	}
}

func (s *server) revision() int64 {
	ctx, cancel := context.WithTimeout(s.t.Context(), hangTimeout)
	defer cancel()
	return must(s.Get(ctx, "any")).Header.Revision
}

func (s *server) put(key, value string) int64 {
	return must(s.Put(s.t.Context(), key, value)).Header.Revision
}

func (s *server) all(revision int64) *clientv3.GetResponse {
	return must(s.Get(s.t.Context(), "", clientv3.WithPrefix(), clientv3.WithRev(revision)))
}

func wantSame(t testing.TB, revision int64, got, want *clientv3.GetResponse) {
	t.Helper()
	if !slices.EqualFunc(got.Kvs, want.Kvs, func(a, b *mvccpb.KeyValue) bool { return proto.Equal(a, b) }) {
		t.Fatalf("at revision %d etcd serves\n%.3000s\nand served\n%.3000s", revision, fmt.Sprint(got.Kvs), fmt.Sprint(want.Kvs))
	}
}

// operator runs the product on one store.
type operator struct {
	t       testing.TB
	store   string
	command func(args ...string) *exec.Cmd
}

func newOperator(t testing.TB) *operator {
	binary, scratch := must(sandbox.Binary()), t.TempDir()
	return &operator{t: t, store: t.TempDir(), command: func(args ...string) *exec.Cmd {
		cmd := exec.Command(binary, args...)
		cmd.Env = []string{"TMPDIR=" + scratch, "TZ=UTC", "GORACE=atexit_sleep_ms=0"}
		return cmd
	}}
}

// run returns stdout and then stderr.
func (o *operator) run(exit int, args ...string) (stdout, all string) {
	o.t.Helper()
	var out, log strings.Builder
	cmd := o.command(args...)
	cmd.Stdout, cmd.Stderr = &out, &log
	if _ = cmd.Run(); cmd.ProcessState.ExitCode() != exit {
		o.t.Fatalf("%v: want exit %d; got %s\n%s%s", args, exit, cmd.ProcessState, &out, &log)
	}
	return out.String(), out.String() + log.String()
}

// says is for what the operator is told. A state is read from the JSON or from the data.
func (o *operator) says(exit int, args []string, texts ...string) {
	o.t.Helper()
	_, all := o.run(exit, args...)
	for _, text := range texts {
		if !strings.Contains(strings.Join(strings.Fields(all), " "), text) {
			o.t.Errorf("%v: want %q; got\n%s", args, text, all)
		}
	}
}

// extraction is the command line that replays to a point.
func (o *operator) extraction(flags ...any) []string {
	args := []string{"extract", o.store, "--to", o.t.TempDir()}
	for _, flag := range flags {
		args = append(args, fmt.Sprint(flag))
	}
	return args
}

func (o *operator) extract(flags ...any) (snapshot string) {
	o.t.Helper()
	args := o.extraction(flags...)
	o.run(0, args...)
	return args[3] + "/snapshot.db"
}

// wantReaches has etcd's own answer at a revision be that of an etcd started on the replayed snapshot.
func (o *operator) wantReaches(want *clientv3.GetResponse, revision int64, flags ...any) {
	o.t.Helper()
	restored := newServer(o.t, etcdProgram(o.t, "3.7")).restore(o.extract(flags...))
	defer restored.stop()
	if got := restored.revision(); got != revision {
		o.t.Fatalf("%v led to revision %d, not %d", flags, got, revision)
	}
	wantSame(o.t, revision, restored.all(revision), want)
}

type point struct {
	Time     time.Time
	Revision int64
}

// document has the fields of every command's JSON that the tests read. It does not use the
// product's types, so that renaming a field there fails here.
type document struct {
	Backups []struct {
		Location string
		Keep     bool
		Reasons  []string
	}
	Ranges []struct {
		Lineage, Gap string
		From, To     point
	}
	// Segments counts those that a prune deleted.
	Segments int
	Log      struct {
		Segments, Sealed, Archived int
		Faults                     []string
	}
	Revision int64
	Replayed point
	Source   struct{ Replayed point }
	Drill    struct{ Keys int }
	Events   []struct {
		Event  string
		Fields []string
	}
	Vanish, Return int
}

func (o *operator) json(exit int, args ...string) (d document) {
	o.t.Helper()
	out, _ := o.run(exit, append(slices.Clone(args), "-o", "json")...)
	must(0, json.Unmarshal([]byte(out), &d))
	return d
}

func (o *operator) list() document {
	o.t.Helper()
	return o.json(0, "list", o.store)
}

// wantChain has verify read every segment, and find no fault.
func (o *operator) wantChain() {
	o.t.Helper()
	if log := o.json(0, "verify", o.store).Log; log.Segments == 0 || log.Sealed+log.Archived+len(log.Faults) > 0 {
		o.t.Errorf("the change log is %+v", log)
	}
}

// wantReplayed runs a command that must use the change log up to a revision.
func (o *operator) wantReplayed(revision int64, args ...string) document {
	o.t.Helper()
	d := o.json(0, args...)
	if d.Replayed.Revision != revision || d.Replayed.Time.IsZero() {
		o.t.Errorf("%v replayed to %+v, not to revision %d", args, d.Replayed, revision)
	}
	return d
}

// await waits until the last of that many ranges reaches a revision.
func (o *operator) await(ranges int, revision int64) (l document) {
	o.t.Helper()
	eventually(o.t, fmt.Sprintf("range %d to reach revision %d", ranges, revision), func() bool {
		l = o.list()
		return len(l.Ranges) >= ranges && l.Ranges[ranges-1].To.Revision >= revision
	})
	if len(l.Ranges) != ranges {
		o.t.Fatalf("got %+v", l.Ranges)
	}
	return l
}

func (o *operator) segments() []string { return must(filepath.Glob(o.store + "/log/*/*/*.seg")) }

type follower struct {
	t   testing.TB
	cmd *exec.Cmd
	mu  sync.Mutex
	log strings.Builder
}

func (f *follower) Write(p []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.log.Write(p)
}

func (f *follower) said() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.log.String()
}

func (f *follower) await(text string) {
	f.t.Helper()
	eventually(f.t, "the follower to say "+text, func() bool { return strings.Contains(f.said(), text) })
}

func (o *operator) follow(flags ...string) *follower {
	o.t.Helper()
	if !slices.Contains(flags, "--max-lag") {
		flags = append(flags, "--max-lag", "300ms")
	}
	f := &follower{t: o.t, cmd: o.command(append([]string{"follow", "--to", o.store}, flags...)...)}
	f.cmd.Stdout, f.cmd.Stderr = f, f
	must(0, f.cmd.Start())
	o.t.Cleanup(func() {
		if f.kill(); o.t.Failed() || strings.Contains(f.said(), "DATA RACE") {
			o.t.Errorf("a follower said:\n%s", f.said())
		}
	})
	f.await("Following")
	return f
}

func (f *follower) kill() { _, _ = f.cmd.Process.Kill(), f.cmd.Wait() }

func (f *follower) stop() {
	f.t.Helper()
	must(0, f.cmd.Process.Signal(syscall.SIGTERM))
	if err := f.cmd.Wait(); err != nil {
		f.t.Fatal(err)
	}
}
