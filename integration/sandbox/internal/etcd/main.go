// Command etcd is the etcd server that the sandbox's nodes run.
package main

import (
	"os"
	"strings"

	"go.etcd.io/etcd/server/v3/etcdmain"
	"go.etcd.io/etcd/server/v3/storage/wal"
)

func main() {
	// Each member reserves two segments. At the usual 64 MB, a few sandboxes
	// would fill a small temporary folder.
	wal.SegmentSizeBytes = 4 << 20
	shrinkRestoredLogs()
	etcdmain.Main(os.Args)
}

// shrinkRestoredLogs gives the same size to a restored member's first segment. It is nearly all reserved zeros.
func shrinkRestoredLogs() {
	for _, arg := range os.Args {
		dir, isData := strings.CutPrefix(arg, "--data-dir=")
		if isData {
			dir += "/member/wal"
		} else {
			dir = strings.TrimPrefix(arg, "--wal-dir=")
		}
		first := dir + "/0000000000000000-0000000000000000.wal"
		if info, err := os.Stat(first); err == nil && info.Size() == 64_000_000 {
			_ = os.Truncate(first, wal.SegmentSizeBytes)
		}
	}
}
