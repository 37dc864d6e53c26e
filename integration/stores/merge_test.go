//go:build stores

package stores

import (
	"io/fs"
	"os"
	"testing"

	"github.com/etcd-restore/etcd-restore/integration/servers"
)

// mergedLog has a prune merge the change log of an earlier release.
func mergedLog(t *testing.T, b servers.Bucket) {
	o, at := newOperator(t, b.Env...), b.URL("merged-log")
	check(t, fs.WalkDir(os.DirFS(fixtures+"log-1"), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		return open(t, at).Join(name).WriteBytes(t.Context(), must(os.ReadFile(fixtures+"log-1/"+name)))
	}))
	o.run(0, "prune", at, "--keep-last", "1").says("Merged 6 segments")
	if log := o.json(0, "verify", at).Log; log == nil || log.Segments != 6 || len(log.Faults) > 0 {
		t.Errorf("the change log is %+v", log)
	}
}
