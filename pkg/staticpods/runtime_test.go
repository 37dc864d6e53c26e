package staticpods

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

// Both stand-ins keep a file for each container, with its namespace, pod and state.
// They insist on the endpoint, as a real client would find no runtime without it.
var clients = map[string]string{
	"crictl": `
[ "$1 $2 $3" = "--runtime-endpoint unix:///run/test.sock --timeout" ] || exit 64
shift 4
case $* in
"ps -a -o json")
  comma=
  echo '{"containers": ['
  for file in "$dir"/containers/*; do
    read -r namespace pod state <"$file"
    printf '%s{"id": "%s", "state": "CONTAINER_%s", "labels": {"io.kubernetes.pod.namespace": "%s", "io.kubernetes.pod.name": "%s"}}\n' \
      "$comma" "${file##*/}" "$state" "$namespace" "$pod"
    comma=,
  done
  echo ']}' ;;
"stop --timeout 0 "*)
  read -r namespace pod state <"$dir/containers/$4"
  [ -e "$dir/unkillable" ] || [ "$state" != RUNNING ] || echo "$namespace $pod EXITED" >"$dir/containers/$4" ;;
"rm "*) rm "$dir/containers/$2" ;;
*) exit 64 ;;
esac`,
	"ctr": `
[ "$1 $2 $3 $5 $6" = "--address /run/test.sock --timeout -n k8s.io" ] || exit 64
shift 6
case $* in
"tasks ls")
  echo "TASK    PID    STATUS    "
  for file in "$dir"/containers/*; do
    read -r namespace pod state <"$file"
    [ "$state" = EXITED ] || echo "${file##*/}    4242    $state"
  done ;;
"containers ls -q "*)
  for file in "$dir"/containers/*; do
    read -r namespace pod state <"$file"
    case $4 in *"pod.namespace\"==\"$namespace\","*"pod.name\"==\"$pod\"") echo "${file##*/}" ;; esac
  done ;;
"tasks kill --signal SIGKILL "*)
  read -r namespace pod state <"$dir/containers/$5"
  [ -e "$dir/unkillable" ] || echo "$namespace $pod EXITED" >"$dir/containers/$5" ;;
*) exit 64 ;;
esac`,
}

func id(digit string) string { return strings.Repeat(digit, 64) }

func (m *machine) container(digit, description string) {
	write(m.t, m.bin+"/containers/"+id(digit), description+"\n")
}

func withClient(t *testing.T, client, script string) (*machine, Manifest) {
	t.Helper()
	m := newMachine(t)
	if client != "crictl" {
		m.without("crictl")
	}
	m.install(client, script)
	m.RuntimeEndpoint = "unix:///run/test.sock"
	return m, m.add("etcd.yaml", "kube-system", "etcd")
}

func withEachClient(t *testing.T, test func(t *testing.T, m *machine, etcd Manifest)) {
	for client, script := range clients {
		t.Run(client, func(t *testing.T) {
			m, etcd := withClient(t, client, script)
			test(t, m, etcd)
		})
	}
}

func TestStopKillsOnlyTheGivenPods(t *testing.T) {
	withEachClient(t, func(t *testing.T, m *machine, etcd Manifest) {
		api := m.add("api.yaml", "kube-system", "kube-apiserver")
		m.container("1", "kube-system etcd-master-0 EXITED")
		m.container("2", "kube-system etcd-master-0 RUNNING")
		m.container("3", "kube-system kube-apiserver-master-0 CREATED")
		others := map[string]string{
			"a": "kube-system etcd-backup-master-0 RUNNING",
			"b": "kube-system kube-vip-master-0 RUNNING",
			"c": "tenant etcd-master-0 RUNNING",
			"d": "kube-system etcd-master-01 RUNNING",
		}
		for digit, description := range others {
			m.container(digit, description)
		}
		got, err := m.Containers(t.Context(), etcd, api)
		must(t, err)
		want := []Container{{ID: id("1"), File: "etcd.yaml", Exited: true}, {ID: id("2"), File: "etcd.yaml", Running: true}, {ID: id("3"), File: "api.yaml"}}
		equal(t, fmt.Sprint(got), fmt.Sprint(want))
		wantError(t, m.proveStopped(t.Context(), etcd), "222222222222 of etcd.yaml")
		wantError(t, m.proveStopped(t.Context(), api), "333333333333 of api.yaml")

		for range 2 {
			must(t, m.Stop(t.Context(), time.Minute, etcd, api))
			must(t, m.proveStopped(t.Context(), etcd, api))
		}
		// The container stays, and so does its log.
		equal(t, read(t, m.bin+"/containers/"+id("2")), "kube-system etcd-master-0 EXITED\n")
		for digit, description := range others {
			equal(t, read(t, m.bin+"/containers/"+id(digit)), description+"\n")
		}
	})
}

func TestStopDoesNotTakeTheClientsWord(t *testing.T) {
	withEachClient(t, func(t *testing.T, m *machine, etcd Manifest) {
		m.container("1", "kube-system etcd-master-0 RUNNING")
		write(t, m.bin+"/unkillable", "")
		wantError(t, m.Stop(t.Context(), 300*time.Millisecond, etcd), "gave up")
		wantError(t, m.proveStopped(t.Context(), etcd), "still running")
	})
}

func TestUnknownStateIsNotStopped(t *testing.T) {
	withEachClient(t, func(t *testing.T, m *machine, etcd Manifest) {
		for _, state := range []string{"UNKNOWN", "PAUSED"} {
			m.container("1", "kube-system etcd-master-0 "+state)
			wantError(t, m.proveStopped(t.Context(), etcd), "still running")
		}
	})
}

func TestWithoutANodeNameNothingIsProven(t *testing.T) {
	withEachClient(t, func(t *testing.T, m *machine, etcd Manifest) {
		m.container("1", "kube-system etcd-master-0 RUNNING")
		m.NodeName = ""
		wantError(t, m.proveStopped(t.Context(), etcd), "node's name")
	})
}

func TestBrokenClientProvesNothing(t *testing.T) {
	const header = "TASK PID STATUS"
	ctr := func(tasks, containers string) string {
		return fmt.Sprintf("case $* in *tasks*) %s ;; *) %s ;; esac", tasks, containers)
	}
	for name, c := range map[string]struct{ client, script string }{
		"crictl fails":              {"crictl", `echo '{"containers": []}'; exit 1`},
		"crictl is silent":          {"crictl", ":"},
		"crictl prints text":        {"crictl", "echo 'level=fatal msg=no'"},
		"crictl is cut short":       {"crictl", `echo '{"containers": ['`},
		"crictl has no list":        {"crictl", "echo '{}'"},
		"crictl has a null list":    {"crictl", `echo '{"containers": null}'`},
		"crictl lists other things": {"crictl", `echo '{"containers": [{"name": "etcd"}]}'`},
		"ctr fails on tasks":        {"ctr", ctr("echo "+header+"; exit 1", ":")},
		"ctr fails on containers":   {"ctr", ctr("echo "+header, "exit 1")},
		"ctr is silent":             {"ctr", ":"},
		"ctr prints text":           {"ctr", "echo TASKS are not available"},
		"ctr has other columns":     {"ctr", ctr("echo "+header+" AGE; echo "+id("1")+" 42 RUNNING 1h", "echo "+id("1"))},
		"ctr cuts a task short":     {"ctr", ctr("echo "+header+"; echo "+id("1")+" 42", "echo "+id("1"))},
		"ctr lists a word":          {"ctr", ctr("echo "+header, "echo error")},
		"ctr lists a sentence":      {"ctr", ctr("echo "+header, "echo no such filter")},
	} {
		t.Run(name, func(t *testing.T) {
			m, etcd := withClient(t, c.client, c.script)
			wantError(t, m.proveStopped(t.Context(), etcd), "list containers")
			wantError(t, m.Stop(t.Context(), 50*time.Millisecond, etcd), "gave up")
		})
	}
}

func TestMissingClientProvesNothing(t *testing.T) {
	m, etcd := withClient(t, "crictl", `echo '{"containers": []}'`)
	must(t, m.proveStopped(t.Context(), etcd))
	must(t, os.Remove(m.bin+"/crictl"))
	m.without("crictl")
	m.without("ctr")
	wantError(t, m.proveStopped(t.Context(), etcd), "neither crictl nor ctr")
	wantError(t, m.Stop(t.Context(), 50*time.Millisecond, etcd), "gave up")
}

var etcdOnly = map[string]string{"kube-system etcd-master-0": "etcd.yaml"}

func checkContainers(t *testing.T, containers []Container, err error) {
	t.Helper()
	for _, c := range containers {
		if err != nil || c.ID == "" || c.File != "etcd.yaml" || c.Running && c.Exited {
			t.Fatalf("got %+v, %v", c, err)
		}
	}
}

func FuzzParseCrictl(f *testing.F) {
	f.Add(`{"containers": [{"id": "1", "state": "CONTAINER_RUNNING", "labels": {"io.kubernetes.pod.namespace": "kube-system", "io.kubernetes.pod.name": "etcd-master-0"}}]}`)
	f.Add(`{"containers": []}`)
	f.Add(`{"containers": [null]}`)
	f.Fuzz(func(t *testing.T, listing string) {
		containers, err := parseCrictl(listing, etcdOnly, nil)
		checkContainers(t, containers, err)
		if whole := strings.TrimSpace(listing); err == nil {
			_, err = parseCrictl(whole[:len(whole)-1], etcdOnly, nil)
			wantError(t, err, "not a list")
		}
	})
}

func FuzzParseCtr(f *testing.F) {
	f.Add("TASK PID STATUS\n" + id("1") + " 42 RUNNING\npod kube-system etcd-master-0\n" + id("1") + "\n" + id("2") + "\n")
	f.Add("TASK PID STATUS\npod kube-system etcd-master-0\n")
	f.Add("TASK PID STATUS\n")
	f.Fuzz(func(t *testing.T, listing string) {
		containers, err := parseCtr(listing, etcdOnly)
		checkContainers(t, containers, err)
		if err == nil && !strings.Contains(listing, "etcd-master-0") {
			t.Fatal("accepted an answer that does not reach the pod")
		}
		for line := range strings.Lines(listing) {
			fields := strings.Fields(line)
			exited := func(c Container) bool { return c.ID == fields[0] && c.Exited }
			if len(fields) > 1 && fields[len(fields)-1] != "STOPPED" && slices.ContainsFunc(containers, exited) {
				t.Fatalf("%q counts as exited", line)
			}
		}
	})
}
