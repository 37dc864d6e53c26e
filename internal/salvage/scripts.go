package salvage

import (
	_ "embed"

	"github.com/etcd-restore/etcd-restore/internal/script"
)

//go:embed salvage.sh
var scripts script.File
