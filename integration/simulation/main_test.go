package simulation

import (
	"fmt"
	"os"
	"testing"

	"go.etcd.io/etcd/server/v3/storage/wal"
)

func TestMain(m *testing.M) {
	// etcd reserves 64 MB for each WAL, which would be most of a run's time.
	wal.SegmentSizeBytes = 16 << 10
	// The product syncs what it builds. In memory that costs nothing.
	dir, err := os.MkdirTemp("/dev/shm", "etcd-restore-simulation")
	if err != nil {
		dir, err = os.MkdirTemp("", "etcd-restore-simulation")
	}
	if err == nil {
		err = os.Setenv("TMPDIR", dir)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(dir)
	m.Run()
}
