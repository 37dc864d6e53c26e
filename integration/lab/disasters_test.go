//go:build lab

package lab

import (
	"os"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

const dataDir = "/var/lib/etcd"

func quorumLost(t *testing.T, l *lab) {
	d := l.seed(t)
	backup := l.backup(t)
	l.diverge(t, d)
	for _, master := range l.masters[1:] {
		l.ruinData(t, master)
		_, _ = l.try("node", master, "sh", "-c", "kill -9 $(pidof etcd)") // It may have died of the loss already.
	}
	l.assertEtcdRefusesWrites(t, "master-0")

	out := l.etcdRestore(t, "backup", "--node", "master-0", "--to", t.TempDir())
	if !strings.Contains(out.stderr, "quorum") {
		t.Error("a backup without quorum gave no warning")
	}
	l.assertBackupHolds(t, out.stdout, d.lostKey())

	l.restore(t, backup, d)
}

// With no data and no journal, nothing is left to say how high the revision was.
func allDown(t *testing.T, l *lab) {
	d := l.seed(t)
	backup := l.backup(t)
	l.diverge(t, d)
	l.powerCycle(t, func(master string) {
		l.wipeTraces(t, master)
		l.ruinData(t, master)
	}, l.masters...)
	l.assertEtcdRefusesWrites(t, "master-0")

	l.restore(t, backup, d)
	l.assertDeploys(t)
}

// The first master's manifest lists only itself. Given an empty data directory it starts a
// healthy cluster of one, which the others cannot join and which must not pass for the whole.
func firstMasterCameBackEmpty(t *testing.T, l *lab) {
	d := l.seed(t)
	backup := l.backup(t)
	l.diverge(t, d)
	l.powerCycle(t, func(master string) { check(t, os.RemoveAll(l.path(master, dataDir))) }, l.masters...)
	l.awaitAPI(t, "master-0")
	if members := l.etcdctl(t, "master-0", "member", "list").Members; len(members) != 1 {
		t.Fatalf("master-0 should have started alone, but its members are %v", members)
	}

	l.restore(t, backup, d)
}

// powerCycle calls whileOff for each of the masters, when all of them are off.
func (l *lab) powerCycle(t testing.TB, whileOff func(master string), masters ...string) {
	t.Helper()
	for _, master := range masters {
		l.must(t, "halt", master)
	}
	for _, master := range masters {
		whileOff(master)
	}
	for _, master := range masters {
		l.must(t, "boot", master)
	}
	for _, master := range masters {
		l.awaitContainers(t, master, l.networkPods...)
	}
}

// ruinData leaves nothing but a log that etcd cannot read, so that it stays down.
func (l *lab) ruinData(t testing.TB, master string) {
	t.Helper()
	wal := l.path(master, dataDir, "member/wal")
	check(t, os.RemoveAll(l.path(master, dataDir, "member")))
	check(t, os.MkdirAll(wal, 0o700))
	check(t, os.WriteFile(wal+"/0000000000000000-0000000000000000.wal", []byte(strings.Repeat("ruined", 1000)), 0o600))
}

// wipeTraces removes all that earlier restores left on a node.
func (l *lab) wipeTraces(t testing.TB, master string) {
	t.Helper()
	check(t, os.RemoveAll(l.path(master, "/var/lib/etcd-restore")))
	for _, name := range controlPlanePods {
		path := l.path(master, manifestDir, name+".yaml")
		pod, _ := splitRevision(t, readFile(t, path))
		text, err := yaml.Marshal(pod)
		check(t, err)
		check(t, os.WriteFile(path, text, 0o600))
	}
}

func (l *lab) assertEtcdRefusesWrites(t testing.TB, master string) {
	t.Helper()
	if _, err := l.tryEtcdctl(master, "--dial-timeout=3s", "--command-timeout=3s", "put", "/lab/probe", "1"); err == nil {
		t.Fatalf("etcd on %s still takes writes, so the disaster did not happen", master)
	}
}
