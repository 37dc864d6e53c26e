//go:build lab

package lab

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// backup takes one over SSH and returns its folder.
func (l *lab) backup(t testing.TB) string {
	t.Helper()
	return l.etcdRestore(t, "backup", "--node", "master-0", "--to", t.TempDir()).stdout
}

func backupOverSSH(t *testing.T, l *lab) {
	d := l.seed(t)
	backup := l.backup(t)
	l.assertBackupHolds(t, backup, d.keptKey())
	assertCovers(t, backup, l.masters...)
	l.must(t, "run", "tar", "--zstd", "-tf", filepath.Join(backup, "files.tar.zst"))

	extracted := filepath.Join(t.TempDir(), "extracted")
	l.etcdRestore(t, "extract", backup, "--to", extracted)
	l.assertSnapshotHolds(t, filepath.Join(extracted, "snapshot.db"), d.keptKey())
	for _, master := range l.masters {
		l.assertFilesExtracted(t, extracted, master)
	}
}

func backupWithEndpoints(t *testing.T, l *lab) {
	d := l.seed(t)
	backup := l.etcdRestore(t, append([]string{"backup", "--to", t.TempDir()}, l.etcdFlags("master-2")...)...).stdout
	l.assertBackupHolds(t, backup, d.keptKey())
	assertCovers(t, backup)
}

func backupOnAMaster(t *testing.T, l *lab) {
	const master, program = "master-1", "/var/tmp/etcd-restore"
	d := l.seed(t)
	check(t, os.WriteFile(l.path(master, program), []byte(readFile(t, l.product)), 0o700))
	backup := l.path(master, l.must(t, "node", master, program, "backup", "--local", "--to", "/var/tmp/backups"))
	l.assertBackupHolds(t, backup, d.keptKey())
	assertCovers(t, backup, master)

	extracted := filepath.Join(t.TempDir(), "extracted")
	l.etcdRestore(t, "extract", backup, "--to", extracted)
	l.assertFilesExtracted(t, extracted, master)
}

// assertBackupHolds opens the backup with stock tools only.
func (l *lab) assertBackupHolds(t testing.TB, backup, key string) {
	t.Helper()
	snapshot := filepath.Join(t.TempDir(), "snapshot.db")
	l.must(t, "run", "zstd", "-d", filepath.Join(backup, "snapshot.db.zst"), "-o", snapshot)
	l.assertSnapshotHolds(t, snapshot, key)
}

func (l *lab) assertSnapshotHolds(t testing.TB, snapshot, key string) {
	t.Helper()
	// Unlike `snapshot status`, a restore checks the SHA-256.
	l.must(t, "run", "etcdutl", "snapshot", "restore", snapshot, "--data-dir", filepath.Join(t.TempDir(), "data"))
	if !strings.Contains(readFile(t, snapshot), key) {
		t.Errorf("the snapshot lacks %s", key)
	}
}

func assertCovers(t testing.TB, backup string, want ...string) {
	t.Helper()
	var manifest struct{ Masters []struct{ Name string } }
	check(t, json.Unmarshal([]byte(readFile(t, filepath.Join(backup, "manifest.json"))), &manifest))
	var got []string
	for _, master := range manifest.Masters {
		got = append(got, master.Name)
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		t.Errorf("the backup covers %v, want %v", got, want)
	}
}

func (l *lab) assertFilesExtracted(t testing.TB, extracted, master string) {
	t.Helper()
	for _, pattern := range []string{
		"/etc/kubernetes/enc/encryption.yaml",
		"/etc/kubernetes/pki/*.*",
		"/etc/kubernetes/pki/etcd/*",
		"/etc/kubernetes/*.conf",
		"/etc/kubernetes/manifests/*",
		"/var/lib/kubelet/config.yaml",
	} {
		originals, err := filepath.Glob(l.path(master, pattern))
		if err != nil || len(originals) == 0 {
			t.Fatalf("%s has no %s: %v", master, pattern, err)
		}
		for _, original := range originals {
			path := strings.TrimPrefix(original, l.path(master))
			got, err := os.ReadFile(filepath.Join(extracted, "files", master, path))
			if err != nil {
				t.Error(err)
			} else if string(got) != readFile(t, original) {
				t.Errorf("%s: the backup's %s differs from the node's", master, path)
			}
		}
	}
}
