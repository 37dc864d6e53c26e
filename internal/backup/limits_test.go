package backup

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

func copyOfFormatOne(t *testing.T) (backup string) {
	dir := t.TempDir()
	must(0, os.CopyFS(dir, os.DirFS(formatOne)))
	return dir
}

// A reader that went on to the end of this file would not finish.
func TestAStoredSnapshotIsReadNoFurtherThanItsManifestSays(t *testing.T) {
	dir := copyOfFormatOne(t)
	must(0, os.Truncate(filepath.Join(dir, snapshotFile), 1<<40)) // The file is sparse.
	if _, err := Open(t.Context(), OpenOptions{Location: dir}, progress.Silent{}); !errors.Is(err, snapshot.ErrChecksum) {
		t.Errorf("got %v", err)
	}
}

func TestMastersFilesOfAnAbsurdSizeAreNotUnpacked(t *testing.T) {
	dir := copyOfFormatOne(t)
	path := filepath.Join(dir, manifestFile)
	m := must(parseManifest(must(os.ReadFile(path))))
	m.Files.Plain.Size = 1 << 40
	must(0, os.WriteFile(path, must(json.Marshal(m)), 0o600))
	if _, err := Open(t.Context(), OpenOptions{Location: dir}, progress.Silent{}); !errors.Is(err, snapshot.ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}
