//go:build stores

package stores

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
	"github.com/etcd-restore/etcd-restore/integration/servers"
)

func TestASharedStoreThroughAShrinkAndARestore(t *testing.T) {
	t.Parallel()
	ours, theirs, at := newOperator(t), newOperator(t), t.TempDir()
	ours.cluster = must(sandbox.Start(t.Context(), sandbox.Options{Masters: 1}))
	defer func() { _ = ours.cluster.Close() }()
	for i := range 60 {
		must(ours.cluster.Nodes[0].Etcd().Put(t.Context(), fmt.Sprint("/many/", i), "x"))
	}
	other := theirs.backup(0, "--to", at).location()
	good := ours.backup(0, "--to", at).location()
	id := ours.json(0, "verify", good).Cluster.UID[:8]
	ours.run(3, "verify", at).says("more than one cluster", "--cluster")
	ours.run(3, "verify", other, "--cluster", id)

	ours.run(0, "restore", at, "--cluster", id, "--node", "master-0", "--yes")
	good = ours.backupJSON(0, "--to", at, "--keep-last", "1").deletes(deletions{backups: 1, of: 2}).Location

	must(ours.cluster.Nodes[0].Etcd().Delete(t.Context(), "/many/", clientv3.WithPrefix()))
	suspect := ours.backupJSON(0, "--to", at, "--keep-last", "1")
	if len(suspect.Suspect) == 0 || len(suspect.Pruned) > 0 {
		t.Errorf("the backup must be suspect, and prune nothing; got %s", suspect.Result)
	}
	suspect.says("etcd-restore accept " + suspect.Location)
	shrunk := ours.backup(0, "--to", at, "--keep-last", "1").location()
	ours.run(0, "prune", at, "--keep-last", "1")
	// prune has no key to sign a record of the loss with, so it also keeps the backup that first showed it.
	if got := ours.list(at); !slices.Equal(got, []string{shrunk, suspect.Location, good, other}) {
		t.Fatalf("the store holds %v", got)
	}
	ours.run(3, "accept", at, "--node", "master-0").says("not a single backup")
	ours.run(0, "accept", shrunk, "--node", "master-0", "--dry-run")
	ours.json(0, "verify", at, "--cluster", id).valid(good)
	if d := ours.json(0, "accept", shrunk, "--node", "master-0"); len(d.Accepted) == 0 || len(d.Suspect) > 0 {
		t.Errorf("accept gives %s", d.Result)
	}
	latest := ours.backup(0, "--to", at, "--keep-last", "1").location()
	// The one backup that is still suspect is the last of its kind, and newer than a good one.
	if got := ours.list(at); !slices.Equal(got, []string{latest, suspect.Location, good, other}) || len(must(os.ReadDir(at))) != 4 {
		t.Errorf("the store holds %v, in %v", got, must(os.ReadDir(at)))
	}
}

func TestADrillComparesWithTheManifest(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	folder := o.backup(0, "--to", t.TempDir()).location()
	manifest := must(os.ReadFile(folder + "/manifest.json"))
	check(t, os.WriteFile(folder+"/manifest.json", bytes.Replace(manifest, []byte(`"keys": `), []byte(`"keys": 9`), 1), 0o600))
	o.run(3, "drill", folder).says("the signature is wrong")
	check(t, os.Remove(folder+"/signature.json"))
	o.run(3, "drill", folder).says("drill failed", "manifest says 9")
}

func TestAFailureKeepsTheLastSuccess(t *testing.T) {
	t.Parallel()
	file, gateway, at := t.TempDir()+"/etcd.prom", servers.Pushgateway(t), t.TempDir()
	o := newOperator(t, "ETCD_RESTORE_METRICS_FILE="+file, "ETCD_RESTORE_PUSHGATEWAY="+gateway+"/metrics/job/etcd/cluster/prod")
	expect := func(want map[string]string) (lastSuccess string) {
		t.Helper()
		response, err := http.Get(gateway + "/metrics")
		check(t, err)
		defer func() { _ = response.Body.Close() }()
		for labels, text := range map[string][]byte{"": must(os.ReadFile(file)), `\{cluster="prod",instance="",job="etcd"\}`: must(io.ReadAll(response.Body))} {
			for name, value := range want {
				if !regexp.MustCompile(`(?m)^etcd_restore_` + name + labels + ` ` + value + `$`).Match(text) {
					t.Errorf("%s%s is not %s in:\n%s", name, labels, value, regexp.MustCompile(`(?m)^etcd_.*\n`).FindAll(text, -1))
				}
			}
		}
		return regexp.QuoteMeta(string(regexp.MustCompile(`(?m)^etcd_restore_backup_last_success_timestamp_seconds (.*)`).FindSubmatch(must(os.ReadFile(file)))[1]))
	}
	// The snapshot's size varies from run to run: its free pages hold old copies of the ballast.
	const recent, large = `[\d.]+e\+09`, `[\d.]+e\+07`
	o.backup(0, "--to", at, "--drill")
	o.run(0, "drill", at)
	success := expect(map[string]string{
		"backup_last_success_timestamp_seconds": recent, "backup_last_attempt_succeeded": "1", "backup_size_bytes": large, "backup_revision": `[1-9]\d+`,
		"backup_duration_seconds": `\d+\.\d+`, "backup_last_drill_timestamp_seconds": recent,
		"drill_last_success_timestamp_seconds": recent, "drill_last_attempt_succeeded": "1",
	})
	o.run(3, "drill", at+"/absent")
	o.backup(1, "--to", at, "--to", file+"/not-a-folder", "--drill")
	expect(map[string]string{
		"backup_last_success_timestamp_seconds": success, "backup_last_attempt_succeeded": "0", "backup_size_bytes": large,
		"drill_last_success_timestamp_seconds": recent, "drill_last_attempt_succeeded": "0",
	})

	lint := exec.Command(servers.Tool(t, "promtool"), "check", "metrics")
	lint.Stdin = bytes.NewReader(must(os.ReadFile(file)))
	if out, err := lint.CombinedOutput(); err != nil || must(os.Stat(file)).Mode() != 0o644 {
		t.Errorf("the node exporter could not use the file: %v\n%s", err, out)
	}
	for _, name := range regexp.MustCompile(`etcd_restore_(backup|drill)_\w+`).FindAllString(string(must(os.ReadFile("../../deploy/prometheus/rules.yaml"))), -1) {
		if !strings.Contains(string(must(os.ReadFile(file))), "\n"+name+" ") {
			t.Errorf("a rule uses %s, which is not reported", name)
		}
	}
	check(t, os.WriteFile(file, []byte("node_load1 3\n"), 0o644))
	o.run(1, "drill", at).says("separate file")
}

func TestAlertRules(t *testing.T) {
	t.Parallel()
	stock(t, servers.Tool(t, "promtool"), "test", "rules", "../../deploy/prometheus/rules_test.yaml")
}
