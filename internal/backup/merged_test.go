package backup

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/changelog"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/seal"
	"github.com/etcd-restore/etcd-restore/internal/signature"
	"github.com/etcd-restore/etcd-restore/internal/store"
)

// The store is signed-1's base and change log, after a merge.
func TestMergedFormatOneStaysReadable(t *testing.T) {
	trust := signature.Trust{Require: true}.WithFingerprints("sha256:b53b182e7f0fa8eecab2cc1e890aec72593851d8e390c8299ae1edd9a14511a6")
	b := must(Open(t.Context(), OpenOptions{Location: "testdata/merged-1", Trust: trust, At: changelog.Target{Revision: 5}}, progress.Silent{}))
	defer b.Close()
	if brief := b.Brief(); brief.Keys != 2 || b.Replayed.Revision != 5 || brief.Signature.State != signature.Trusted {
		t.Errorf("got %+v", brief)
	}
}

func TestAPruneMergesTheChangeLogOfAnEarlierReleaseWithoutItsKey(t *testing.T) {
	dir, identities := t.TempDir(), must(seal.ReadIdentities([]string{"testdata/format-2.key"}, nil))
	must(0, os.CopyFS(dir, os.DirFS("testdata/log-1")))
	markAt := func(revision int64) string {
		b := must(Open(t.Context(), OpenOptions{Location: dir, Identities: identities, At: changelog.Target{Revision: revision}}, progress.Silent{}))
		defer b.Close()
		return b.Replayed.Mark
	}
	inClear, encrypted := markAt(4), markAt(6)
	prune := func(dryRun bool) (mergedFiles int) {
		must(Prune(t.Context(), store.Local(dir), PruneOptions{Policy: Policy{Last: 1}, DryRun: dryRun}, progress.Silent{}))
		return len(must(filepath.Glob(dir + "/log/*/merged/*.hour")))
	}
	if dry, pruned := prune(true), prune(false); dry != 0 || pruned != 2 {
		t.Errorf("a dry run leaves %d merged files, and a prune %d", dry, pruned)
	}
	if loose := must(filepath.Glob(dir + "/log/*/*/*.seg")); len(loose) > 0 || markAt(4) != inClear || markAt(6) != encrypted {
		t.Errorf("%q are left, or the data has changed", loose)
	}
}
