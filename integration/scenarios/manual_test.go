package scenarios

import (
	"bytes"
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"filippo.io/age"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcd-restore/etcd-restore/integration/markdown"
	"github.com/etcd-restore/etcd-restore/integration/sandbox"
	"github.com/etcd-restore/etcd-restore/integration/servers"
)

// onlyParsed has the commands that the sandbox cannot carry out. docs/limits.md names them too.
var onlyParsed = []struct{ page, pattern, reason string }{
	{"", `^etcd-restore (put-back|undo) `, "the sandbox's API server has no discovery"},
	{"", `^etcd-restore serve `, "only the lab has a kube-apiserver"},
	{"docs/openshift.md", `^etcd-restore .*(core@|--format openshift)`, "the sandbox has kubeadm's layout"},
}

// TestManual runs the commands as the pages give them, and fails if a page has one that nobody tried.
func TestManual(t *testing.T) {
	t.Parallel()
	m := readManual(t)
	stories := []struct {
		name    string
		options sandbox.Options
		tell    func(*reader)
	}{
		{"restore", sandbox.Options{Masters: 3}, (*reader).restores},
		{"repair", sandbox.Options{Masters: 3}, (*reader).repairs},
		{"units", sandbox.Options{EtcdUnit: true}, (*reader).restoresUnits},
		{"defrag", sandbox.Options{Masters: 1}, (*reader).defragments},
		{"blank hosts", sandbox.Options{Masters: 3, Spares: 1}, (*reader).replacesMachines},
		{"fresh hosts", sandbox.Options{Masters: 2}, (*reader).losesEveryMaster},
		{"other machines", sandbox.Options{Masters: 3, Spares: 3}, (*reader).movesEveryMaster},
		{"rehearsal", sandbox.Options{Masters: 1, Spares: 1}, (*reader).rehearses},
		{"signatures and a fleet", sandbox.Options{Masters: 1}, func(r *reader) { r.checksSignatures(); r.runsAFleet() }},
		{"stores", sandbox.Options{Masters: 1}, func(r *reader) { r.readsObjects(); r.parsesTheRest(); r.schedules(); r.followsTheLog() }},
	}
	var told atomic.Int32
	for _, story := range stories {
		t.Run(story.name, func(t *testing.T) {
			story.tell(m.newReader(t, story.options))
			told.Add(1)
		})
	}
	t.Cleanup(func() {
		if int(told.Load()) < len(stories) {
			return // One has failed, or -run chose only some.
		}
		for _, d := range m.commands {
			if _, tried := m.tried.Load(d.key()); !tried && ownProgram.MatchString(d.text) {
				t.Errorf("%s: no test runs %q; add it to a story, or to onlyParsed with a reason", d.section, d.text)
			}
		}
	})
}

// ownProgram finds the program where a shell would run it, and not as another's argument.
var ownProgram = regexp.MustCompile(`(^|[|;&(] *|^sudo |=\S+ )etcd-restore `)

// Prose shortens commands, as in `rollback --without NAME`.
func TestManualNamesRealFlags(t *testing.T) {
	t.Parallel()
	binary, err := sandbox.Binary()
	if err != nil {
		t.Fatal(err)
	}
	help := func(args ...string) []string {
		out, err := exec.Command(binary, append(args, "--help")...).Output()
		if err != nil {
			return nil // It is some other program's command.
		}
		return regexp.MustCompile(`--[a-z-]+`).FindAllString(string(out), -1)
	}
	shortened, flags, checked := regexp.MustCompile(`^([a-z][a-z-]+) .*--`), map[string][]string{}, 0
	for _, line := range markdown.Read(t) {
		for _, code := range line.Code() {
			match := shortened.FindStringSubmatch(code)
			if match == nil {
				continue
			}
			if _, asked := flags[match[1]]; !asked {
				flags[match[1]] = help(match[1])
			}
			for _, word := range strings.Fields(code) {
				// "--keep-..." stands for a family.
				if flag, _, _ := strings.Cut(word, "="); flags[match[1]] != nil && strings.HasPrefix(flag, "--") && !strings.HasSuffix(flag, "...") {
					if checked++; !slices.Contains(flags[match[1]], flag) {
						t.Errorf("%s: %s has no flag %s", line.Section(), match[1], flag)
					}
				}
			}
		}
	}
	if checked == 0 {
		t.Error("no flag was checked")
	}
}

// backsUp takes the README's backup, and then makes a mistake.
func (r *reader) backsUp() {
	r.t.Helper()
	r.backup = filepath.Join(r.Home, strings.TrimSpace(r.looks("README.md#etcd-restore", ` backup `)))
	r.backedUp = maps.Clone(r.original)
	r.put("mistake", "made")
	r.original["mistake"] = "made"
	r.fill = append(r.fill, "20260301T020000Z-k7ib", filepath.Base(r.backup))
}

func (r *reader) wantFile(path, text string) {
	r.t.Helper()
	if got, err := os.ReadFile(filepath.Join(r.dir, path)); err != nil || string(got) != text {
		r.t.Errorf("%s is not the master's file: %v", path, err)
	}
}

// wantDatabase wants a database file to have the ConfigMaps of the backup, and none that came later.
func (r *reader) wantDatabase(path string) {
	r.t.Helper()
	db, err := os.ReadFile(filepath.Join(r.dir, path))
	r.check(err)
	for name := range r.original {
		if _, want := r.backedUp[name]; bytes.Contains(db, []byte("/registry/configmaps/default/"+name)) != want {
			r.t.Errorf("%s: want %s to be there: %t", path, name, want)
		}
	}
}

func (r *reader) restores() {
	const page = "docs/runbook.md#"
	r.backsUp()
	r.looks(page+"disaster-runbook", ` doctor `)
	r.wantText(r.looks(page+"1-choose-a-backup", ` list `), filepath.Base(r.backup))
	r.wantText(r.looks(page+"1-choose-a-backup", ` inspect `), "master-2")
	r.wantText(r.looks(page+"2-read-the-plan", ` restore `), "Keep running", "Changes")
	r.looks(page+"2-read-the-plan", ` extract `)
	r.wantDatabase("extracted/snapshot.db")
	r.looks("docs/formats.md#raise-the-revision-for-another-tool", ` extract `)
	r.wantDatabase("raised/snapshot.db")

	r.types(0, page+"3-restore", ` restore `)
	r.wantData(r.backedUp)
	r.types(0, page+"4-afterwards", ` rollback `)
	r.wantData(r.original)

	r.crashRestore(after, "swap")
	r.wantText(r.types(0, page+"when-a-run-stops", ` status `), "unfinished")
	r.types(0, page+"when-a-run-stops", ` rollback `)
	r.wantData(r.original)
	r.crashRestore(after, "swap")
	r.types(0, page+"when-a-run-stops", ` resume `)
	r.wantData(r.backedUp)

	kept := func() []string { return r.glob(r.Nodes[1], "/var/lib/etcd-restore/data/*/old/member") }
	before := kept()
	if r.types(0, page+"4-afterwards", ` cleanup `); len(before) == 0 || len(kept()) > 0 {
		r.t.Errorf("the kept data was %v, and is %v", before, kept())
	}
	r.wantData(r.backedUp)
}

func (r *reader) repairs() {
	const repair, gone = "docs/repair.md#", "docs/runbook.md#a-master-is-gone"
	last := r.Nodes[2]
	r.loseQuorum(r.Nodes[0])
	r.wantText(r.types(3, "docs/symptoms.md#which-command-do-i-run", ` doctor `), "recover-quorum")
	r.types(0, repair+"recover-the-quorum", `--dry-run`)
	r.awaitNoLeader(r.Nodes[0])
	r.types(0, repair+"recover-the-quorum", `master-0$`)
	r.wantData(r.original)

	last.PowerOff()
	delete(r.network, last.Name)
	r.types(0, gone, ` restore `)
	r.wantSmallerCluster(r.backedUp, r.Nodes[:2]...)
	r.check(last.Boot())
	r.types(0, gone, ` replace-member master-2 --node`)
	r.wantData(r.backedUp)

	wiped := r.memberID(last)
	r.check(last.DestroyData())
	r.types(0, repair+"replace-a-member", ` replace-member `)
	if r.wantData(r.backedUp); r.memberID(last) == wiped {
		r.t.Error("the wiped member is still listed")
	}

	last.PowerOff()
	r.types(0, "docs/symptoms.md#which-command-do-i-run", `--remove-only`)
	r.wantSmallerCluster(r.backedUp, r.Nodes[:2]...)
}

func (r *reader) replacesMachines() {
	const section = "docs/runbook.md#a-master-is-gone"
	r.reinstall(r.Nodes[2])
	r.types(0, section, ` replace-member master-2 --node`)
	r.wantData(r.original)
	r.Nodes[2].PowerOff()
	r.types(0, section, `--with `)
	r.Nodes[2] = r.Spares[0]
	r.wantData(r.original)
}

func (r *reader) movesEveryMaster() {
	const section = "docs/runbook.md#every-master-is-lost"
	r.loseEveryMaster()
	r.types(0, section, `--map`)
	r.wantData(r.backedUp)
	r.looks(section, ` doctor --node spare`)
}

func (r *reader) rehearses() {
	const section = "docs/runbook.md#rehearse"
	r.looks(section, ` drill `)
	record, err := os.ReadFile(filepath.Join(r.dir, "drill.json"))
	r.check(err)
	r.wantText(string(record), `"passed": true`, `"decrypted": 1`, "rebuild every master")
	r.types(5, section, `--as-copy`)
	r.looks(section, ` resume `)
	r.check(r.Spares[0].Redial())
	if got, err := r.Spares[0].Data(r.t.Context()); err != nil || !maps.Equal(got, r.backedUp) {
		r.t.Errorf("the copy holds %v: %v", got, err)
	}
}

func (r *reader) losesEveryMaster() {
	const section = "docs/runbook.md#every-master-is-lost"
	clear(r.network)
	for _, n := range r.Nodes {
		n.PowerOff()
	}
	for _, n := range r.Nodes {
		r.check(errors.Join(os.RemoveAll(n.Path("/etc")), os.RemoveAll(n.Path("/var/lib"))))
		r.program(n, "uname", "echo "+n.Name)
		r.check(n.Boot())
	}
	r.wantText(r.looks(section, ` inspect `), "master-1")
	r.looks(section, `--dry-run`)
	r.types(0, section, `--fresh-hosts$`)
	r.wantData(r.backedUp)
	r.looks(section, ` doctor --node master`)
}

// store writes an object of a type that the sandbox's API server lacks, and returns the revision.
func (r *reader) store(key, object string) int64 {
	r.t.Helper()
	answer, err := r.Nodes[0].Etcd().Put(r.t.Context(), "/registry/"+key, object)
	r.check(err)
	return answer.Header.Revision
}

func (r *reader) remove(prefix string) int64 {
	r.t.Helper()
	answer, err := r.Nodes[0].Etcd().Delete(r.t.Context(), "/registry/"+prefix, clientv3.WithPrefix())
	r.check(err)
	return answer.Header.Revision
}

func (r *reader) readsObjects() {
	const section = "docs/objects.md#single-objects"
	r.store("namespaces/shop", `{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"shop"}}`)
	r.store("deployments/shop/web", `{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"web","namespace":"shop"},"spec":{"replicas":7}}`)
	const route, plain = "/apisix/routes/1", "docs/plain-keys.md#plain-keys"
	_, err := r.Nodes[0].Etcd().Put(r.t.Context(), route, "to the shop")
	r.check(err)
	r.backsUp()
	_, err = r.Nodes[0].Etcd().Delete(r.t.Context(), route)
	r.check(err)
	r.wantText(r.looks(plain, ` get `), "to the shop")
	r.wantText(r.looks(plain, ` diff `), "re-created    "+route)
	r.wantText(r.types(0, plain, ` put-back `), "created     "+route)
	r.wantText(r.looks(plain, ` diff `), "No key would change")
	r.remove("deployments/shop/web")
	r.wantText(r.looks(section, ` diff `), "shop", "deployments")
	r.wantText(r.looks(section, ` get `), "replicas: 7")
	r.t.Run("stock tools", func(t *testing.T) {
		stock := *r
		stock.scene, stock.dir = r.in(t), t.TempDir()
		stock.usesStockTools()
	})
}

func (r *reader) usesStockTools() {
	const section = "docs/formats.md#restore-with-stock-tools"
	r.check(os.CopyFS(r.dir, os.DirFS(r.backup)))
	servers.Tool(r.t, "zstd")
	r.fill = []string{"etcdutl ", servers.Build(r.t, "go.etcd.io/etcd/etcdutl/v3") + " "}
	for _, program := range []string{`^zstd `, `^etcdutl `, `^tar `} {
		r.types(0, section, program)
	}
	r.wantDatabase("restored/member/snap/db")
	r.wantFile("master-0"+pki+"ca.key", r.read(r.Nodes[0], pki+"ca.key"))
}

// parsesTheRest makes dry runs, which may be refused or fail, but not for their usage.
func (r *reader) parsesTheRest() {
	env := r.env
	defer func() { r.env = env }()
	r.env = []string{"ETCD_RESTORE_DRY_RUN=1"}
	for _, kind := range onlyParsed {
		matched := false
		for _, d := range r.manual.commands {
			if !strings.HasPrefix(d.section, kind.page) || !regexp.MustCompile(kind.pattern).MatchString(d.text) {
				continue
			}
			matched = true
			if got := r.try(d); !slices.Contains([]int{0, 1, 3}, got.ExitCode) {
				r.t.Errorf("%s: %s: %s", d.section, d.text, got)
			}
		}
		if !matched {
			r.t.Errorf("no command is left that is only parsed because %s", kind.reason)
		}
	}
}

// schedules has a folder in place of the bucket. integration/stores shows that the two behave alike.
func (r *reader) schedules() {
	const page = "docs/scheduling.md#"
	key, err := age.GenerateX25519Identity()
	r.check(err)
	r.check(os.WriteFile(filepath.Join(r.dir, "key.txt"), []byte(key.String()), 0o600))
	r.listsABucket(page + "stores")
	fill := r.fill
	defer func() { r.fill = fill }()
	r.fill = []string{"age1...", key.Recipient().String(), "s3://backups/prod", "./bucket", "./backups", "./bucket"}

	r.check(os.Mkdir(filepath.Join(r.dir, "bucket"), 0o700))
	r.types(3, page+"alerts", `--max-age`)
	for i := range 40 {
		r.store(fmt.Sprint("filler/", i), "{}")
	}
	folder := filepath.Join(r.dir, strings.TrimSpace(r.looks(page+"scheduled-backups", ` backup `)))
	_, err = os.Stat(folder + "/snapshot.db.zst.age")
	r.check(err)
	r.looks(page+"scheduled-backups", ` drill `)
	r.looks(page+"reading-back", ` verify .*--all`)
	r.looks(page+"alerts", `--max-age`)

	r.remove("filler/")
	shrunk := strings.TrimSpace(r.looks(page+"scheduled-backups", ` backup `))
	r.fill = []string{"./backups", shrunk}
	r.looks(page+"retention", ` accept `)
	_, err = os.Stat(filepath.Join(r.dir, shrunk, "accepted.json"))
	r.check(err)
}

// listsABucket shows that the URL's parameters lead to the server, past a private authority.
func (r *reader) listsABucket(section string) {
	var asked atomic.Bool
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if strings.Trim(request.URL.Path, "/") == "backups" && strings.HasPrefix(request.FormValue("prefix"), "prod/") {
			asked.Store(true)
		}
		_, _ = fmt.Fprint(w, "<ListBucketResult><Name>backups</Name><IsTruncated>false</IsTruncated></ListBucketResult>")
	}))
	defer server.Close()
	r.check(os.WriteFile(filepath.Join(r.dir, "ca.crt"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	client := *r
	client.fill = []string{"https://s3.example.com:9000", server.URL, "/etc/s3/ca.crt", "ca.crt"}
	client.env = []string{"AWS_EC2_METADATA_DISABLED=true", "AWS_ACCESS_KEY_ID=" + servers.AccessKey, "AWS_SECRET_ACCESS_KEY=" + servers.SecretKey}
	if !strings.Contains(r.find(section, ` list `).text, "endpoint="+client.fill[0]) {
		r.t.Fatal("the example has another endpoint, which the test must not call")
	}
	if client.types(0, section, ` list `); !asked.Load() {
		r.t.Error("the server was not asked for the folder")
	}
}

func (r *reader) followsTheLog() {
	const section = "docs/change-log.md#the-change-log"
	r.env = append(r.env, "ETCD_RESTORE_MAX_LAG=200ms")
	r.fill = append(r.fill, "etcd-restore follow", "exec etcd-restore follow") // The signal is for it, not for bash.
	follower := r.shell(r.find(section, ` follow `))
	r.check(follower.Start())
	defer func() { _, _ = follower.Process.Signal(syscall.SIGTERM), follower.Wait() }()

	r.awaitLogged(0)
	r.put("logged", "and in no backup")
	r.original["logged"] = "and in no backup"
	r.noteRevision()
	r.awaitLogged(r.revision)
	r.fill = append(r.fill, "2026-03-01T14:05:30Z", time.Now().UTC().Format(time.RFC3339Nano))
	r.put("too-late", "by a moment")
	_, err := r.Nodes[0].Etcd().Put(r.t.Context(), "/apisix/routes/2", "")
	r.check(err)
	deleted := r.remove("namespaces/shop")
	r.awaitLogged(deleted)

	r.wantText(r.looks("docs/plain-keys.md#plain-keys", ` history `), "/apisix/routes/2")
	r.looks(section, ` list `)
	r.wantText(r.looks(section, ` history `), fmt.Sprint("--revision ", deleted-1))
	r.wantText(r.looks("docs/undo.md#history-and-undo", ` history `), "DELETED", "namespaces shop")
	r.types(0, section, ` restore `)
	r.wantData(r.original)
	if shop, err := r.Nodes[0].Etcd().Get(r.t.Context(), "/registry/namespaces/shop"); err != nil || shop.Count != 1 {
		r.t.Errorf("the namespace is not back: %v", err)
	}
}

func (r *reader) awaitLogged(revision int64) {
	r.t.Helper()
	r.eventually(func(context.Context) error {
		var listed struct {
			Ranges []struct{ To struct{ Revision int64 } }
		}
		r.check(json.Unmarshal([]byte(r.run(0, "list", "backups", "-o", "json").Stdout), &listed))
		if len(listed.Ranges) == 0 || listed.Ranges[0].To.Revision < revision {
			return fmt.Errorf("the log has not reached revision %d: %+v", revision, listed)
		}
		return nil
	})
}
