//go:build lab

package lab

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
)

// field reads an object through a JSONPath.
func (l *lab) field(t testing.TB, namespace, object, path string) string {
	t.Helper()
	return l.kubectl(t, "get", "-n", namespace, object, "-o=jsonpath="+path)
}

func (l *lab) awaitField(t testing.TB, namespace, object, path, want string) {
	t.Helper()
	eventually(t, fmt.Sprintf("%s of %s to be %q", path, object, want), func() error {
		got, err := l.tryKubectl("get", "-n", namespace, object, "--ignore-not-found", "-o=jsonpath="+path)
		if err == nil && got != want {
			err = fmt.Errorf("it is %q", got)
		}
		return err
	})
}

func (l *lab) wantField(t testing.TB, namespace, object, path, want string) {
	t.Helper()
	if got := l.field(t, namespace, object, path); got != want {
		t.Errorf("%s of %s is %q, want %q", path, object, got, want)
	}
}

const (
	uid    = "{.metadata.uid}"
	owner  = "{.metadata.ownerReferences[*].uid}"
	phase  = "{.status.phase}"
	policy = "{.spec.persistentVolumeReclaimPolicy}"
)

// openShop starts the application in testdata/shop.yaml, unless it runs already.
func (l *lab) openShop(t testing.TB) {
	t.Helper()
	if l.kubectl(t, "get", "namespace", "shop", "--ignore-not-found") != "" {
		return
	}
	l.apply(t, manifest(t, "shop.yaml"))
	l.apply(t, fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: generated, namespace: shop,
  ownerReferences: [{apiVersion: example.com/v1, kind: Widget, name: blue, uid: %s, controller: true}]}}`, l.field(t, "shop", "widget/blue", uid)))
	l.awaitField(t, "shop", "deployment/web", "{.status.readyReplicas}", "1")
	l.awaitField(t, "shop", "job/migrate", "{.status.succeeded}", "1")
	l.awaitField(t, "shop", "pvc/cache", phase, "Bound")
}

// results maps "TYPE NAME" to the result, followed by the reason and the notes. A skipped object
// that is left out has the result "left out", and its command is under "command for TYPE NAME".
type results map[string]string

func (l *lab) putBack(t testing.TB, exit int, args ...string) results {
	t.Helper()
	if !slices.Contains(args, "--node") && !slices.Contains(args, "--kubeconfig") {
		args = append(args, "--kubeconfig", l.path("master-0", "etc/kubernetes/admin.conf"))
	}
	out, err := l.try(slices.Concat([]string{"run", l.product, "put-back", "--yes", "-o", "json"}, args)...)
	var document struct {
		Objects []struct {
			Type, Name, Result, Reason, Command string
			Notes                               []string
			LeftOut                             bool
		}
		Error struct {
			Message string
			Hints   []string
		}
	}
	check(t, json.Unmarshal([]byte(out.stdout), &document))
	found := results{"error": fmt.Sprint(document.Error)}
	for _, o := range document.Objects {
		if o.LeftOut {
			o.Result = "left out"
			found["command for "+o.Type+" "+o.Name] = o.Command
		}
		found[o.Type+" "+o.Name] = strings.Join(append([]string{o.Result, o.Reason}, o.Notes...), ": ")
	}
	if err != nil && exitCode(err) != exit || err == nil && exit != 0 {
		t.Fatalf("put-back %v: want exit %d; got %q\n%s", args, exit, found, out.stderr)
	}
	return found
}

// want takes pairs of an object and a text that its result must hold: the result's word, or a name, field or command in the reason.
func (r results) want(t testing.TB, pairs ...string) {
	t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		if !strings.Contains(r[pair[0]], pair[1]) {
			t.Errorf("%s: got %q, want %q", pair[0], r[pair[0]], pair[1])
		}
	}
}

func (r results) wantNoChange(t testing.TB) {
	t.Helper()
	for _, name := range slices.Sorted(maps.Keys(r)) {
		result, _, _ := strings.Cut(r[name], ":")
		if name != "error" && !strings.HasPrefix(name, "command for ") && !slices.Contains([]string{"exists", "skipped", "left out"}, result) {
			t.Errorf("%s: %s", name, r[name])
		}
	}
}

func deletedNamespace(t *testing.T, l *lab) {
	l.openShop(t)
	const address = "{.spec.clusterIP}:{.spec.ports[0].nodePort}"
	oldAddress := l.field(t, "shop", "service/web", address)
	backup := l.backup(t)

	l.kubectl(t, "create", "configmap", "made-since")
	l.kubectl(t, "patch", "-n", "shop", "pvc/cache", "-p", `{"metadata": {"finalizers": ["example.com/hold"]}}`)
	l.kubectl(t, "delete", "namespace/shop", "crd/widgets.example.com", "--wait=false")
	l.putBack(t, 3, backup, "-n", "shop").want(t, "error", "kubectl describe namespace shop", "error", "kubectl patch pv cache")
	l.kubectl(t, "patch", "-n", "shop", "pvc/cache", "-p", `{"metadata": {"finalizers": null}}`)
	l.awaitField(t, "", "namespace/shop", uid, "")
	l.awaitField(t, "", "pv/orders", phase, "Released")
	l.awaitField(t, "", "pv/cache", uid, "")

	critical := []string{
		`{"type":"persistentvolumes","name":"cache","effect":"return"}`, `{"type":"namespaces","name":"shop","effect":"return"}`,
		`{"type":"customresourcedefinitions.apiextensions.k8s.io","name":"widgets.example.com","effect":"return"}`,
		`{"namespace":"default","type":"configmaps","vanish":1,"return":0,"revert":0}`,
		`{"namespace":"shop","type":"deployments","vanish":0,"return":1,"revert":0}`, `{"namespace":"shop","type":"secrets","vanish":0,"return":2,"revert":0}`,
	}
	for _, command := range [][]string{{"diff"}, {"restore", "--dry-run"}} {
		document := strings.Join(strings.Fields(l.etcdRestore(t, append(command, backup, "--node", "master-0", "-o", "json")...).stdout), "")
		for _, part := range critical {
			if !strings.Contains(document, part) {
				t.Errorf("the output of %s lacks %s", command[0], part)
			}
		}
	}

	versions := l.field(t, "", "pv/orders", "{.metadata.resourceVersion}")
	l.putBack(t, 0, backup, "-n", "shop", "--node", "master-0", "--dry-run").want(t, "namespaces shop", "created",
		"deployments web", "unchecked", "deployments web", "Namespace shop", "widgets.example.com blue", "CRD widgets.example.com")
	l.wantField(t, "", "pv/orders", "{.metadata.resourceVersion}", versions)
	if made := l.kubectl(t, "get", "namespace/shop", "pv/cache", "crd/widgets.example.com", "--ignore-not-found"); made != "" {
		t.Fatalf("the dry run made:\n%s", made)
	}

	l.putBack(t, 0, backup, "-n", "shop", "--node", "master-0").want(t,
		"persistentvolumes orders", "reserved", "persistentvolumes cache", "created", "jobs migrate", "skipped", "configmaps kube-root-ca.crt", "skipped")
	l.awaitField(t, "shop", "deployment/web", "{.status.readyReplicas}", "1")
	l.awaitRunning(t, "shop", true)
	for _, name := range []string{"orders", "cache"} {
		l.awaitField(t, "shop", "pvc/"+name, phase+" {.spec.volumeName}", "Bound "+name)
		l.wantField(t, "", "pv/"+name, policy+" {.spec.claimRef.uid}", "Retain "+l.field(t, "shop", "pvc/"+name, uid))
	}
	l.wantField(t, "", "namespace/shop", "{.metadata.labels.team}", "retail")
	l.wantField(t, "shop", "service/web", address, oldAddress)
	l.wantField(t, "shop", "configmap/settings", "{.data.colour}", "blue")
	l.wantField(t, "shop", "secret/login", "{.data.password}", "c3dvcmRmaXNo")
	l.wantField(t, "shop", "widget/blue", "{.spec.size}", "9007199254740993")
	l.wantField(t, "shop", "secret/generated", owner+"{.metadata.annotations}", l.field(t, "shop", "widget/blue", uid))
	l.wantField(t, "shop", "serviceaccount/default", "{.imagePullSecrets[0].name}", "registry")
	l.wantField(t, "shop", "jobs", "{.items}", "[]")
	l.kubectl(t, "auth", "can-i", "get", "configmaps", "-n", "shop", "--as=system:serviceaccount:shop:web")
	l.kubectl(t, "delete", "configmap", "made-since")

	l.putBack(t, 0, backup, "-n", "shop").wantNoChange(t)
	// The fields are their old manager's, so this is no conflict.
	l.kubectl(t, "apply", "--server-side", "-f", writeTemp(t, "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: shop, labels: {app: web}}, data: {colour: red}}"))
}

func TestPutBack(t *testing.T) {
	if !*slowToo {
		t.Skip("make soak runs this")
	}
	startLab(t, kubeadm, 1, "3.6").play(t, []scenario{
		{name: "every type", run: everyTypeComesBack},
		{name: "overwrite", run: overwrite},
		{name: "copy", run: copyOfANamespace},
		{name: "owners", run: owners},
		{name: "volumes", run: volumesInOtherUse},
		{name: "a claim on its way out", run: claimOnItsWayOut},
		{name: "credentials for one namespace", run: limitedCredentials},
		{name: "an autoscaler's hint", run: autoscalersHint},
		{name: "other scalers", run: otherScalers},
		{name: "overwrite deletes nothing", run: overwriteDeletesNothing},
		{name: "policies come with a workload", run: policiesComeWithAWorkload},
		{name: "status in a second write", run: statusInASecondWrite},
		{name: "killed among custom resources", run: killedAmongCustomResources},
		{name: "what a custom resource owned", run: whatACustomResourceOwned},
	})
}

func everyTypeComesBack(t *testing.T, l *lab) {
	l.apply(t, manifest(t, "zoo.yaml"))
	types := strings.Join(slices.DeleteFunc(strings.Fields(l.kubectl(t, "api-resources", "--verbs=list", "--namespaced", "-o=name")), func(name string) bool {
		return strings.HasPrefix(name, "events") || strings.HasPrefix(name, "endpointslices") || strings.HasPrefix(name, "csistoragecapacities")
	}), ",")
	eventually(t, "the token", func() error {
		_, err := l.tryKubectl("wait", "-n", "zoo", "secret/token", "--for=jsonpath={.data.token}", "--timeout=5s")
		return err
	})
	before, backup := l.kubectl(t, "get", types, "-n", "zoo", "-o=name"), l.backup(t)
	l.kubectl(t, "delete", "namespace", "zoo", "--wait=false")
	l.awaitField(t, "", "namespace/zoo", uid, "")
	l.putBack(t, 0, backup, "namespace/zoo")
	eventually(t, "every object", func() error {
		// There may be more, since the controllers had not finished when the first list was made.
		if missing := without(strings.Fields(before), strings.Fields(l.kubectl(t, "get", types, "-n", "zoo", "-o=name"))); len(missing) > 0 {
			return fmt.Errorf("these are not back: %v", missing)
		}
		return nil
	})
	l.awaitField(t, "zoo", "secret/token", `{.metadata.annotations.kubernetes\.io/service-account\.uid}`, l.field(t, "zoo", "serviceaccount/default", uid))
	l.putBack(t, 0, backup, "-n", "zoo", "--overwrite").wantNoChange(t)
}

func overwrite(t *testing.T, l *lab) {
	l.openShop(t)
	backup := l.backup(t)
	l.kubectl(t, "-n", "shop", "patch", "configmap/settings", "-p", `{"data": {"colour": "green", "size": "large"}}`)
	l.kubectl(t, "-n", "shop", "scale", "deployment/web", "--replicas=0")
	taken := l.field(t, "shop", "service/web", "clusterIP: {.spec.clusterIP}, ports: [{'{'}port: 80, nodePort: {.spec.ports[0].nodePort}{'}'}]")
	l.kubectl(t, "-n", "shop", "delete", "service/web")
	l.apply(t, "{apiVersion: v1, kind: Service, metadata: {name: squatter}, spec: {type: NodePort, "+taken+"}}")

	l.putBack(t, 0, backup, "-n", "shop").want(t, "configmaps settings", "exists", "services web", "cluster IP", "services web", "node ports")
	l.wantField(t, "shop", "configmap/settings", "{.data.colour}", "green")
	l.putBack(t, 0, backup, "-n", "shop", "-l", "app=web", "--overwrite").want(t, "configmaps settings", "overwritten", "deployments web", "overwritten")
	l.wantField(t, "shop", "configmap/settings", "{.data}", `{"colour":"blue"}`)
	l.awaitField(t, "shop", "deployment/web", "{.status.readyReplicas}", "1")

	l.putBack(t, 0, backup, "-n", "shop", "--overwrite").want(t, "persistentvolumeclaims cache", "exists", "services web", "exists")
	l.wantField(t, "", "pv/cache", policy+phase, "DeleteBound")
	l.putBack(t, 0, backup, "-n", "shop", "--overwrite").wantNoChange(t)
}

func copyOfANamespace(t *testing.T, l *lab) {
	l.openShop(t)
	l.apply(t, `{apiVersion: v1, kind: Pod, metadata: {name: direct, namespace: shop}, spec: {nodeSelector: {absent: "true"},
  volumes: [{name: disk, nfs: {server: nfs.invalid, path: /}}], containers: [{name: one, image: one, volumeMounts: [{name: disk, mountPath: /disk}]}]}}`)
	const state = "{.items[*].metadata.resourceVersion}"
	backup, volumes := l.backup(t), l.field(t, "", "pv", state)
	l.putBack(t, 4, backup, "-n", "shop", "--to-namespace", "trial").want(t, "pods direct", "failed", "persistentvolumeclaims orders", "created")
	l.wantField(t, "trial", "pvc", "{.items[*].status.phase}{.items[*].spec.volumeName}", "Pending Pending")
	l.wantField(t, "trial", "secret/generated", owner, l.field(t, "trial", "widget/blue", uid))
	l.wantField(t, "trial", "rolebinding/reader", "{.subjects[*].namespace}", "trial")
	l.wantField(t, "", "pv", state, volumes)
	l.kubectl(t, "delete", "pod/direct", "-n", "shop")

	l.kubectl(t, "delete", "namespace/trial", "--wait=false")
	l.awaitField(t, "", "namespace/trial", uid, "")
	l.wantField(t, "", "pv", state, volumes)
}

func owners(t *testing.T, l *lab) {
	l.openShop(t)
	backup := l.backup(t)
	l.kubectl(t, "delete", "-n", "shop", "widget/blue")
	l.awaitField(t, "shop", "secret/generated", uid, "")
	l.putBack(t, 0, backup, "secret", "generated", "-n", "shop").want(t, "secrets generated", "Widget blue")
	l.wantField(t, "shop", "secret/generated", owner, "")
	l.kubectl(t, "delete", "-n", "shop", "secret/generated")

	// A quota of none stops the run between the Secret and its owner, as a kill could.
	l.kubectl(t, "create", "quota", "none", "-n", "shop", "--hard=count/widgets.example.com=0")
	l.putBack(t, 4, backup, "-n", "shop").want(t, "widgets.example.com blue", "failed", "secrets generated", "created")
	l.kubectl(t, "delete", "quota", "none", "-n", "shop")
	eventually(t, "the quota to be forgotten", func() error {
		_, err := l.tryKubectl("create", "--dry-run=server", "-f", writeTemp(t, "{apiVersion: example.com/v1, kind: Widget, metadata: {name: red, namespace: shop}}"))
		return err
	})
	l.putBack(t, 0, backup, "-n", "shop").want(t, "widgets.example.com blue", "created", "secrets generated", "adopted")
	l.wantField(t, "shop", "secret/generated", owner+"{.metadata.annotations}", l.field(t, "shop", "widget/blue", uid))
}

func volumesInOtherUse(t *testing.T, l *lab) {
	volume := func(name string) string {
		return `{apiVersion: v1, kind: PersistentVolume, metadata: {name: ` + name + `}, spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce],
  persistentVolumeReclaimPolicy: Retain, storageClassName: ledger, hostPath: {path: /var/lib/ledger}}}`
	}
	const asks = "{storageClassName: ledger, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"
	l.apply(t, volume("ledger")+`
---
{apiVersion: v1, kind: Namespace, metadata: {name: bank}}
---
{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db, namespace: bank}, spec: {selector: {matchLabels: {app: db}},
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Delete}, volumeClaimTemplates: [{metadata: {name: data}, spec: `+asks+`}],
  template: {metadata: {labels: {app: db}}, spec: `+podSpec("db")+`}}}`)
	l.awaitField(t, "bank", "statefulset/db", "{.status.readyReplicas}", "1")
	backup := l.backup(t)
	l.kubectl(t, "scale", "-n", "bank", "statefulset/db", "--replicas=2")
	l.awaitField(t, "bank", "pod/db-1", phase, "Pending")
	l.putBack(t, 3, backup, "sts", "db", "-n", "bank", "--overwrite").want(t, "statefulsets db", "data-db-1")
	l.kubectl(t, "delete", "-n", "bank", "statefulset/db")
	l.awaitField(t, "", "pv/ledger", phase, "Released")
	l.awaitField(t, "bank", "pvc", "{.items[*].metadata.name}", "")

	l.kubectl(t, "patch", "pv/ledger", "-p", `{"spec": {"claimRef": null}}`)
	l.putBack(t, 3, backup, "pvc", "-n", "bank", "--to-namespace", "default").want(t, "persistentvolumeclaims data-db-0", "PV ledger")
	l.apply(t, "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: other}, spec: "+asks+"}")
	l.awaitField(t, "", "pv/ledger", phase+" {.spec.claimRef.name}", "Bound other")
	l.putBack(t, 3, backup, "sts", "db", "-n", "bank", "--overwrite").want(t,
		"persistentvolumes ledger", "default/other", "persistentvolumeclaims data-db-0", "failed", "statefulsets db", "failed")
	l.wantField(t, "", "pv/ledger", phase+" {.spec.claimRef.name}", "Bound other")

	l.kubectl(t, "delete", "pvc/other", "pv/ledger")
	l.apply(t, volume("renamed"))
	l.putBack(t, 3, backup, "sts", "db", "-n", "bank").want(t, "persistentvolumes ledger", "PV renamed")
	l.apply(t, strings.Replace(volume("ledger"), "Retain,", "Retain, claimRef: {namespace: bank, name: data-db-0, uid: stale},", 1))
	l.putBack(t, 3, backup, "sts", "db", "-n", "bank").want(t, "persistentvolumes ledger", "PV renamed")
	l.kubectl(t, "delete", "pv/renamed", "pv/ledger")

	// A volume that cannot be deleted stays released, with its policy of Delete.
	l.apply(t, strings.Replace(volume("ledger"), "Retain,", "Delete, claimRef: {namespace: bank, name: data-db-0, uid: stale},", 1))
	l.awaitField(t, "", "pv/ledger", phase, "Failed")
	l.putBack(t, 0, backup, "sts", "db", "-n", "bank").want(t, "persistentvolumes ledger", "reserved")
	l.awaitField(t, "bank", "statefulset/db", "{.status.readyReplicas}", "1")
	l.wantField(t, "", "pv/ledger", policy+" {.spec.claimRef.uid}", "Retain "+l.field(t, "bank", "pvc/data-db-0", uid))
	l.wantField(t, "bank", "pvc/data-db-0", owner, l.field(t, "bank", "statefulset/db", uid))
}

func claimOnItsWayOut(t *testing.T, l *lab) {
	l.openShop(t)
	backup := l.backup(t)
	l.kubectl(t, "patch", "-n", "shop", "pvc/cache", "-p", `{"metadata": {"finalizers": ["example.com/hold"]}}`)
	l.kubectl(t, "delete", "-n", "shop", "pvc/cache", "--wait=false")
	l.putBack(t, 4, backup, "pvc/cache", "-n", "shop").want(t, "persistentvolumes cache", "reserved", "persistentvolumeclaims cache", "failed")
	disk := l.field(t, "", "pv/cache", uid)
	l.kubectl(t, "patch", "-n", "shop", "pvc/cache", "-p", `{"metadata": {"finalizers": null}}`)
	l.awaitField(t, "", "pv/cache", phase, "Released")
	l.putBack(t, 0, backup, "pvc/cache", "-n", "shop")
	l.awaitField(t, "shop", "pvc/cache", phase, "Bound")
	l.wantField(t, "", "pv/cache", uid, disk)

	// Now the volume goes, and its claim stays.
	l.kubectl(t, "delete", "pv/cache", "--wait=false")
	l.kubectl(t, "patch", "pv/cache", "-p", `{"metadata": {"finalizers": null}}`)
	l.awaitField(t, "shop", "pvc/cache", phase, "Lost")
	l.putBack(t, 0, backup, "pvc/cache", "-n", "shop").want(t, "persistentvolumes cache", "created")
	l.awaitField(t, "shop", "pvc/cache", phase, "Bound")
}

func limitedCredentials(t *testing.T, l *lab) {
	l.openShop(t)
	l.kubectl(t, "create", "rolebinding", "admin", "-n", "shop", "--clusterrole=admin", "--serviceaccount=shop:web")
	admin, err := os.ReadFile(l.path("master-0", "etc/kubernetes/admin.conf"))
	check(t, err)
	limited := writeTemp(t, string(admin))
	l.kubectl(t, "--kubeconfig", limited, "config", "set-credentials", "web", "--token="+l.kubectl(t, "create", "token", "web", "-n", "shop"))
	l.kubectl(t, "--kubeconfig", limited, "config", "set-context", "--current", "--user=web")

	backup := l.backup(t)
	l.kubectl(t, "delete", "-n", "shop", "configmap/settings")
	l.putBack(t, 0, backup, "cm/settings", "-n", "shop", "--kubeconfig", limited).want(t, "configmaps settings", "created")
	l.wantField(t, "shop", "configmap/settings", "{.data.colour}", "blue")
}
