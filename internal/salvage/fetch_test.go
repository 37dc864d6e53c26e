package salvage

import (
	"errors"
	"os"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestADatabaseThatHasGrownIsNotCutShort(t *testing.T) {
	dir := t.TempDir()
	must(0, os.WriteFile(dir+"/sudo", []byte("#!/bin/sh\nshift; exec \"$@\"\n"), 0o700))
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	node := must(must(nodes.NewDialer(nodes.Options{ConfigFile: os.DevNull, HostRoot: dir})).Local(t.Context()))
	database := must(zstd.DecodeTo(nil, must(os.ReadFile("../backup/testdata/format-1/snapshot.db.zst"))))
	const listed = 4 * 4096
	for size, want := range map[int]error{len(database): nil, listed: snapshot.ErrTruncated} {
		must(0, os.WriteFile(dir+"/db", database[:size], 0o600))
		f := folder{host: runs.Host{Master: &cluster.Master{Kubelet: staticpods.Kubelet{Node: node}}}, path: "/", sizes: map[string]int64{"db": listed}}
		if _, revision, err := f.peek(t.Context()); !errors.Is(err, want) || want == nil && revision != 15 {
			t.Errorf("%d bytes: got revision %d, %v", size, revision, err)
		}
	}
}
