package backups

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
)

// healthy is shared, so no test may harm it.
var healthy *sandbox.Sandbox

func TestMain(m *testing.M) {
	// The build comes first, so that it does not starve a running cluster.
	must(sandbox.Binary())
	healthy = must(sandbox.Start(context.Background(), sandbox.Options{}))
	defer func() { _ = healthy.Close() }()
	m.Run()
}

// hangTimeout is only there to end a test that hangs.
const hangTimeout = 2 * time.Minute

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// plainSnapshot is what etcdctl snapshot save writes.
var plainSnapshot = sync.OnceValue(func() []byte {
	stream := must(healthy.Nodes[0].Etcd().Snapshot(context.Background()))
	defer func() { _ = stream.Close() }()
	return must(io.ReadAll(stream))
})

var sharedBackup = sync.OnceValue(func() sandbox.Result {
	return must(healthy.Run(context.Background(), "backup", "--node", "master-0", "--to", filepath.Join(healthy.Home, "store")))
})

// copyOfBackup returns a good backup of the healthy cluster, alone in a new store.
func copyOfBackup(t *testing.T) (store, folder string) {
	t.Helper()
	original := strings.TrimSpace(expect(t, healthy, sharedBackup(), 0).Stdout)
	store = t.TempDir()
	folder = filepath.Join(store, filepath.Base(original))
	check(t, os.CopyFS(folder, os.DirFS(original)))
	return store, folder
}

func writeFile(t *testing.T, name string, content []byte) string {
	path := filepath.Join(t.TempDir(), name)
	check(t, os.WriteFile(path, content, 0o400))
	return path
}

type result struct {
	sandbox.Result
	t *testing.T
}

func run(t *testing.T, s *sandbox.Sandbox, exit int, args ...string) result {
	t.Helper()
	return pipe(t, s, nil, exit, args...)
}

func pipe(t *testing.T, s *sandbox.Sandbox, stdin []byte, exit int, args ...string) result {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), hangTimeout)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := must(s.Command(ctx, args...))
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(stdin), &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return expect(t, s, sandbox.Result{ExitCode: cmd.ProcessState.ExitCode(), Stdout: stdout.String(), Stderr: stderr.String()}, exit)
}

var encryptionKey = regexp.MustCompile(`secret: "?([\w+/=]+)`)

// expect checks the exit code, and what holds for every run: no secret shows, and no copy of the data stays.
func expect(t *testing.T, s *sandbox.Sandbox, r sandbox.Result, exit int) result {
	t.Helper()
	if r.ExitCode != exit {
		t.Fatalf("want exit %d; got %s", exit, r)
	}
	node := s.Nodes[0]
	for _, banned := range []string{
		sandbox.SecretValue, "PRIVATE KEY", "DATA RACE", "\x1b", "\r",
		string(encryptionKey.FindSubmatch(must(os.ReadFile(node.Path("/etc/kubernetes/enc/encryption.yaml"))))[1]),
		strings.Split(string(must(os.ReadFile(node.Path("/etc/kubernetes/pki/etcd/healthcheck-client.key")))), "\n")[2],
	} {
		if strings.Contains(r.Stdout+r.Stderr, banned) {
			t.Errorf("the output holds %q: %s", banned, r)
		}
	}
	checkEmpty(t, filepath.Join(s.Home, "tmp"))
	return result{r, t}
}

func (r result) prints(texts ...string) result {
	r.t.Helper()
	return r.has(r.Stdout, texts)
}

func (r result) logs(texts ...string) result {
	r.t.Helper()
	return r.has(r.Stderr, texts)
}

func (r result) has(output string, texts []string) result {
	r.t.Helper()
	for _, text := range texts {
		if !strings.Contains(output, text) {
			r.t.Errorf("want %q; got %s", text, r.Result)
		}
	}
	return r
}

// document has the fields of every command's JSON that the tests read. It does not use the
// product's types, so that renaming a field there fails here.
type document struct {
	Location, Backup, Member, SHA256, TimeFrom, Snapshot string
	HasChecksum, DigestsOnly, DryRun                     bool
	Revision                                             int64
	Files                                                int
	Suspect                                              []string
	Members, Masters, Uncovered                          []named
	Objects                                              map[string]int
}

type manifest struct {
	Location string
	Etcd     struct {
		Member   string
		Revision int64
	}
	Masters, Uncovered []named
	Suspect            []string
}

type named struct{ Name string }

func names(list []named) string {
	return strings.NewReplacer("{", "", "}", "").Replace(fmt.Sprint(list))
}

func decode[T any](r result) (v T) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.Stdout), &v); err != nil {
		r.t.Fatalf("%v: %s", err, r.Result)
	}
	return v
}

// wantValid verifies a backup, or the one that a store stands for. That must be the one at location, and be read completely.
func wantValid(t *testing.T, s *sandbox.Sandbox, location string, args ...string) result {
	t.Helper()
	r := run(t, s, 0, append([]string{"verify", "-o", "json"}, args...)...)
	if d := decode[document](r); d.Location != location || !d.HasChecksum || d.DigestsOnly {
		t.Errorf("verify %v: want %s to be valid; got %+v", args, location, d)
	}
	return r
}

func checkEmpty(t *testing.T, dir string) {
	t.Helper()
	if entries := must(os.ReadDir(dir)); len(entries) > 0 {
		t.Errorf("%s holds %v", dir, entries)
	}
}

func checkPrivate(t *testing.T, dir string) {
	t.Helper()
	check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		check(t, err)
		if mode := must(entry.Info()).Mode(); mode != 0o600 && mode != fs.ModeDir|0o700 {
			t.Errorf("%s has mode %v", path, mode)
		}
		return nil
	}))
}
