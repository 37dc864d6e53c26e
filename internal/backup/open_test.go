package backup

import (
	"bytes"
	"os"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

func TestABuildUsesUpTheUnpackedCopyAndNeverTheInput(t *testing.T) {
	build := func(location string) (plain string) {
		b := must(Open(t.Context(), OpenOptions{Location: location, BuildsOnce: true}, progress.Silent{}))
		t.Cleanup(b.Close)
		members := []snapshot.Member{{Name: "a", PeerURLs: []string{"https://127.0.0.1:2380"}}}
		must(b.File.Build(t.Context(), t.TempDir(), snapshot.Cluster{Revision: 1000, Members: members}))
		return b.plain
	}
	if _, err := os.Stat(build(formatOne)); !os.IsNotExist(err) {
		t.Errorf("the unpacked copy is still there: %v", err)
	}

	b := must(Open(t.Context(), OpenOptions{Location: formatOne}, progress.Silent{}))
	defer b.Close()
	input := must(b.Extract(t.Context(), ExtractOptions{Dir: t.TempDir()}, progress.Silent{})).Snapshot
	before := must(os.ReadFile(input))
	build(input)
	if after, err := os.ReadFile(input); !bytes.Equal(after, before) {
		t.Errorf("the input changed: %v", err)
	}
}
