//go:build lab

package lab

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
)

func TestSystemdKubespray(t *testing.T) {
	start(t, kubespray, 3, "LAB_SHAPE=light", "LAB_EVENTS_ETCD=1").play(t, []scenario{
		{name: "a restore that a power cut interrupts", run: kubesprayRestore},
		{name: "replace a member", run: kubesprayReplace},
		{name: "recover the quorum", run: kubesprayRecover, slow: true},
		{name: "restore and roll back", run: kubesprayRollBack, slow: true},
		{name: "CronJob", run: kubesprayCronJob, slow: true},
		{name: "to the revision before a mistake", run: restoreToBeforeAMistake, slow: true},
		{name: "a master without etcd and a member without an API server", run: kubesprayMixed, slow: true},
	})
}

// unitProcesses returns each host's process of a unit, which is "0" if there is none.
func (l *lab) unitProcesses(t testing.TB, unit string, hosts ...string) (pids []string) {
	t.Helper()
	for _, host := range hosts {
		pids = append(pids, l.shell(t, host, `systemctl show -P MainPID "$1"`, unit))
	}
	return pids
}

// watchUntouched returns a check that the other etcd and the load balancers still run, and that every host's settings are as they were.
func (l *lab) watchUntouched(t *testing.T) func() {
	state := func() (all []string) {
		for _, master := range l.masters {
			running := l.containers(t, master)
			all = append(all, running["haproxy"].id, running["keepalived"].id, l.shell(t, master, `cat /etc/etcd.env; ls -R /etc/systemd/system`))
		}
		return append(all, l.unitProcesses(t, "etcd-events", l.masters...)...)
	}
	before := state()
	if slices.Contains(before, "") || slices.Contains(before, "0") {
		t.Fatalf("something is not running to begin with: %q", before)
	}
	return func() {
		t.Helper()
		if after := state(); !slices.Equal(before, after) {
			t.Errorf("what the run must leave alone was\n%q\nand is now\n%q", before, after)
		}
	}
}

// assertStaysStopped cuts a host's power while its unit is parked.
func (l *lab) assertStaysStopped(t *testing.T, host string) {
	t.Helper()
	l.must(t, "halt", host)
	l.must(t, "boot", host)
	l.shell(t, host, `systemctl start etcd; systemctl restart etcd`)
	if state := l.shell(t, host, `systemctl show -P ActiveState etcd`); state != "inactive" {
		t.Fatalf("after a reboot and a start by hand, the parked unit is %s", state)
	}
}

func (l *lab) killDuring(t *testing.T, step string, args ...string) {
	t.Helper()
	l.during(t, step, args, func(process *os.Process, _ <-chan struct{}) { _ = process.Kill() })
}

// resume waits for the killed command's lock to expire.
func (l *lab) resume(t *testing.T, args ...string) {
	t.Helper()
	eventually(t, "the lock to expire", func() error {
		out, err := l.try(slices.Concat([]string{"run", l.product}, args, []string{"--yes"})...)
		if err == nil || !strings.Contains(out.stderr, "holds the lock") {
			t.Logf("%s\n%s%s", args, out.stderr, out.stdout)
			check(t, err)
		}
		return err
	})
}

func kubesprayRestore(t *testing.T, l *lab) {
	l.awaitHealthy(t)
	d := l.seed(t)
	l.kubectl(t, "cordon", "master-1")
	backup := l.backup(t)
	assertCovers(t, backup, "etcd1", "etcd2", "etcd3")
	assertContains(t, l.must(t, "run", "tar", "--zstd", "-tf", backup+"/files.tar.zst"),
		"etcd1/etc/etcd.env", "etcd2/etc/systemd/system/etcd.service", "etcd1/etc/ssl/etcd/ssl/ca-key.pem", "etcd3/etc/kubernetes/kubelet-config.yaml")
	l.diverge(t, d)
	events := l.unitProcesses(t, "etcd-events", "master-0", "master-1")

	l.killDuring(t, "swap", "restore", backup, "--node", "master-0", "--yes")
	l.assertStaysStopped(t, "master-2")
	l.resume(t, "resume", "--node", "master-1")
	l.assertDataRestored(t, d)
	l.assertCordoned(t)
	if now := l.unitProcesses(t, "etcd-events", "master-0", "master-1"); !slices.Equal(now, events) {
		t.Errorf("the etcd for Events had the processes %v, and now has %v", events, now)
	}
}

func kubesprayRollBack(t *testing.T, l *lab) {
	d := l.seed(t)
	backup := l.backup(t)
	l.diverge(t, d)
	defer l.watchUntouched(t)()
	acknowledged := l.startWriter(t, d)
	l.etcdRestore(t, "restore", backup, "--node", "master-2", "--yes")
	written := acknowledged()
	l.assertDataRestored(t, d)
	l.assertDeploys(t)
	l.etcdRestore(t, "rollback", "--node", "master-0", "--yes")
	l.assertDataAsBefore(t, d, written)
}

// The member's variables say "new", so it could not join by itself. It is the leader, so doctor begins during an election.
func kubesprayReplace(t *testing.T, l *lab) {
	d := l.seed(t)
	defer l.watchUntouched(t)()
	api := l.containers(t, "master-1")["kube-apiserver"]
	l.makeLeader(t, "master-1")
	l.shell(t, "master-1", `systemctl kill -s STOP etcd; rm -r /var/lib/etcd/member; systemctl kill -s KILL etcd`)
	l.follow(t, l.diagnosed(t, nil, "fault endpoint etcd2"))
	if len(l.etcdctl(t, "master-1", "get", d.keptKey()).Kvs) != 1 {
		t.Error("the new member lacks the cluster's data")
	}
	l.assertMembers(t)
	if now := l.containers(t, "master-1")["kube-apiserver"]; now != api {
		t.Errorf("the API server, which has two other members, ran as %v and now runs as %v", api, now)
	}
}

func (l *lab) ruinUnits(t *testing.T, dataDir string, hosts ...string) {
	l.onEach(t, hosts, `systemctl kill -s STOP etcd; for file in "$1"/member/*/*; do head -c 65536 /dev/urandom >"$file"; done; systemctl kill -s KILL etcd`, dataDir)
}

func kubesprayRecover(t *testing.T, l *lab) {
	d := l.seed(t)
	defer l.watchUntouched(t)()
	l.ruinUnits(t, dataDir, "master-0", "master-2")
	l.follow(t, l.diagnosed(t, nil, "fault quorum"))
	for _, master := range l.masters {
		if len(l.etcdctl(t, master, "get", d.keptKey()).Kvs) != 1 {
			t.Errorf("%s lacks the last write", master)
		}
	}
	l.assertDeploys(t)
}

func kubesprayCronJob(t *testing.T, l *lab) {
	d := l.seed(t)
	store, flags := l.backupByCronJob(t)
	l.diverge(t, d)
	assertContains(t, l.etcdRestore(t, append([]string{"inspect", store}, flags...)...).stdout, "Files of etcd")
	l.etcdRestore(t, append([]string{"restore", store, "--node", "master-0", "--yes"}, flags...)...)
	l.assertDataRestored(t, d)
	l.kubectl(t, "-n", "etcd-restore", "delete", "cronjob", "etcd-backup") // It came back with the backup.
}

// kubespray's groups of etcd hosts and of masters may overlap in any way. This changes the lab for good, so it comes last.
func kubesprayMixed(t *testing.T, l *lab) {
	l.etcdctl(t, "master-0", "member", "remove", l.memberID(t, "master-1"))
	l.shell(t, "master-1", `systemctl disable --now etcd; rm /etc/systemd/system/etcd.service; systemctl daemon-reload`)
	l.shell(t, "master-2", `rm /etc/kubernetes/manifests/kube-* /etc/kubernetes/admin.conf`)
	before := l.containers(t, "master-1")["kube-apiserver"]
	l.onEach(t, l.masters[:2], `sed -i 's#https://10.1.10.3:2379,##' /etc/kubernetes/manifests/kube-apiserver.yaml`)
	eventually(t, "the API server to be replaced", func() error {
		if now := l.containers(t, "master-1")["kube-apiserver"]; now == before || now.id == "" {
			return errors.New("the old one is there")
		}
		return nil
	})
	l.awaitAPI(t, l.masters[:2]...)
	d := l.seed(t)
	backup := l.backup(t)
	l.diverge(t, d)
	before = l.containers(t, "master-1")["kube-apiserver"]
	l.etcdRestore(t, "restore", backup, "--node", "master-0", "--yes")
	if now := l.containers(t, "master-1")["kube-apiserver"]; now == before {
		t.Error("the API server of the master without etcd was left running")
	}
	if len(l.etcdctl(t, "master-2", "get", d.keptKey()).Kvs) != 1 {
		t.Error("the member without an API server does not have the backup's data")
	}
	l.kubectl(t, server("master-1"), "get", "secret", d.kept)
}

// This has kubeadm's init and join, a worker and the sample application.
func TestSystemdKubesprayWithEtcdHosts(t *testing.T) {
	if !*slowToo {
		t.Skip("make soak runs this")
	}
	l := start(t, kubespray, 1, "LAB_SHAPE=production", "LAB_ETCD_HOSTS=3")
	members := []string{"etcd-0", "etcd-1", "etcd-2"}
	wantKeys := func(key string, want int) {
		t.Helper()
		for _, host := range members {
			if got := len(l.etcdctl(t, host, "get", key).Kvs); got != want {
				t.Errorf("%s has %d of %s, want %d", host, got, key, want)
			}
		}
	}
	l.awaitHealthy(t, "--node", "etcd-1")
	d := l.seed(t)
	store, flags := l.backupByCronJob(t)
	l.kubectl(t, "delete", "secret", d.kept)

	l.killDuring(t, "swap", append([]string{"restore", store, "--node", "etcd-2", "--yes"}, flags...)...)
	l.assertStaysStopped(t, "etcd-1")
	l.resume(t, "resume", "--node", "master-0")
	wantKeys(d.keptKey(), 1)
	l.etcdRestore(t, "rollback", "--node", "master-0", "--yes")
	wantKeys(d.keptKey(), 0)

	d = l.seed(t)
	l.ruinUnits(t, dataDir, "etcd-0")
	l.etcdRestore(t, "replace-member", "etcd1", "--node", "master-0", "--yes")
	l.ruinUnits(t, dataDir, "etcd-1", "etcd-2")
	l.etcdRestore(t, "recover-quorum", "--node", "etcd-0", "--yes")
	wantKeys(d.keptKey(), 1)
	l.kubectl(t, "-n", "sample", "rollout", "restart", "deployment/client")
	l.kubectl(t, "-n", "sample", "rollout", "status", "deployment/client", "--request-timeout=0", "--timeout="+waitTimeout.String())
}
