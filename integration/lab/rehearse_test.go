//go:build lab

package lab

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

func (r *runbookReader) rehearses(t *testing.T, l *lab) {
	const spare = "spare-0"
	r.drillsAndServes(t)

	began, before := time.Now(), l.containers(t, "master-0")["etcd"]
	inCopy := func(args ...string) string {
		return l.must(t, append([]string{"node", spare, "kubectl", "--kubeconfig", "/etc/kubernetes/admin.conf"}, args...)...)
	}
	r.types(t, 5, "Rehearse", `--as-copy`)
	if running := slices.Sorted(maps.Keys(l.containers(t, spare))); !slices.Equal(running, []string{"etcd", "kube-apiserver"}) {
		t.Errorf("the paused copy runs %v", running)
	}
	inCopy("get", "secret", r.data.kept)
	uid := []string{"get", "namespace", "kube-system", "-o=jsonpath={.metadata.uid}"}
	if inCopy(uid...) == l.kubectl(t, uid...) || inCopy("get", "cronjobs", "-A", "-o=jsonpath={.items[*].spec.suspend}") != "true" {
		t.Error("the copy has the original's identity, or a CronJob that would run")
	}
	if _, err := l.tryKubectl(server(spare), "--insecure-skip-tls-verify", "get", "nodes"); err == nil {
		t.Error("the original's administrator can log in to the copy")
	}
	if _, err := l.try("node", spare, "kubectl", "--kubeconfig", "/etc/kubernetes/admin.conf", server("master-0"), "--insecure-skip-tls-verify", "get", "nodes"); err == nil {
		t.Error("the copy's administrator can log in to the original")
	}
	r.types(t, 0, "Rehearse", ` resume `)
	if nodes := inCopy("get", "nodes", "-o=name"); nodes != "node/"+spare {
		t.Errorf("the copy has %q", nodes)
	}
	l.assertMembers(t)
	l.kubectl(t, "get", "configmap", r.data.lost)
	l.assertServedSince(t, began)
	if l.containers(t, "master-0")["etcd"] != before {
		t.Error("the original's etcd was restarted")
	}
	l.must(t, "renew", spare)
}

func (r *runbookReader) drillsAndServes(t *testing.T) {
	l := r.lab
	r.types(t, 0, "Rehearse", ` drill `)
	var record struct {
		Drill struct {
			Passed    bool
			Decrypted int
			Checks    []struct{ Name, Result string }
		}
	}
	check(t, json.Unmarshal([]byte(readFile(t, r.dir+"/drill.json")), &record))
	t.Log(readFile(t, r.dir+"/drill.json"))
	if d := record.Drill; !d.Passed || d.Decrypted == 0 || fmt.Sprint(d.Checks) != "[{backup passed} {etcd passed} {encryption-keys passed} {kubernetes-data passed} {api-server passed} {fresh-hosts passed}]" {
		t.Errorf("the drill's record is %+v", d)
	}

	kubectl, stop := r.serve(t, r.find(t, "Rehearse", ` serve `), "backup.kubeconfig")
	word, err := kubectl("get", "secret", r.data.kept, "-o=jsonpath={.data.word}")
	if err != nil || word != base64.StdEncoding.EncodeToString([]byte(r.data.kept)) {
		t.Errorf("the Secret reads %q: %v", word, err)
	}
	if _, err := kubectl("get", "configmap", r.data.lost); err == nil {
		t.Error("the scratch copy has what came after the backup")
	}
	// The real webhook forbids this name, and the real kubelet would answer.
	if _, err := kubectl("-n", "sample", "create", "configmap", "forbidden"); err != nil {
		t.Errorf("a webhook was asked: %v", err)
	}
	for _, reach := range [][]string{{"-n", "sample", "logs", "db-0"}, {"get", "--raw", "/api/v1/nodes/" + worker + "/proxy/healthz"}} {
		if _, err := kubectl(reach...); err == nil || !strings.Contains(err.Error(), "reaches-nothing") {
			t.Errorf("%v: got %v", reach, err)
		}
	}
	if listening := l.must(t, "run", "sh", "-c", `ss -Hltnp | grep -E '"(kube-apiserver|etcd-restore)"' | awk '{print $4}'`); !regexp.MustCompile(`^127.0.0.1:\d+\n127.0.0.1:\d+$`).MatchString(listening) {
		t.Errorf("the servers listen on %q", listening)
	}
	stop()
}

// serve returns once the kubeconfig is there. stop wants a clean exit that leaves nothing behind.
func (r *runbookReader) serve(t *testing.T, command, file string) (kubectl func(...string) (string, error), stop func()) {
	t.Helper()
	scratch, kubeconfig, began := t.TempDir(), filepath.Join(r.dir, file), time.Now()
	var said bytes.Buffer
	cmd := r.lab.command(t.Context(), r.shellArgs("env TMPDIR="+scratch+" "+command)...)
	cmd.Stdout, cmd.Stderr = &said, &said
	check(t, cmd.Start())
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	for _, err := os.Stat(kubeconfig); err != nil; _, err = os.Stat(kubeconfig) {
		select {
		case err := <-exited:
			t.Fatalf("serve has exited: %v\n%s", err, &said)
		case <-time.After(100 * time.Millisecond):
		}
	}
	t.Logf("serve was ready after %s", time.Since(began).Round(100*time.Millisecond))
	kubectl = func(args ...string) (string, error) {
		return r.lab.tryKubectl(append([]string{"--kubeconfig", kubeconfig}, args...)...)
	}
	return kubectl, func() {
		t.Helper()
		check(t, cmd.Process.Signal(os.Interrupt))
		err := <-exited
		t.Log(&said)
		left, _ := filepath.Glob(scratch + "/*")
		_, statErr := os.Stat(kubeconfig)
		if running := r.lab.must(t, "run", "ss", "-Hltnp"); err != nil || len(left) > 0 || statErr == nil || strings.Contains(running, "kube-apiserver") {
			t.Errorf("serve ended with %v, and left %v and these servers:\n%s", err, left, running)
		}
	}
}
