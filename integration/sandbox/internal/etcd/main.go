// Command etcd is the etcd server that the sandbox's nodes run.
package main

import (
	"os"

	"go.etcd.io/etcd/server/v3/etcdmain"
	"go.etcd.io/etcd/server/v3/storage/wal"
)

func main() {
	// Each member reserves two segments. At the usual 64 MB, a few sandboxes
	// would fill a small temporary folder.
	wal.SegmentSizeBytes = 4 << 20
	etcdmain.Main(os.Args)
}
