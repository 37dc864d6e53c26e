package changelog

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAFollowerMergesClosedHours(t *testing.T) {
	t.Parallel()
	s, o := startServer(t, "3.7"), newOperator(t)
	must(0, os.CopyFS(o.store, os.DirFS("../../internal/backup/testdata/log-1")))
	old := o.segments()
	o.follow("--endpoints", s.url, "--max-lag", "100ms")
	eventually(t, "the old hour to be merged", func() bool {
		_, err := os.Stat(filepath.Dir(old[0]))
		return err != nil
	})
	o.wantReplayed(4, "inspect", o.store, "--revision", "4")
}
