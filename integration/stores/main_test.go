//go:build stores

package stores

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
	"github.com/etcd-restore/etcd-restore/integration/servers"
)

// cluster is shared, so no test may harm it. Its snapshot is large enough to be uploaded in parts.
var cluster *sandbox.Sandbox

const ballast = 18 << 20

const inTheClearAllowed = "ETCD_RESTORE_UNENCRYPTED=true"

func TestMain(m *testing.M) {
	net.DefaultResolver = knowsNoHost
	// A proxy would look the name up by itself.
	_ = os.Setenv("NO_PROXY", os.Getenv("NO_PROXY")+","+os.Getenv("no_proxy")+","+unknownHost)
	must(sandbox.Binary())
	cluster = must(sandbox.Start(context.Background(), sandbox.Options{Masters: 1}))
	defer func() { _ = cluster.Close() }()
	for i := range ballast >> 20 {
		must(cluster.Nodes[0].Etcd().Put(context.Background(), fmt.Sprint("/ballast/", i), string(random(1<<20))))
	}
	m.Run()
}

func random(n int) []byte {
	content := make([]byte, n)
	must(rand.Read(content))
	return content
}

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

// operator runs the product with some variables set.
type operator struct {
	t       *testing.T
	cluster *sandbox.Sandbox
	env     []string
}

func newOperator(t *testing.T, env ...string) operator {
	return operator{t, cluster, append([]string{"TMPDIR=" + t.TempDir()}, env...)}
}

type result struct {
	sandbox.Result
	t *testing.T
}

func (o operator) command(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(o.t.Context(), 3*time.Minute)
	o.t.Cleanup(cancel)
	cmd := must(o.cluster.Command(ctx, args...))
	cmd.Env = append(cmd.Env, o.env...)
	return cmd
}

// run checks the exit code, and what holds for every run: no secret shows, and no copy of the data stays.
func (o operator) run(exit int, args ...string) result {
	o.t.Helper()
	var stdout, stderr strings.Builder
	cmd := o.command(args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	_ = cmd.Run()
	r := result{sandbox.Result{ExitCode: cmd.ProcessState.ExitCode(), Stdout: stdout.String(), Stderr: stderr.String()}, o.t}
	if r.ExitCode != exit {
		o.t.Fatalf("%v: want exit %d; got %s", args, exit, r.Result)
	}
	for _, secret := range []string{sandbox.SecretValue, servers.SecretKey, "AGE-SECRET-KEY-1", "PRIVATE KEY"} {
		if strings.Contains(r.Stdout+r.Stderr, secret) {
			o.t.Errorf("the output holds %q: %s", secret, r.Result)
		}
	}
	if left := must(os.ReadDir(strings.TrimPrefix(o.env[0], "TMPDIR="))); len(left) > 0 {
		o.t.Errorf("%v left %v behind", args, left)
	}
	return r
}

func (o operator) backup(exit int, flags ...string) result {
	o.t.Helper()
	return o.run(exit, append([]string{"backup", "--node", "master-0"}, flags...)...)
}

// document has the fields of every command's JSON that the tests read. It does not use the
// product's types, so that renaming a field there fails here.
type document struct {
	result `json:"-"`
	pruning
	Location                 string
	HasChecksum, DigestsOnly bool
	Cluster                  struct{ UID string }
	Suspect, Accepted        []string
	Drill                    *struct{ Keys int }
	Pruned                   []pruning
	Copies                   []struct{ Location, Error string }
	Ranges                   []struct{ Archived int }
	Log                      *struct {
		Segments, Sealed, Archived int
		Faults                     []string
	}
}

type pruning struct {
	DryRun              bool
	Backups, Unfinished []entry
	Segments            int
}

// entry is a backup as list or prune gives it.
type entry struct {
	Location, Archived  string
	Recipients, Reasons []string
	Keep                bool
}

func (o operator) json(exit int, args ...string) document {
	o.t.Helper()
	d := document{result: o.run(exit, append(slices.Clone(args), "-o", "json")...)}
	check(o.t, json.Unmarshal([]byte(d.Stdout), &d))
	return d
}

func (o operator) backupJSON(exit int, flags ...string) document {
	o.t.Helper()
	return o.json(exit, append([]string{"backup", "--node", "master-0"}, flags...)...)
}

// list returns the locations of a store's backups, newest first.
func (o operator) list(store string) (locations []string) {
	o.t.Helper()
	for _, b := range o.json(0, "list", store).Backups {
		locations = append(locations, b.Location)
	}
	return locations
}

// valid wants verify to have chosen the backup at a location, and to have read it completely.
func (d document) valid(location string) document {
	d.t.Helper()
	if d.Location != location || !d.HasChecksum || d.DigestsOnly {
		d.t.Errorf("want %s to be valid; got %s", location, d.Result)
	}
	return d
}

// deletions counts what a prune deletes: backups, of how many, abandoned uploads, and whether any of the change log.
type deletions struct {
	backups, of, uploads int
	log                  bool
}

// deletes is for prune, and for a backup that prunes one store.
func (d document) deletes(want deletions) document {
	d.t.Helper()
	p := d.pruning
	if len(d.Pruned) == 1 {
		p = d.Pruned[0]
	}
	deleted := func(entries []entry) int {
		return len(slices.DeleteFunc(slices.Clone(entries), func(e entry) bool { return e.Keep }))
	}
	if got := (deletions{deleted(p.Backups), len(p.Backups), deleted(p.Unfinished), p.Segments > 0}); got != want {
		d.t.Errorf("want the deletions %+v; got %+v: %s", want, got, d.Result)
	}
	return d
}

// says is for what the operator is told. A state is read from the JSON or from the store.
func (r result) says(texts ...string) result {
	r.t.Helper()
	for _, text := range texts {
		if !strings.Contains(r.Stdout+r.Stderr, text) {
			r.t.Errorf("want %q; got %s", text, r.Result)
		}
	}
	return r
}

func (r result) never(texts ...string) result {
	r.t.Helper()
	for _, text := range texts {
		if strings.Contains(r.Stdout+r.Stderr, text) {
			r.t.Errorf("want no %q; got %s", text, r.Result)
		}
	}
	return r
}

func (r result) location() string { return strings.Split(r.Stdout, "\n")[0] }

func stock(t *testing.T, program string, args ...string) string {
	t.Helper()
	out, err := exec.Command(program, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", program, err, out)
	}
	return strings.TrimSpace(string(out))
}

func newKey(t *testing.T) (identity, recipient string) {
	identity, keygen := filepath.Join(t.TempDir(), "key.txt"), servers.Tool(t, "age-keygen")
	stock(t, keygen, "-o", identity)
	return identity, stock(t, keygen, "-y", identity)
}
