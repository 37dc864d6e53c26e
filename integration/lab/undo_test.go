//go:build lab

package lab

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/integration/servers"
)

func TestUndo(t *testing.T) {
	if !*slowToo {
		t.Skip("make soak runs this")
	}
	startLab(t, kubeadm, 1, "3.6").play(t, []scenario{
		{name: "a deleted CRD and a deleted namespace", run: undoDeletions},
		{name: "helm upgrade", run: undoHelmUpgrade},
		{name: "what holds data is not deleted", run: undoDeletesNoData},
		{name: "writes in between", run: undoAmongOthers},
		{name: "between two backups", run: undoBetweenBackups},
		{name: "random changes", run: undoRandomChanges},
	})
}

// recording is a follower's store.
type recording struct {
	*lab
	store string
}

// record runs a follower until the test ends.
func (l *lab) record(t *testing.T) recording {
	r, pidFile := recording{l, t.TempDir()}, t.TempDir()+"/pid"
	var log strings.Builder
	follower := l.command(t.Context(), "run", "sh", "-c", `echo $$ >"$0"; exec "$@"`, pidFile, l.product, "follow", "--node", "master-0", "--to", r.store, "--max-lag=1s")
	follower.Cancel = func() error {
		_, err := l.try("run", "sh", "-c", `kill "$(cat "$0")"`, pidFile)
		return err
	}
	follower.Stderr = &log
	check(t, follower.Start())
	t.Cleanup(func() {
		if _ = follower.Wait(); t.Failed() {
			t.Logf("the follower said:\n%s", &log)
		}
	})
	r.await(t)
	return r
}

func (r recording) await(t *testing.T) { r.awaitLog(t, r.store, 1, "master-0") }

func (l *lab) revision(t *testing.T) int64 {
	return l.etcdctl(t, "master-0", "get", "any").Header.Revision
}

// commandUnder reads the timeline as an operator would, and returns the command of the last burst that has a text.
func (r recording) commandUnder(t *testing.T, text string) []string {
	t.Helper()
	r.await(t)
	screen := r.etcdRestore(t, "history", r.store, "--since", "1h").stdout
	if lines := strings.Count(screen, "\n"); lines > 60 {
		t.Errorf("the timeline has %d lines", lines)
	}
	for _, burst := range slices.Backward(strings.Split(screen, "\n\n")) {
		if _, command, has := strings.Cut(burst, "etcd-restore "); has && strings.Contains(burst, text) {
			return strings.Fields(command)
		}
	}
	t.Fatalf("no burst has %q", text)
	return nil
}

// undo shows the plan, and then runs the command. It returns each object's result, with its reason and the paths of its conflicts.
func (l *lab) undo(t *testing.T, exit int, command ...string) results {
	t.Helper()
	command = slices.Concat([]string{"run", l.product}, command, []string{"--kubeconfig", l.path("master-0", "etc/kubernetes/admin.conf")})
	plan, _ := l.try(append(slices.Clone(command), "--dry-run")...)
	t.Logf("%s\n%s%s", command[2:], plan.stderr, plan.stdout)
	out, err := l.try(append(command, "--yes", "-o", "json")...)
	if err != nil && exitCode(err) != exit || err == nil && exit != 0 {
		t.Fatalf("want exit %d: %v\n%s", exit, err, out.stdout)
	}
	var document struct {
		Objects []struct {
			Type, Namespace, Name, Result, Reason string
			Conflicts                             []struct{ Path string }
		}
	}
	check(t, json.Unmarshal([]byte(out.stdout), &document))
	found := results{}
	for _, o := range document.Objects {
		found[o.Type+" "+strings.TrimPrefix(o.Namespace+"/"+o.Name, "/")] = fmt.Sprint(o.Result, ": ", o.Reason, o.Conflicts)
	}
	return found
}

// contents has what a person can set on some objects, by name.
func (l *lab) contents(t *testing.T, what ...string) map[string]string {
	t.Helper()
	var list struct{ Items []map[string]any }
	check(t, json.Unmarshal([]byte(l.kubectl(t, slices.Concat([]string{"get", "-o", "json"}, what)...)), &list))
	found := map[string]string{}
	for _, o := range list.Items {
		metadata := o["metadata"].(map[string]any)
		annotations, _ := metadata["annotations"].(map[string]any)
		delete(annotations, "deployment.kubernetes.io/revision")
		if len(annotations) == 0 {
			delete(metadata, "annotations")
		}
		for _, assigned := range []string{"uid", "resourceVersion", "generation", "creationTimestamp"} {
			delete(metadata, assigned)
		}
		delete(o, "status")
		text, err := json.Marshal(o)
		check(t, err)
		if metadata["name"] != "kube-root-ca.crt" {
			found[fmt.Sprint(o["kind"], " ", metadata["namespace"], "/", metadata["name"])] = string(text)
		}
	}
	return found
}

func wantContents(t *testing.T, got, want map[string]string) {
	t.Helper()
	for name := range want {
		if got[name] != want[name] {
			t.Errorf("%s is\n%s\nwant\n%s", name, got[name], want[name])
		}
	}
	for name := range got {
		if want[name] == "" {
			t.Errorf("%s is left over", name)
		}
	}
}

// shopAt has ten objects in three namespaces that differ between its versions, and objects that only one version has.
func shopAt(version string) string {
	var all []string
	add := func(kind, namespace, name, fields string) {
		apiVersion := map[bool]string{true: "apps/v1", false: "v1"}[kind == "Deployment"]
		all = append(all, fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s, namespace: %s, labels: {release: shop}}, %s}", apiVersion, kind, name, namespace, fields))
	}
	port := map[string]int{"good": 8080, "bad": 9090}[version]
	add("Service", "sample", "front", fmt.Sprintf("spec: {selector: {app: web}, ports: [{port: 80, targetPort: %d}]}", port))
	for _, namespace := range []string{"sample", "billing", "mail"} {
		add("ConfigMap", namespace, "settings", "data: {mode: "+version+", colour: blue}")
		add("Secret", namespace, "login", "stringData: {password: "+version+"-password}")
		add("Deployment", namespace, "worker", `spec: {replicas: 0, selector: {matchLabels: {app: worker}}, template: {metadata: {labels: {app: worker}},
  spec: {containers: [{name: worker, image: "lab.invalid/pause:3.10", env: [{name: MODE, value: `+version+`}]}]}}}`)
	}
	if version == "good" {
		add("ConfigMap", "mail", "templates", "data: {greeting: hello}")
	} else {
		add("ConfigMap", "mail", "extra", "data: {a: b}")
		add("Service", "billing", "extra", "spec: {selector: {app: worker}, ports: [{port: 80}]}")
	}
	return strings.Join(all, "\n---\n")
}

func undoABadApply(t *testing.T, l *lab) {
	const front = "http://front.sample.svc.cluster.local./"
	released := []string{"svc,cm,secret,deploy", "-A", "-l", "release=shop"}
	l.kubectl(t, "create", "namespace", "billing")
	l.kubectl(t, "create", "namespace", "mail")
	l.kubectl(t, "apply", "--validate=false", "-f", writeTemp(t, shopAt("good")))
	l.awaitAnswer(t, front)
	want, r := l.contents(t, released...), l.record(t)

	l.kubectl(t, "apply", "--validate=false", "-f", writeTemp(t, shopAt("bad")), "--prune", "-l", "release=shop", "--prune-allowlist=core/v1/ConfigMap")
	l.kubectl(t, "-n", "sample", "set", "env", "deployment/worker", "DEBUG=1")
	l.kubectl(t, "-n", "billing", "patch", "configmap", "settings", "-p", `{"data": {"mode": "careful"}}`)
	l.awaitNoAnswer(t, front)
	edited := l.contents(t, released...)

	command := r.commandUnder(t, "configmaps mail/templates")
	done := l.undo(t, 0, command...)
	done.want(t, "configmaps billing/settings", "conflict: [{data.mode}]", "configmaps mail/templates", "created", "services billing/extra", "deleted")
	if got := strings.Count(fmt.Sprint(done), "changed-back: []"); got != 9 || len(done) != 13 {
		t.Errorf("%d objects were changed back, among %v", got, done)
	}
	want["ConfigMap billing/settings"] = edited["ConfigMap billing/settings"]
	want["Deployment sample/worker"] = strings.Replace(want["Deployment sample/worker"], `"value":"good"}]`, `"value":"good"},{"name":"DEBUG","value":"1"}]`, 1)
	wantContents(t, l.contents(t, released...), want)
	l.awaitAnswer(t, front)

	written := func() string {
		return l.kubectl(t, "get", "svc,cm,secret", "-A", "-l", "release=shop", "-o=jsonpath={..resourceVersion}")
	}
	before := written()
	if again := l.undo(t, 0, command...); written() != before || strings.Contains(fmt.Sprint(again), "changed-back") {
		t.Errorf("a second run wrote again: %v", again)
	}
	l.undo(t, 0, r.commandUnder(t, "by etcd-restore")...)
	wantContents(t, l.contents(t, released...), edited)
	l.undo(t, 0, append(command, "--overwrite")...)
	l.wantField(t, "billing", "configmap/settings", "{.data.mode}", "good")
}

func undoDeletions(t *testing.T, l *lab) {
	l.define(t, "Database")
	for _, namespace := range []string{"one", "two", "canary"} {
		l.kubectl(t, "create", "namespace", namespace)
		l.insist(t, "-n", namespace, "apply", "--validate=false", "-f", writeTemp(t, custom("Database", "db", "spec: {size: 3}")))
		l.setStatus(t, namespace, "databases/db", `{"disk": "vol-17"}`)
		l.kubectl(t, "-n", namespace, "create", "-f", writeTemp(t, l.ownedBy(t, namespace, "Database", "db", "{apiVersion: v1, kind: Secret, metadata: {name: password}, stringData: {a: b}}")))
	}
	l.kubectl(t, "-n", "two", "create", "deployment", "web", "--image=lab.invalid/pause:3.10", "--replicas=0")
	// The garbage collector looks for new types only every 30 s.
	l.kubectl(t, "-n", "canary", "delete", "databases/db")
	l.kubectl(t, "-n", "canary", "wait", "--for=delete", "secret/password", "--request-timeout=0", "--timeout=2m")
	r := l.record(t)
	wantBack := func(namespace string) {
		l.wantField(t, namespace, "databases/db", "{.status.disk}", "vol-17")
		l.wantField(t, namespace, "secret/password", "{.data.a} {.metadata.ownerReferences[0].uid}", "Yg== "+l.field(t, namespace, "databases/db", uid))
	}

	l.kubectl(t, "delete", "crd", "databases.safety.example.com")
	l.kubectl(t, "-n", "two", "wait", "--for=delete", "secret/password", "--request-timeout=0", "--timeout=2m")
	l.undo(t, 0, r.commandUnder(t, "DELETED  customresourcedefinitions")...)
	wantBack("one")
	wantBack("two")

	time.Sleep(6 * time.Second) // This starts another burst.
	l.kubectl(t, "delete", "namespace", "two", "--request-timeout=0")
	l.undo(t, 0, r.commandUnder(t, "DELETED  namespaces two")...)
	wantBack("two")
	l.kubectl(t, "-n", "two", "get", "deployment", "web")
}

func undoHelmUpgrade(t *testing.T, l *lab) {
	program, chart := servers.Tool(t, "helm"), t.TempDir()
	check(t, os.Mkdir(chart+"/templates", 0o700))
	check(t, os.WriteFile(chart+"/Chart.yaml", []byte("{apiVersion: v2, name: shop, version: 1.0.0}"), 0o600))
	helm := func(args ...string) string {
		return l.must(t, slices.Concat([]string{"run", program, "--kubeconfig", l.path("master-0", "etc/kubernetes/admin.conf"), "-n", "sample"}, args)...)
	}
	upgrade := func(version string) {
		// Helm takes a document that starts with a brace for JSON.
		check(t, os.WriteFile(chart+"/templates/all.yaml", []byte("# YAML\n"+strings.ReplaceAll(shopAt(version), "---\n", "---\n# YAML\n")), 0o600))
		helm("upgrade", "--install", "shop", chart)
	}
	for _, namespace := range []string{"sample", "billing", "mail"} {
		l.kubectl(t, "create", "namespace", namespace)
	}
	released := []string{"svc,cm,secret,deploy", "-A", "-l", "release=shop"}
	upgrade("good")
	want, r := l.contents(t, released...), l.record(t)
	upgrade("bad")
	bad := l.contents(t, released...)

	l.undo(t, 0, r.commandUnder(t, "configmaps mail/templates")...)
	wantContents(t, l.contents(t, released...), want)
	if history := helm("history", "shop", "-o", "json"); strings.Count(history, `"revision"`) != 1 || !strings.Contains(history, `"status":"deployed"`) {
		t.Errorf("Helm's own history is %s", history)
	}
	// With server-side apply, this fails unless Helm has its fields back.
	upgrade("bad")
	l.wantField(t, "mail", "configmap/settings", "{.data.mode}", "bad")
	if got := l.contents(t, released...); len(got) != len(bad) {
		t.Errorf("the next upgrade made %d objects, want %d", len(got), len(bad))
	}
}

func undoDeletesNoData(t *testing.T, l *lab) {
	r := l.record(t)
	first := l.revision(t) + 1
	l.define(t, "Used", "Unused")
	for _, namespace := range []string{"empty", "claimed", "moved-in"} {
		l.kubectl(t, "create", "namespace", namespace)
		l.kubectl(t, "-n", namespace, "create", "deployment", "web", "--image=lab.invalid/pause:3.10")
	}
	for _, name := range []string{"edited", "replaced"} {
		l.kubectl(t, "create", "configmap", name)
	}
	l.insist(t, "-n", "claimed", "apply", "--validate=false", "-f", writeTemp(t, custom("Used", "owner", "spec: {}")))
	l.kubectl(t, "-n", "claimed", "create", "-f", writeTemp(t, l.ownedBy(t, "claimed", "Used", "owner",
		"{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}")))
	revisions := fmt.Sprintf("%d..%d", first, l.revision(t))
	l.kubectl(t, "-n", "moved-in", "create", "secret", "generic", "later")
	l.kubectl(t, "label", "configmap", "edited", "a=b")
	l.kubectl(t, "delete", "configmap", "replaced")
	l.kubectl(t, "create", "configmap", "replaced")
	r.await(t)

	l.undo(t, 0, "undo", r.store, "--revisions", revisions).want(t, "deployments empty/web", "--delete-created")
	l.kubectl(t, "-n", "empty", "get", "deployment", "web")
	l.undo(t, 0, "undo", r.store, "--revisions", revisions, "--delete-created").want(t,
		"namespaces claimed", "would be deleted with it", "namespaces moved-in", "Secret later", "useds.safety.example.com claimed/owner", "PVC data",
		"configmaps default/edited", "metadata.labels", "configmaps default/replaced", "another object")
	l.kubectl(t, "wait", "--for=delete", "namespace/empty", "crd/unuseds.safety.example.com", "--request-timeout=0", "--timeout=2m")
	for _, kept := range [][2]string{
		{"claimed", "pvc/data"}, {"claimed", "useds/owner"}, {"", "namespace/claimed"}, {"moved-in", "secret/later"}, {"default", "configmap/edited"}, {"default", "configmap/replaced"},
	} {
		l.wantField(t, kept[0], kept[1], "{.metadata.deletionTimestamp}", "")
	}
}

func undoAmongOthers(t *testing.T, l *lab) {
	patch := func(object, manager, text string) {
		l.kubectl(t, "-n", "among", "patch", object, "--field-manager="+manager, "-p", text)
	}
	l.kubectl(t, "create", "namespace", "among")
	l.kubectl(t, "-n", "among", "create", "deployment", "web", "--image=lab.invalid/pause:3.10", "--replicas=0")
	l.kubectl(t, "-n", "among", "create", "configmap", "shared", "--from-literal=a=1", "--from-literal=b=1")
	r := l.record(t)
	patch("configmap/shared", "pipeline", `{"data": {"a": "2"}}`)
	patch("configmap/shared", "colleague", `{"data": {"a": "3", "c": "3"}}`)
	patch("configmap/shared", "pipeline", `{"data": {"b": "2"}}`)
	l.kubectl(t, "-n", "among", "create", "configmap", "mounted", "--field-manager=pipeline")
	patch("deployment/web", "pipeline", `{"spec": {"template": {"spec": {"volumes": [{"name": "v", "configMap": {"name": "mounted"}}]}}}}`)
	patch("deployment/web", "colleague", `{"spec": {"template": {"spec": {"volumes": [{"name": "v", "configMap": {"defaultMode": 256}}]}}}}`)

	command := r.commandUnder(t, "by pipeline")
	l.undo(t, 0, command...).want(t, "configmaps among/shared", "changed-back: [{data.a}]", "configmaps among/mounted", "still names it")
	l.wantField(t, "among", "configmap/shared", "{.data.a}{.data.b}{.data.c}", "313")
	l.kubectl(t, "-n", "among", "get", "configmap", "mounted")
	l.undo(t, 0, "undo", r.store, "--since", "1h", "--by", "pipeline", "--overwrite", "cm")
	l.wantField(t, "among", "configmap/shared", "{.data.a}{.data.b}{.data.c}", "113")
}

func undoBetweenBackups(t *testing.T, l *lab) {
	in := func(args ...string) { l.kubectl(t, append([]string{"-n", "between"}, args...)...) }
	l.kubectl(t, "create", "namespace", "between")
	in("create", "deployment", "web", "--image=lab.invalid/pause:3.10", "--replicas=0")
	in("set", "env", "deployment/web", "A=1", "B=2")
	in("create", "configmap", "deleted", "--from-literal=a=b")
	want, first := l.contents(t, "deploy,cm", "-n", "between"), l.backup(t)
	in("set", "env", "deployment/web", "A-")
	in("scale", "deployment/web", "--replicas=1")
	in("delete", "configmap", "deleted")
	in("create", "configmap", "created")
	l.awaitField(t, "between", "deployment/web", "{.status.replicas}", "1")
	second := l.backup(t)

	l.exits(t, 2, "undo", second, first, "--node", "master-0", "--yes")
	if done := l.undo(t, 0, "undo", first, second, "--delete-created"); len(done) != 3 {
		t.Errorf("what controllers wrote is among %v", done)
	}
	wantContents(t, l.contents(t, "deploy,cm", "-n", "between"), want)
}
