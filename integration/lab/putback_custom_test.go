//go:build lab

package lab

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
)

func plural(kind string) string {
	return strings.Replace(strings.ToLower(kind)+"s", "policys", "policies", 1)
}

// define makes CRDs with a status subresource, as operators have them.
func (l *lab) define(t testing.TB, kinds ...string) {
	t.Helper()
	for _, kind := range kinds {
		l.apply(t, definition(kind, "true"))
	}
}

func definition(kind, served string) string {
	return fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[1]s.safety.example.com},
  spec: {group: safety.example.com, scope: Namespaced, names: {plural: %[1]s, kind: %[2]s}, versions: [{name: v1, served: %[3]s, storage: true,
    subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, plural(kind), kind, served)
}

func custom(kind, name, fields string) string {
	return fmt.Sprintf("{apiVersion: safety.example.com/v1, kind: %s, metadata: {name: %s}, %s}", kind, name, fields)
}

// ownedBy gives an object a live custom resource for its owner.
func (l *lab) ownedBy(t testing.TB, namespace, kind, name, object string) string {
	t.Helper()
	return strings.Replace(object, "metadata: {", fmt.Sprintf("metadata: {ownerReferences: [{apiVersion: safety.example.com/v1, kind: %s, name: %s, uid: %s, controller: true}], ",
		kind, name, l.field(t, namespace, plural(kind)+"/"+name, uid)), 1)
}

func (l *lab) setStatus(t testing.TB, namespace, object, status string) {
	t.Helper()
	l.kubectl(t, "patch", "-n", namespace, object, "--subresource=status", "--type=merge", "-p", `{"status": `+status+`}`)
}

// wantBornWith reads an object from etcd as it was created, which is what its operator sees first.
func (l *lab) wantBornWith(t testing.TB, path, text string) {
	t.Helper()
	key := "/registry/safety.example.com/" + path
	out, err := l.tryEtcdctl("master-0", "get", key, "-w=json")
	check(t, err)
	var reply struct {
		Kvs []struct {
			Created int64 `json:"create_revision"`
		}
	}
	check(t, json.Unmarshal([]byte(out.stdout), &reply))
	if len(reply.Kvs) != 1 {
		t.Fatalf("etcd does not have %s", key)
	}
	if first := l.etcdctl(t, "master-0", "get", key, fmt.Sprint("--rev=", reply.Kvs[0].Created)).Kvs[0].Value; !strings.Contains(string(first), text) {
		t.Errorf("%s was created without %s: %s", path, text, first)
	}
}

const versions = "{.spec.versions[*].name} {.status.storedVersions[*]}"

func deletedCRD(t *testing.T, l *lab) {
	const crd = "crd/databases.safety.example.com"
	l.define(t, "Database", "Export", "DatabaseRestore")
	l.fill(t, "operated", custom("Database", "db", "spec: {replicas: 1}"), custom("DatabaseRestore", "done", ""), custom("DatabaseRestore", "running", ""))
	l.fill(t, "operated",
		l.ownedBy(t, "operated", "Database", "db", "{apiVersion: v1, kind: Secret, metadata: {name: password}, stringData: {word: swordfish}}"),
		l.ownedBy(t, "operated", "Database", "db", custom("Export", "done", "")),
		l.ownedBy(t, "operated", "Database", "db", custom("Export", "steady", "")))
	l.setStatus(t, "operated", "database/db", `{"id": "outside-7"}`)
	l.setStatus(t, "operated", "export/done", `{"phase": "Completed"}`)
	l.setStatus(t, "operated", "databaserestore/done", `{"state": "Succeeded"}`)
	l.setStatus(t, "operated", "databaserestore/running", `{"state": "Restoring"}`)
	backup := l.backup(t)
	l.kubectl(t, "delete", "-n", "operated", "database/db", "databaserestore/done", "databaserestore/running")
	l.kubectl(t, "delete", "-n", "operated", "secrets,exports", "--all", "--wait=false") // The garbage collector takes 30 s to learn of a new type.
	l.kubectl(t, "delete", crd)

	l.putBack(t, 0, backup, crd, "--dry-run").want(t, "customresourcedefinitions.apiextensions.k8s.io databases.safety.example.com", "zz-etcd-restore")
	l.putBack(t, 0, backup, crd).want(t, "exports.safety.example.com done", "left out")
	l.wantBornWith(t, "databases/operated/db", `"status":{"id":"outside-7"}`)
	l.wantField(t, "operated", "secret/password", "{.data.word} "+owner, "c3dvcmRmaXNo "+l.field(t, "operated", "database/db", uid))
	l.wantField(t, "", crd, versions, "v1 v1")
	again := l.putBack(t, 0, backup, "-n", "operated")
	again.wantNoChange(t)
	l.wantField(t, "operated", "exports,databaserestores", names, "steady")

	l.must(t, "run", "sh", "-c", strings.Replace(again["command for databaserestores.safety.example.com done"], "etcd-restore", `"$0"`, 1)+" --yes", l.product)
	l.wantBornWith(t, "databaserestores/operated/done", `"status":{"state":"Succeeded"}`)
	// Those who apply the CRD and the objects are their managers as before.
	l.kubectl(t, "apply", "--server-side", "--validate=false", "-n", "operated", "-f", writeTemp(t, custom("Database", "db", "spec: {replicas: 2}")))
	l.kubectl(t, "apply", "--server-side", "--validate=false", "--dry-run=server", "-f", writeTemp(t, definition("DatabaseRestore", "false")))
}

func statusInASecondWrite(t *testing.T, l *lab) {
	role := func(resources string) string {
		return `{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: owner},
  rules: [{apiGroups: ["", safety.example.com], resources: [configmaps, ` + resources + `], verbs: ["*"]}]}`
	}
	l.define(t, "Bucket", "BucketRestore")
	l.fill(t, "limited", role("buckets"), custom("Bucket", "one", ""), custom("Bucket", "two", ""), custom("BucketRestore", "done", ""),
		"{apiVersion: v1, kind: ServiceAccount, metadata: {name: owner}}")
	l.kubectl(t, "create", "rolebinding", "owner", "-n", "limited", "--role=owner", "--serviceaccount=limited:owner")
	admin, err := os.ReadFile(l.path("master-0", "etc/kubernetes/admin.conf"))
	check(t, err)
	limited := writeTemp(t, string(admin))
	l.kubectl(t, "--kubeconfig", limited, "config", "set-credentials", "owner", "--token="+l.kubectl(t, "create", "token", "owner", "-n", "limited"))
	l.kubectl(t, "--kubeconfig", limited, "config", "set-context", "--current", "--user=owner")
	l.setStatus(t, "limited", "bucket/one", `{"id": "first"}`)
	l.setStatus(t, "limited", "bucket/two", `{"id": "second"}`)
	l.setStatus(t, "limited", "bucketrestore/done", `{"phase": "Completed"}`)
	backup := l.backup(t)
	l.kubectl(t, "delete", "-n", "limited", "buckets,bucketrestores", "--all")

	// These credentials may change neither the CRD nor a status, which stops the run between the two writes as a kill could.
	args := []string{backup, "buckets", "-n", "limited", "--kubeconfig", limited}
	l.putBack(t, 4, args...).want(t, "buckets.safety.example.com one", "failed")
	l.setStatus(t, "limited", "bucket/two", `{"id": "made-since"}`)
	l.fill(t, "limited", role("buckets, buckets/status, bucketrestores, bucketrestores/status"))
	l.insist(t, "auth", "can-i", "patch", "buckets", "--subresource=status", "-n", "limited", "--as=system:serviceaccount:limited:owner")
	l.putBack(t, 0, args...).want(t, "buckets.safety.example.com one", "completed", "buckets.safety.example.com two", "newer status")
	const state = "{.items[*].status.id}{.items[*].metadata.annotations}"
	l.wantField(t, "limited", "buckets", state, "first made-since")

	l.kubectl(t, "delete", "-n", "limited", "bucket/two")
	l.putBack(t, 0, args...).want(t, "buckets.safety.example.com two", "second write")
	l.wantField(t, "limited", "buckets", state, "first second")

	// A finished Restore must never be seen without its status, even if it is named.
	l.putBack(t, 3, backup, "bucketrestore/done", "-n", "limited", "--kubeconfig", limited).want(t, "bucketrestores.safety.example.com done", "failed")
	l.wantField(t, "limited", "bucketrestores", names, "")

	// A copy must not lead to the original's outside resources.
	l.putBack(t, 0, backup, "buckets", "-n", "limited", "--to-namespace", "limited-copy")
	l.wantField(t, "limited-copy", "buckets", names+"{.items[*].status}", "one two")
}

func killedAmongCustomResources(t *testing.T, l *lab) {
	const crd, count = "crd/queues.safety.example.com", 150
	var queues []string
	for i := range count {
		queues = append(queues, custom("Queue", fmt.Sprintf("q%03d", i), "status: {id: outside}"))
	}
	// Without the subresource, one command gives them all a status. No server-side apply is in their managed fields.
	l.apply(t, strings.Replace(definition("Queue", "true"), "subresources: {status: {}}, ", "", 1))
	l.fill(t, "many", custom("Queue", "first", "status: {id: outside}"))
	l.kubectl(t, "create", "-n", "many", "--validate=false", "-f", writeTemp(t, strings.Join(queues, "\n---\n")))
	l.define(t, "Queue")
	backup := l.backup(t)

	for _, signal := range []string{"KILL", "TERM"} {
		l.kubectl(t, "delete", "--raw", "/apis/safety.example.com/v1/namespaces/many/queues")
		l.must(t, "run", "sh", "-c", `"$0" put-back "$1" -n many --yes >/dev/null 2>&1 &
until kubectl get --raw /apis/safety.example.com/v1/namespaces/many/queues/q000 >/dev/null 2>&1; do kill -0 $! || exit 1; done
kill -"$2" $!; wait $! || true`, l.product, backup, signal)
		if back := len(strings.Fields(l.field(t, "many", "queues", names))); back > count {
			t.Fatalf("the run had ended before SIG%s", signal)
		}
		if signal == "TERM" {
			l.wantField(t, "", crd, versions, "v1 v1")
		}
		l.putBack(t, 0, backup, "-n", "many")
		l.wantField(t, "", crd, versions, "v1 v1")
		l.wantField(t, "many", "queues", "{.items[*].status.id}", strings.TrimSpace(strings.Repeat("outside ", count+1)))
		l.wantBornWith(t, "queues/many/q000", `"status":{"id":"outside"}`)
		l.wantBornWith(t, "queues/many/q149", `"status":{"id":"outside"}`)
		l.kubectl(t, "apply", "--server-side", "--validate=false", "-n", "many", "-f", writeTemp(t, custom("Queue", "q000", "spec: {size: 2}")))
	}
}

func whatACustomResourceOwned(t *testing.T, l *lab) {
	const secret = "{apiVersion: v1, kind: Secret, metadata: {name: password}}"
	l.define(t, "Database", "Export")
	l.fill(t, "family", custom("Database", "db", ""))
	l.fill(t, "family", l.ownedBy(t, "family", "Database", "db", custom("Export", "child", "")), l.ownedBy(t, "family", "Database", "db", deployment("server")))
	l.fill(t, "family", l.ownedBy(t, "family", "Export", "child", secret))
	l.setStatus(t, "family", "database/db", `{"phase": "Failed"}`) // It has a Deployment, so it is no task.
	backup := l.backup(t)

	// The owner is still there, so whoever removed these meant to.
	l.kubectl(t, "delete", "-n", "family", "export/child")
	l.awaitField(t, "family", "secrets", names, "")
	l.putBack(t, 0, backup, "database/db", "-n", "family").want(t, "secrets password", "left out")
	l.wantField(t, "family", "exports,secrets", names, "")

	l.kubectl(t, "delete", "-n", "family", "database/db")
	l.awaitField(t, "family", "deployments", names, "")
	fix := l.breakWebhook(t, "family", "secrets", secret)
	l.putBack(t, 4, backup, "databases", "-n", "family").want(t, "databases.safety.example.com db", "Export child", "exports.safety.example.com child", "Secret password")
	l.wantField(t, "family", "databases,exports", names, "")
	fix()
	l.putBack(t, 0, backup, "databases", "-n", "family")
	l.wantField(t, "family", "secret/password", owner, l.field(t, "family", "export/child", uid))
	for _, object := range []string{"export/child", "deployment/server"} {
		l.wantField(t, "family", object, owner, l.field(t, "family", "database/db", uid))
	}
}
