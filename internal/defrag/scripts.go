package defrag

import (
	_ "embed"

	"github.com/etcd-restore/etcd-restore/internal/script"
)

//go:embed defrag.sh
var scripts script.File
