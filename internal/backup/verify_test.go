package backup

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"

	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/seal"
)

func TestVerifyAllChecksEncryptedBackupsWithAnyKeyOrNone(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"valid", "damaged"} {
		must(0, os.CopyFS(filepath.Join(dir, name), os.DirFS("testdata/format-2")))
	}
	changeOneByte(filepath.Join(dir, "damaged", "files.tar.zst.age"))
	stranger := filepath.Join(t.TempDir(), "key")
	must(0, os.WriteFile(stranger, []byte(must(age.GenerateX25519Identity()).String()), 0o600))
	for _, c := range []struct {
		keys        []string
		digestsOnly bool
	}{{nil, true}, {[]string{stranger}, true}, {[]string{"testdata/format-2.key"}, false}} {
		checked, err := VerifyAll(t.Context(), OpenOptions{Location: dir, Identities: must(seal.ReadIdentities(c.keys, nil))}, progress.Silent{})
		if err == nil || outcome.Of(err).Code != outcome.Refused || len(checked.Backups) != 2 {
			t.Fatalf("with %v: got %+v, %v", c.keys, checked, err)
		}
		for _, b := range checked.Backups {
			if b.Result != filepath.Base(b.Location) || b.Result == Valid && b.DigestsOnly != c.digestsOnly {
				t.Errorf("with %v: got %+v", c.keys, b)
			}
		}
	}
}

func TestOpenShiftsOwnBackupsAreCheckedAndFallenBackOn(t *testing.T) {
	dir := t.TempDir()
	writePair(t, dir, "2026-03-01_020000", 1)
	writePair(t, dir, "2026-03-02_020000", 1)
	changeOneByte(dir + "/snapshot_2026-03-02_020000.db")
	_, err := Open(t.Context(), OpenOptions{Location: dir}, progress.Silent{})
	if err == nil || !strings.Contains(outcome.Join(outcome.Of(err).Hints...).String(), dir+"/snapshot_2026-03-01_020000.db") {
		t.Errorf("got %+v", outcome.Of(err))
	}
	if checked, _ := VerifyAll(t.Context(), OpenOptions{Location: dir}, progress.Silent{}); checked.Count(Valid) != 1 || checked.Count(Damaged) != 1 {
		t.Errorf("got %+v", checked)
	}
}
