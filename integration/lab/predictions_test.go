//go:build lab

package lab

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
)

// TestPredictions has the situations in which a restore once passed its checks, and then failed or left the cluster broken.
func TestPredictions(t *testing.T) {
	if !*slowToo {
		t.Skip("make soak runs this")
	}
	startProduction(t, 1, "LAB_CONTAINERD=1.7").play(t, []scenario{
		{name: "a webhook is down", run: webhookDown},
		{name: "the shared address is down", run: sharedAddressDown},
		{name: "a kubelet cannot start again", run: kubeletCannotStart},
		{name: "the disk is nearly full", run: diskNearlyFull},
		{name: "NOSPACE", run: backupUnderNoSpace},
		{name: "etcd's authentication", run: etcdAuthentication},
		{name: "kubeadm upgrade", run: upgradeAfterwards},
		{name: "a node joins during an unfinished run", run: joinedDuringAnUnfinishedRun},
		{name: "machines come and go", run: machinesComeAndGo},
		{name: "encryption", run: encryptEverything},
	})
}

// restartAPI makes etcd and the API server read their manifests and files again. A kubelet starts them much sooner if
// the API refuses its connections than if it hangs.
func (l *lab) restartAPI(t testing.TB) {
	t.Helper()
	l.shell(t, "master-0", `systemctl stop kubelet; crictl stop -t 0 $(crictl ps -q --name '^(etcd|kube-apiserver)$'); systemctl start kubelet`)
	l.awaitAPI(t, "master-0")
}

func webhookDown(t *testing.T, l *lab) {
	d := l.seed(t)
	l.kubectl(t, "cordon", worker)
	l.apply(t, `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: everything},
  webhooks: [{name: down.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {url: "https://127.0.0.1:1"},
    rules: [{apiGroups: ["*"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: ["*"]}]}]}`)
	backup := l.backup(t)
	l.kubectl(t, "delete", "validatingwebhookconfiguration", "everything")
	l.insist(t, "uncordon", worker)
	l.diverge(t, d)

	out := l.exits(t, 5, "restore", backup, "--node", "master-0", "--yes", "--timeout", "25s", "--kubelet-timeout", "5s")
	assertContains(t, out, "warning webhooks", "down.example.com (leases, nodes)", "The webhook down.example.com is down")
	l.awaitContainers(t, "master-0", controlPlanePods...)
	l.must(t, "run", "sh", "-c", regexp.MustCompile(`kubectl patch .*`).FindString(out))
	resumed := l.etcdRestore(t, "resume", "--node", "master-0", "--yes")
	assertContains(t, resumed.stderr, "Uncordon "+worker)
	l.assertDataRestored(t, d)
	l.assertCordoned(t)
	l.assertClusterWorks(t)
	l.must(t, "run", "sh", "-c", regexp.MustCompile(`kubectl patch .*"Fail".*`).FindString(resumed.stdout))
	if policy := l.kubectl(t, "get", "validatingwebhookconfiguration", "everything", "-o=jsonpath={.webhooks[0].failurePolicy}"); policy != "Fail" {
		t.Errorf("the result's command has left the policy at %s", policy)
	}
	l.kubectl(t, "delete", "validatingwebhookconfiguration", "everything")
}

func sharedAddressDown(t *testing.T, l *lab) {
	d := l.seed(t)
	backup := l.backup(t)
	l.diverge(t, d)
	t.Run("frozen", func(t *testing.T) {
		l.freeze(t, "master-0", "haproxy")
		assertContains(t, l.exits(t, 5, "restore", backup, "--node", "master-0", "--yes", "--kubelet-timeout", "6s"), "warning shared-address", "--waive shared-address")
	})
	l.etcdRestore(t, "resume", "--node", "master-0", "--yes")
	l.assertDataRestored(t, d)
}

func kubeletCannotStart(t *testing.T, l *lab) {
	d := l.seed(t)
	backup := l.backup(t)
	l.diverge(t, d)
	t.Run("its configuration is broken", func(t *testing.T) {
		pid := l.shell(t, "master-0", "pidof kubelet")
		l.change(t, "master-0", "/var/lib/kubelet/config.yaml", "not: [yaml")
		assertContains(t, l.restore(t, backup, d).stderr, "Kubelet not restarted", "config.yaml has changed")
		if now := l.shell(t, "master-0", "pidof kubelet"); now != pid {
			t.Errorf("the kubelet was process %s, and is now %s", pid, now)
		}
	})
	l.shell(t, "master-0", "systemctl restart kubelet")
	t.Run("it breaks in mid-run", func(t *testing.T) {
		_, log := l.during(t, "swap", []string{"restore", backup, "--node", "master-0", "--yes"}, func(*os.Process, <-chan struct{}) {
			l.change(t, "master-0", "/var/lib/kubelet/config.yaml", "not: [yaml")
			l.shell(t, "master-0", "systemctl restart kubelet")
		})
		assertContains(t, log, "the kubelet is not running", "journalctl -u kubelet")
	})
	l.shell(t, "master-0", "systemctl restart kubelet")
	l.etcdRestore(t, "resume", "--node", "master-0", "--yes")
	l.assertDataRestored(t, d)
}

// diskNearlyFull leaves the pods parked until the kubelet has deleted an image that nothing pins.
func diskNearlyFull(t *testing.T, l *lab) {
	const ctr = "ctr -n k8s.io images"
	d := l.seed(t)
	backup := l.backup(t)
	l.diverge(t, d)
	fill := func(percentFree int) {
		l.shell(t, "master-0", `rm -f /var/ballast; set -- $(df -Pk /var | tail -n 1) "$1"; fallocate -l $(($4 - $2 * $7 / 100))KiB /var/ballast`, fmt.Sprint(percentFree))
	}
	fill(17)
	_, log := l.during(t, "swap", []string{"restore", backup, "--node", "master-0", "--yes"}, func(process *os.Process, _ <-chan struct{}) { check(t, process.Kill()) })
	assertContains(t, log, "warning disk-space", "pins")
	l.shell(t, "master-0", `cd "$(mktemp -d)"; tar -cf layer.tar -T /dev/null
		printf '{"architecture":"%s","os":"linux","rootfs":{"type":"layers","diff_ids":["sha256:%.64s"]}}' "$1" "$(sha256sum <layer.tar)" >config.json
		echo '[{"Config":"config.json","Layers":["layer.tar"],"RepoTags":["lab.invalid/unused:1"]}]' >manifest.json
		tar -c . | `+ctr+` import -; crictl ps -aq --state exited | xargs -r crictl rm`, runtime.GOARCH)
	fill(12)
	eventually(t, "the kubelet to delete an unused image", func() error {
		if strings.Contains(l.shell(t, "master-0", ctr+" ls -q"), "unused") {
			return errors.New("it is still there")
		}
		return nil
	})
	assertContains(t, l.shell(t, "master-0", ctr+" ls -q"), "/etcd:", "/kube-apiserver:", "/kube-controller-manager:", "/kube-scheduler:")
	l.etcdRestore(t, "resume", "--node", "master-0", "--yes")
	l.assertDataRestored(t, d)
	if pinned := l.shell(t, "master-0", ctr+` ls -q 'labels."io.cri-containerd.pinned"==pinned'`); strings.Contains(pinned, "kube-") {
		t.Errorf("these images are still pinned: %s", pinned)
	}
	l.shell(t, "master-0", "rm /var/ballast")
	l.shell(t, "master-0", "systemctl restart kubelet") // It would keep the disk pressure for five minutes.
}

func backupUnderNoSpace(t *testing.T, l *lab) {
	d := l.seed(t)
	l.edit(t, "master-0", manifestDir+"/etcd.yaml", "    - etcd\n", "    - etcd\n    - --quota-backend-bytes=16777216\n")
	l.restartAPI(t)
	churn := `head -c 700000 /dev/urandom | base64 >"$0"; for i in $(seq 40); do etcdctl "$@" put /churn <"$0" || exit 0; sleep 0.2; done; exit 1`
	l.must(t, append([]string{"run", "sh", "-c", churn, t.TempDir() + "/value"}, l.etcdFlags("master-0")...)...)
	l.assertEtcdRefusesWrites(t, "master-0")
	backup := l.backup(t)
	l.etcdRestore(t, "restore", backup, "--node", "master-0", "--yes")
	l.kubectl(t, "get", "secret", d.kept)
	l.etcdctl(t, "master-0", "del", "/churn")
	l.assertClusterWorks(t)
	if alarms, err := l.tryEtcdctl("master-0", "alarm", "list"); err != nil || alarms.stdout != "" {
		t.Errorf("the alarms are %q: %v", alarms.stdout, err)
	}
}

// etcdAuthentication gives the API server's user the keys and nothing else. The tests' own certificate is root.
func etcdAuthentication(t *testing.T, l *lab) {
	const tests, apiServer = "kube-etcd-healthcheck-client", "kube-apiserver-etcd-client"
	etcdctl := func(lines ...string) {
		for _, line := range lines {
			_, err := l.tryEtcdctl("master-0", strings.Fields(line)...)
			check(t, err)
		}
	}
	etcdctl("role add root", "user add root --no-password", "user grant-role root root", "user add --no-password "+tests, "user grant-role "+tests+" root",
		"role add api", "role grant-permission api readwrite --prefix /registry/", "user add --no-password "+apiServer, "auth enable")
	lockedOut := l.plainSnapshot(t)
	etcdctl("user grant-role " + apiServer + " api")
	l.restartAPI(t)
	d := l.seed(t)
	backup := l.plainSnapshot(t)
	l.diverge(t, d)

	l.refused(t, []string{"restore", lockedOut, "--node", "master-0", "--yes"}, "fault settings master-0: "+apiServer)
	l.restore(t, backup, d)
	d.revision = l.etcdctl(t, "master-0", "get", "any").Header.Revision
	l.etcdRestore(t, "rollback", "--node", "master-0", "--yes")
	l.assertDataAsBefore(t, d, nil)
	etcdctl("auth disable")
}

func upgradeAfterwards(t *testing.T, l *lab) {
	l.etcdRestore(t, "restore", l.backup(t), "--node", "master-0", "--yes")
	d := l.seed(t)
	// A difference in the manifest makes kubeadm upgrade etcd, although the version stays.
	l.shell(t, "master-0", `sed 's/snapshot-count=10000/snapshot-count=10001/' "$1" >/etc/.draft; mv /etc/.draft "$1"`, manifestDir+"/etcd.yaml")
	l.restartAPI(t)
	l.shell(t, "master-0", `kubeadm upgrade apply "$(kubeadm version -o short)" --force --yes --ignore-preflight-errors=all --skip-phases=addon; systemctl restart kubelet`)
	copies, _ := filepath.Glob(l.path("master-0", "/etc/kubernetes/tmp/kubeadm-backup-etcd-*"))
	if len(copies) != 1 {
		t.Fatalf("kubeadm made the copies %v", copies)
	}
	if parts, _ := filepath.Glob(copies[0] + "/etcd/*"); len(parts) != 1 {
		t.Errorf("kubeadm copied %v", parts)
	}
	l.awaitAPI(t, "master-0")
	l.diverge(t, d)
	l.restore(t, copies[0], d)
}

func encryptEverything(t *testing.T, l *lab) {
	const file = "/etc/kubernetes/enc/encryption.yaml"
	plain := l.backup(t)
	key := base64.StdEncoding.EncodeToString([]byte(rand.Text() + "......"))
	text := strings.NewReplacer("[secrets]", "['*.*']", "  providers:\n", "  providers:\n  - aesgcm: {keys: [{name: all, secret: "+key+"}]}\n").Replace(readFile(t, l.path("master-0", file)))
	check(t, os.WriteFile(l.path("master-0", file), []byte(text), 0o600))
	l.restartAPI(t)
	d := l.seed(t)
	l.kubectl(t, "cordon", worker)
	l.must(t, "run", "sh", "-c", "kubectl get namespaces,configmaps -A -o json | kubectl replace -f - || :") // A busy object may conflict.
	for _, key := range []string{"/registry/namespaces/kube-system", "/registry/minions/" + worker} {
		if value := l.etcdctl(t, "master-0", "get", key).Kvs[0].Value; !strings.HasPrefix(string(value), "k8s:enc:aesgcm") {
			t.Fatalf("%s is not encrypted", key)
		}
	}
	backup := l.plainSnapshot(t)
	l.diverge(t, d)
	if out := l.restore(t, backup, d); strings.Contains(out.stderr, "cannot be") {
		t.Error("a check was skipped")
	}
	l.assertCordoned(t)

	l.edit(t, "master-0", file, "  - identity: {}\n", "")
	l.refused(t, []string{"restore", plain, "--node", "master-0", "--yes"}, "fault encryption-keys master-0: no identity provider")
}
