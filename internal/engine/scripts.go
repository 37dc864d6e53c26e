package engine

import (
	_ "embed"

	"github.com/etcd-restore/etcd-restore/internal/script"
)

//go:embed engine.sh
var scripts script.File
