package backups

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func flipped(content []byte) []byte {
	content = bytes.Clone(content)
	content[len(content)/2] ^= 1
	return content
}

func firstHalf(content []byte) []byte { return content[:len(content)/2] }

func TestEachFaultInASnapshotHasItsOwnMessage(t *testing.T) {
	db := plainSnapshot()
	raw, headers := db[:len(db)-sha256.Size], 2*os.Getpagesize()
	// A member whose disk has failed sends such pages under a right checksum.
	damaged := slices.Concat(raw[:headers], bytes.Repeat([]byte{0xa5}, len(raw)-headers))
	sum := sha256.Sum256(damaged)
	for _, c := range []struct {
		file    string
		content []byte
		want    string
	}{
		{"a.db", nil, "a.db: empty"},
		{"b.db", db[:headers+sha256.Size], "b.db: cut short"},
		{"c.gz", firstHalf(compressed(t, db, gzip.NewWriter)), "c.gz: cut short"},
		{"d.db", flipped(db), "d.db: wrong checksum"},
		{"e.db", []byte("<html>403 Forbidden</html>\n"), "e.db: not an etcd snapshot"},
		{"f.age", []byte("age-encryption.org/v1\n"), "decrypt the file first"},
		{"g.db.part", raw, "this is a .part file"},
		{"h.db", slices.Concat(damaged, sum[:]), "h.db: damaged database"},
		{"i.db", damaged, "i.db: damaged database"},
	} {
		// The waiver must let none of these through.
		dir := t.TempDir()
		run(t, healthy, 3, "extract", writeFile(t, c.file, c.content), "--to", dir, "--waive", "no-checksum").logs(c.want, "hint:")
		checkEmpty(t, dir)
	}
}

func TestAMembersOwnDatabaseNeedsAWaiver(t *testing.T) {
	path := writeFile(t, "db", plainSnapshot()[:len(plainSnapshot())-sha256.Size])
	run(t, healthy, 3, "verify", path).logs("db: no checksum", "--waive no-checksum")
	if d := decode[document](run(t, healthy, 0, "verify", path, "--waive", "no-checksum", "-o", "json")); d.Location != path || d.HasChecksum {
		t.Errorf("got %+v", d)
	}
}

// change edits a file, or removes it if there is no edit.
func change(t *testing.T, path string, edit func([]byte) []byte) {
	if edit == nil {
		check(t, os.Remove(path))
	} else {
		check(t, os.WriteFile(path, edit(must(os.ReadFile(path))), 0o600))
	}
}

func TestEachFaultInABackupHasItsOwnMessage(t *testing.T) {
	newer := func(text []byte) []byte { return bytes.Replace(text, []byte(`"format": 1`), []byte(`"format": 99`), 1) }
	for _, c := range []struct {
		file string
		edit func([]byte) []byte
		want string
	}{
		{"manifest.json", firstHalf, "manifest.json: the manifest is damaged"},
		{"manifest.json", newer, "format 99, from a newer"},
		{"manifest.json", nil, "no manifest"},
		{"snapshot.db.zst", firstHalf, "snapshot.db.zst: cut short"},
		{"snapshot.db.zst", flipped, "snapshot.db.zst: wrong checksum"},
		{"files.tar.zst", flipped, "files.tar.zst: wrong checksum"},
		{"files.tar.zst", nil, "the snapshot is valid; to use it without"},
	} {
		_, folder := copyOfBackup(t)
		change(t, filepath.Join(folder, c.file), c.edit)
		run(t, healthy, 3, "verify", folder).logs(c.want)
	}
}

func TestAStorePassesOverFoldersThatAreNoBackups(t *testing.T) {
	store, folder := copyOfBackup(t)
	for name, edit := range map[string]func([]byte) []byte{"unfinished": nil, "broken": firstHalf} {
		check(t, os.CopyFS(filepath.Join(store, name), os.DirFS(folder)))
		change(t, filepath.Join(store, name, "manifest.json"), edit)
	}
	if got := decode[listed](run(t, healthy, 0, "list", store, "-o", "json").logs("warning:", "broken")).Backups; len(got) != 1 || got[0].Location != folder {
		t.Errorf("got %+v", got)
	}
	wantValid(t, healthy, folder, store).logs("warning:", "broken")
	file := filepath.Join(store, "unfinished", "snapshot.db.zst")
	wantValid(t, healthy, file, file)
}
