package nodes

import (
	_ "embed"

	"github.com/etcd-restore/etcd-restore/internal/script"
)

//go:embed nodes.sh
var scripts script.File
