package backup

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/changelog"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
)

func openLatest(t *testing.T, location string) error {
	b, err := Open(t.Context(), OpenOptions{Location: location, At: changelog.Target{Latest: true}}, progress.Silent{})
	if err == nil {
		b.Close()
	}
	return err
}

func TestLatestDoesNotPassOverADamagedManifest(t *testing.T) {
	for id, refused := range map[string]bool{"20990101T000000Z-aaaa": true, "20200101T000000Z-aaaa": false} {
		dir := t.TempDir()
		valid, damaged := filepath.Join(dir, "valid"), filepath.Join(dir, id)
		must(0, os.CopyFS(valid, os.DirFS(formatOne)))
		must(0, os.Mkdir(damaged, 0o700))
		must(0, os.WriteFile(filepath.Join(damaged, manifestFile), []byte("{"), 0o600))
		err := openLatest(t, dir)
		if (err != nil) != refused {
			t.Fatalf("%s: got %v", id, err)
		}
		if !refused {
			continue
		}
		if got := outcome.Of(err); got.Code != outcome.Refused || !strings.Contains(err.Error(), damaged) || !strings.Contains(outcome.Join(got.Hints...).String(), valid) {
			t.Errorf("got %v, with the hints %q", err, got.Hints)
		}
	}
}

func TestAPointIsNotSoughtInACopyInPlaceOfADamagedOriginal(t *testing.T) {
	s := newSchedule(t, day)
	original := s.take(100)
	s.take(100, spare...)
	must(0, os.Truncate(s.snapshotOf(original), 1))
	if _, err := Open(t.Context(), OpenOptions{Location: s.dir, At: changelog.Target{Revision: 20}}, progress.Silent{}); err == nil || !strings.Contains(err.Error(), "more than one cluster") {
		t.Errorf("got %v", err)
	}
}
