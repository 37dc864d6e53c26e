//go:build lab

package lab

import (
	"os"
	"testing"
)

// TestExternalEtcd has three etcd hosts, and a master that runs only the API server and its controllers.
func TestExternalEtcd(t *testing.T) {
	if !*slowToo {
		t.Skip("make soak runs this")
	}
	t.Setenv("LAB_ETCD_HOSTS", "3")
	l := startLab(t, kubeadm, 3, "3.6")
	hosts := []string{"etcd-0", "etcd-1", "etcd-2"}
	d := l.seed(t)
	l.settle(t)
	l.awaitHealthy(t)
	backup := l.backup(t)
	assertCovers(t, backup, "infra0", "infra1", "infra2", "master-0", "master-1", "master-2")
	l.kubectl(t, "delete", "secret", d.kept)
	l.kubectl(t, "create", "configmap", d.lost)
	holds := func(key, lacks string) {
		t.Helper()
		for _, host := range hosts {
			if has := l.etcdctl(t, host, "get", key); len(has.Kvs) != 1 || len(l.etcdctl(t, host, "get", lacks).Kvs) != 0 || has.Header.Revision <= d.revision {
				t.Errorf("%s does not hold %s alone, above revision %d", host, key, d.revision)
			}
		}
		l.awaitAPI(t, l.masters...)
		if d.revision > 0 {
			l.assertToldToList(t, d.revision)
		}
		d.revision = l.etcdctl(t, hosts[0], "get", key).Header.Revision
	}
	holds(d.lostKey(), d.keptKey())

	l.play(t, []scenario{
		{name: "restore", run: func(t *testing.T, l *lab) {
			before := l.staticPods(t, "master-2").running
			l.etcdRestore(t, "restore", backup, "--node", "etcd-1", "--yes")
			holds(d.keptKey(), d.lostKey())
			if now := l.staticPods(t, "master-2").running; now["kube-apiserver"] == before["kube-apiserver"] || now["haproxy"] != before["haproxy"] {
				t.Errorf("master-2 ran %v, and now %v", before, now)
			}
			l.assertDeploys(t)
		}},
		{name: "rollback", run: func(t *testing.T, l *lab) {
			l.etcdRestore(t, "rollback", "--node", "master-1", "--yes")
			holds(d.lostKey(), d.keptKey())
		}},
		{name: "killed and resumed", run: func(t *testing.T, l *lab) {
			l.during(t, "swap", []string{"restore", backup, "--node", "master-0", "--yes"}, func(process *os.Process, _ <-chan struct{}) { check(t, process.Kill()) })
			l.etcdRestore(t, "resume", "--node", "master-2", "--yes")
			holds(d.keptKey(), d.lostKey())
		}},
		{name: "replace a member", run: func(t *testing.T, l *lab) {
			l.destroy(t, "etcd-2")
			l.follow(t, l.diagnosed(t, nil, "fault endpoint infra2"))
			l.etcdctl(t, "etcd-2", "get", d.keptKey())
			l.awaitHealthy(t)
		}},
		{name: "recover the quorum", run: func(t *testing.T, l *lab) {
			l.ruinData(t, "etcd-0")
			l.ruinData(t, "etcd-2")
			l.onEach(t, hosts, `kill -KILL $(pidof etcd) || :`)
			l.etcdRestore(t, "recover-quorum", "--node", "etcd-1", "--yes")
			holds(d.keptKey(), d.lostKey())
			l.etcdRestore(t, "cleanup", "--node", "master-0", "--yes")
		}},
		{name: "etcd that is no static pod", run: func(t *testing.T, l *lab) {
			l.onEach(t, hosts, `cp /proc/$(pidof etcd)/exe /var/tmp/etcd; mv "$1/etcd.yaml" /var/tmp; while pid=$(pidof etcd); do kill -KILL $pid; sleep 2; done
				setsid -f /var/tmp/etcd $(sed -n 's/^ *- --/--/p' /var/tmp/etcd.yaml) >/var/log/etcd.log 2>&1 </dev/null`, manifestDir)
			l.awaitAPI(t, l.masters...)
			eventually(t, "a diagnosis with no fault", func() error {
				_, err := l.try("run", l.product, "doctor", "--node", "master-0")
				return err
			})
			plain := l.backup(t)
			l.assertBackupHolds(t, plain, d.keptKey())
			assertContains(t, l.exits(t, 3, "restore", plain, "--node", "master-0", "--yes"), "etcd is not a static pod", "etcd-restore extract")
		}},
	})
}
