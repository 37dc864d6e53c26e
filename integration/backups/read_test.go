package backups

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func digest(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }

func TestReadingABackup(t *testing.T) {
	store, folder := copyOfBackup(t)
	run(t, healthy, 0, "list", store).prints("BACKUP", folder, "3 masters")
	wantValid(t, healthy, folder, store).logs(filepath.Base(folder))
	run(t, healthy, 0, "inspect", folder+"/manifest.json").prints("Member        master-2", "Encrypted by", "secrets")
	d := decode[document](run(t, healthy, 0, "inspect", folder, "-o", "json"))
	if d.TimeFrom != "manifest" || names(d.Members) != "[master-0 master-1 master-2]" || d.Objects["nodes"] != 3 {
		t.Errorf("got %+v", d)
	}

	dir := filepath.Join(t.TempDir(), "plain")
	if plan := decode[document](run(t, healthy, 0, "extract", store, "--to", dir, "--dry-run", "-o", "json")); !plan.DryRun {
		t.Errorf("got %+v", plan)
	}
	checkEmpty(t, filepath.Dir(dir))
	e := decode[document](run(t, healthy, 0, "extract", store, "--to", dir, "-o", "json"))
	if digest(must(os.ReadFile(e.Snapshot))) != d.SHA256 || e.Files == 0 {
		t.Errorf("got %+v, which is not the snapshot that inspect showed", e)
	}
	for _, node := range healthy.Nodes {
		for _, path := range []string{"manifests/etcd.yaml", "manifests/keepalived.yaml", "enc/encryption.yaml", "pki/etcd/peer.key", "admin.conf"} {
			path = "/etc/kubernetes/" + path
			if got, err := os.ReadFile(filepath.Join(dir, "files", node.Name, path)); err != nil || !bytes.Equal(got, must(os.ReadFile(node.Path(path)))) {
				t.Errorf("%s of %s did not come back: %v", path, node.Name, err)
			}
		}
	}
	checkPrivate(t, dir)
	run(t, healthy, 3, "extract", store, "--to", dir).logs("already exists")
}

func TestReadingAPlainSnapshot(t *testing.T) {
	path, dir := writeFile(t, "snapshot.db", plainSnapshot()), t.TempDir()
	if d := decode[document](run(t, healthy, 0, "inspect", path, "-o", "json")); d.TimeFrom != "leases" || len(d.Masters) > 0 || d.Objects["nodes"] != 3 {
		t.Errorf("got %+v", d)
	}
	if d := decode[document](run(t, healthy, 0, "verify", path, "-o", "json")); d.SHA256 != digest(plainSnapshot()) || !d.HasChecksum || d.Revision < 2 {
		t.Errorf("got %+v", d)
	}
	if e := decode[document](run(t, healthy, 0, "extract", path, "--to", dir, "-o", "json")); e.DryRun || e.Backup != path {
		t.Errorf("got %+v", e)
	}
	for _, path := range []string{path, dir + "/snapshot.db"} {
		if !bytes.Equal(must(os.ReadFile(path)), plainSnapshot()) {
			t.Errorf("%s is not the snapshot", path)
		}
	}
	run(t, healthy, 3, "verify", filepath.Dir(path)).logs("holds no backup", "name the file itself")
}
