package backup

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/signature"
	"github.com/etcd-restore/etcd-restore/internal/store"
)

// A link to itself stands in for a failing disk: even root cannot read it.
func TestAnUnreadableNewestFolderIsNeitherPassedOverNorUnfinished(t *testing.T) {
	for name, spoil := range map[string]func(manifest string) error{
		"unreadable":        func(manifest string) error { return os.Symlink(manifestFile, manifest) },
		"a link to nowhere": func(manifest string) error { return os.Symlink("nowhere", manifest) },
		"damaged":           func(manifest string) error { return os.WriteFile(manifest, []byte("{"), 0o600) },
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			older, newer := filepath.Join(dir, "older"), filepath.Join(dir, "20990101T000000Z-aaaa")
			must(0, os.CopyFS(older, os.DirFS(formatOne)))
			must(0, os.Mkdir(newer, 0o700))
			must(0, spoil(filepath.Join(newer, manifestFile)))

			if found := must(readStore(t.Context(), store.Local(dir), signature.Trust{})); len(found.unread) != 1 || len(found.unfinished) != 0 {
				t.Errorf("%d folders are unread, and %d unfinished", len(found.unread), len(found.unfinished))
			}
			b, err := Open(t.Context(), OpenOptions{Location: dir}, progress.Silent{})
			if err == nil {
				b.Close()
				t.Fatalf("%s was chosen", b.Location)
			}
			if hints := outcome.Of(err).Hints; !strings.Contains(err.Error(), newer) || !strings.Contains(outcome.Join(hints...).String(), older) {
				t.Errorf("got %v, with the hints %q", err, hints)
			}
		})
	}
}
