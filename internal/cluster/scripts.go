package cluster

import (
	_ "embed"

	"github.com/etcd-restore/etcd-restore/internal/script"
)

//go:embed survey.sh
var scripts script.File
