package scenarios

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"

	"filippo.io/age"

	"github.com/etcd-restore/etcd-restore/integration/servers"
)

func (r *reader) checksSignatures() {
	const page = "docs/signatures.md#"
	servers.Tool(r.t, "jq")
	servers.Tool(r.t, "openssl")
	taken := r.try(r.find(page+"signatures", ` backup `))
	r.fill = append(r.fill, "sha256:6f1c...", printedAnchor.FindStringSubmatch(taken.Stderr)[1])
	r.wantText(r.looks(page+"signatures", ` verify `), "trusted, by")

	stock := *r
	stock.dir = r.t.TempDir()
	r.check(os.CopyFS(stock.dir, os.DirFS(filepath.Join(r.dir, strings.TrimSpace(taken.Stdout)))))
	r.check(os.WriteFile(filepath.Join(stock.dir, "etcd-ca.crt"), []byte(r.read(r.Nodes[0], pki+"etcd/ca.crt")), 0o600))
	for _, step := range []string{`\.cert'`, `\.sig'`, `^openssl verify`, `^openssl x509`, `printf`, `^openssl dgst`, `sha256sum`} {
		stock.types(0, page+"check-with-openssl", step)
	}
	r.check(os.WriteFile(filepath.Join(stock.dir, "manifest.json"), []byte("{}"), 0o600))
	stock.types(0, page+"check-with-openssl", `printf`)
	stock.types(1, page+"check-with-openssl", `^openssl dgst`)

	r.types(0, page+"your-own-key", `^openssl genpkey`)
	own := r.looks(page+"your-own-key", ` backup `)
	r.types(3, page+"signatures", ` verify `)
	stock.dir = filepath.Join(r.dir, strings.TrimSpace(own))
	for _, step := range []string{`\.cert'`, `\.sig'`, `^openssl x509`, `printf`, `^openssl pkeyutl`} {
		stock.types(0, page+"check-with-openssl", step)
	}
}

// runsAFleet has folders in place of the buckets, and the page's own configuration file in the usual place.
func (r *reader) runsAFleet() {
	const page = "docs/fleet.md#"
	key, err := age.GenerateX25519Identity()
	r.check(err)
	text, err := os.ReadFile("../../docs/fleet.md")
	r.check(err)
	config := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindSubmatch(text)[1]
	filled := strings.NewReplacer(append(r.fill, "s3://backups/", "./fleet/", "age1...", key.Recipient().String(), "staging-0", "master-0")...).Replace(string(config))
	r.check(os.MkdirAll(filepath.Join(r.dir, "settings/etcd-restore"), 0o700))
	r.check(os.WriteFile(filepath.Join(r.dir, "settings/etcd-restore/config.yaml"), []byte(filled), 0o600))
	r.check(os.WriteFile(filepath.Join(r.dir, "key.txt"), []byte(key.String()), 0o600))
	var beats atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { beats.Add(1) }))
	defer server.Close()
	metrics := filepath.Join(r.dir, "fleet.prom")
	r.env = append(r.env, "XDG_CONFIG_HOME="+filepath.Join(r.dir, "settings"), "ETCD_RESTORE_HEARTBEAT_URL="+server.URL, "ETCD_RESTORE_METRICS_FILE="+metrics)
	shell := func(want int, line string) string {
		r.t.Helper()
		got := r.try(documented{text: "etcd-restore " + line})
		if got.ExitCode != want {
			r.t.Fatalf("%s: %s", line, got)
		}
		return got.Stdout + got.Stderr
	}

	labelled := strings.TrimSpace(r.looks(page+"labels-and-pins", ` backup `))
	r.put("fleet", "backed up")
	r.original["fleet"] = "backed up"
	r.looks(page+"profiles", ` backup `)
	r.wantText(r.looks(page+"labels-and-pins", ` inspect `), labelled, "pre-upgrade", "prod (")
	r.wantText(r.looks(page+"profiles", ` get `), "fleet")
	written, err := os.ReadFile(metrics)
	r.check(err)
	r.wantText(string(written), `etcd_restore_backup_last_attempt_succeeded{cluster_name="prod"} 1`, `etcd_restore_cluster_info{cluster_id="`)

	r.fill = append(r.fill, "20260301T020000Z-k7ib", filepath.Base(labelled))
	r.wantText(shell(0, "prune --profile prod --keep-last 1"), "pinned", "Deleted 0")
	r.looks(page+"labels-and-pins", `--remove`)
	r.wantText(shell(0, "prune --profile prod --keep-last 1 --dry-run"), "would delete 1")
	r.looks(page+"labels-and-pins", ` pin .*prod$`)
	r.wantText(shell(0, "prune --profile prod --keep-last 1"), "Deleted 0")

	r.wantText(r.types(3, page+"the-fleets-health", ` list `), "staging")
	shell(0, "backup --profile staging")
	shell(0, "drill --profile prod")
	r.looks(page+"the-fleets-health", ` list `)
	var fleet struct {
		Clusters []struct {
			ClusterName, Drilled string
			Signature            struct{ State string }
		}
	}
	r.check(json.Unmarshal([]byte(shell(0, "list --all-profiles -o json")), &fleet))
	if c := fleet.Clusters; len(c) != 2 || c[0].Drilled == "" || c[0].Signature.State != "trusted" || c[1].Drilled != "" || c[1].ClusterName != "staging" {
		r.t.Errorf("got %+v", fleet)
	}
	shell(3, "drill --profile staging") // That profile has no key to decrypt with.
	r.wantText(r.types(3, page+"the-fleets-health", ` list `), "the last drill failed")
	if beats.Load() != 4 {
		r.t.Errorf("three backups and one drill were good, and there were %d heartbeats", beats.Load())
	}

	r.put("after-the-fleet", "lost")
	shell(2, "restore --yes")
	r.types(0, page+"profiles", ` restore `)
	r.wantData(r.original)
}
