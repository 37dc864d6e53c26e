package changelog

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"
)

// apiServer stores objects as a real one would, in JSON.
type apiServer struct {
	*server
	// second makes each write renew its manager's entry.
	second int
}

// write takes TYPE/NAMESPACE/NAME, which is the object's UID too. metadata is more fields of that, each with a comma after it.
func (a *apiServer) write(path, manager, metadata, content string) int64 {
	a.second++
	entry := fmt.Sprintf(`{"manager": %q, "time": %q}`, manager, time.Unix(1e9+int64(a.second), 0).UTC().Format(time.RFC3339))
	name := path[strings.LastIndex(path, "/")+1:]
	return a.put("/registry/"+path, fmt.Sprintf(`{"apiVersion": "v1", "kind": "Thing", "metadata": {%s "name": %q, "uid": %q, "managedFields": [%s]}, %s}`, metadata, name, path, entry, content))
}

func (a *apiServer) remove(path string) int64 {
	return must(a.Delete(a.t.Context(), "/registry/"+path)).Header.Revision
}

func ownedBy(path string) string {
	return fmt.Sprintf(`"ownerReferences": [{"uid": %q, "controller": true}],`, path)
}

type activity struct {
	Bursts []struct {
		Manager, Command string
		Routine          bool
		Consequences     map[string]int
		Objects          []struct {
			Event, Name string
			Cascaded    bool
			Fields      []struct{ Path, From, To any }
		}
	}
	Hidden struct{ Leases, StatusOnly, Controllers int }
}

func (o *operator) activity(args ...string) (a activity) {
	o.t.Helper()
	out, _ := o.run(0, append([]string{"history", o.store, "-o", "json"}, args...)...)
	must(0, json.Unmarshal([]byte(out), &a))
	return a
}

func (a activity) String() string {
	var lines []string
	for _, b := range a.Bursts {
		if !b.Routine {
			lines = append(lines, fmt.Sprint(b.Manager, b.Objects, b.Consequences))
		}
	}
	return strings.Join(lines, "\n")
}

func TestTheClustersTimeline(t *testing.T) {
	t.Parallel()
	a, o := &apiServer{server: startServer(t, "3.7")}, newOperator(t)
	for _, namespace := range []string{"default", "kube-system", "shop", "bank"} {
		a.put("/registry/namespaces/"+namespace, fmt.Sprintf(`{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": %q, "uid": %[1]q}}`, namespace))
	}
	const web, app = "deployments/shop/web", `"labels": {"app": "web"},`
	a.write(web, "helm", app, `"spec": {"mode": "good"}`)
	a.write("secrets/shop/login", "helm", "", `"data": {"password": "old-secret"}`)
	a.write("configmaps/bank/rates", "helm", "", `"data": {}`)
	a.write("configmaps/kube-system/state", "autoscaler", "", `"data": {}`)
	o.follow("--endpoints", a.url)
	o.await(1, a.revision())

	edit := a.write(web, "kubectl-edit", app, `"spec": {"mode": "bad"}`)
	a.write(web, "kube-controller-manager", app+`"annotations": {"deployment.kubernetes.io/revision": "2"},`, `"spec": {"mode": "bad"}`)
	a.write("replicasets/shop/web-2", "kube-controller-manager", ownedBy(web), `"spec": {}`)
	a.write("pods/shop/web-2-x", "kube-controller-manager", ownedBy("replicasets/shop/web-2"), `"spec": {}`)
	a.write("pods/default/unrelated", "kube-controller-manager", ownedBy("elsewhere"), `"spec": {}`)
	a.write("leases/kube-system/scheduler", "kube-scheduler", "", `"spec": {}`)
	a.write("configmaps/default/between", "helm", "", `"data": {}`)
	a.write("secrets/shop/login", "kubectl-edit", "", `"data": {"password": "new-secret"}`)
	a.put("/registry/namespaces/bank", `{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "bank", "uid": "bank", "deletionTimestamp": "2026-03-01T00:00:00Z"}}`)
	last := a.remove("configmaps/bank/rates")
	o.await(1, a.remove("namespaces/bank"))

	all := o.activity()
	const want = "kubectl-edit[{changed web false [{spec.mode good bad}]} {changed login false [{data.password (hidden) (hidden)}]} " +
		"{deleted bank false []} {deleted rates true []}] map[pods:1 replicasets:1]\nhelm[{created between false []}] map[]"
	if all.String() != want || fmt.Sprint(all.Hidden) != "{1 1 1}" {
		t.Fatalf("got\n%s\nand %+v", all, all.Hidden)
	}
	if want := fmt.Sprintf("--revisions %d..%d --first-burst", edit, last); !strings.HasSuffix(all.Bursts[0].Command, want) || !strings.Contains(all.Bursts[1].Command, "--delete-created") {
		t.Errorf("the commands are %q and %q", all.Bursts[0].Command, all.Bursts[1].Command)
	}
	for flags, want := range map[string]string{
		"-n bank -n default": "helm[{created between false []}] map[]\nkubectl-edit[{deleted bank false []} {deleted rates true []}] map[]",
		"-l app=web":         "kubectl-edit[{changed web false [{spec.mode good bad}]}] map[]",
		"cm -n bank":         "kubectl-edit[{deleted rates true []}] map[]",
		"ns bank --fields":   "kubectl-edit[{deleted bank false []}] map[]",
		"--until 1h":         "",
	} {
		if got := o.activity(strings.Fields(flags)...).String(); got != want {
			t.Errorf("%s: got\n%s", flags, got)
		}
	}
	if _, screen := o.run(0, "history", o.store, "--fields"); !strings.Contains(screen, `spec.mode: "good" -> "bad"`) || strings.Contains(screen, "-secret") {
		t.Errorf("got\n%s", screen)
	}
	// The edit is the object's first write in the log, and its controller's annotation comes after it.
	o.says(0, []string{"history", o.store, "deploy", "web", "-n", "shop"}, "spec.mode (by kubectl-edit)", fmt.Sprint("last changed: --revision ", edit-1))
	o.says(3, []string{"undo", o.store, "--since", "1h", "--until", "2100-01-01T00:00:00Z", "--local", "--yes"}, "the change log has nothing after")
	o.says(3, []string{"history", o.store, "--revisions", fmt.Sprint(edit, "..", last+100)}, "--revision")
}
