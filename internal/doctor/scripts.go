package doctor

import (
	_ "embed"

	"github.com/etcd-restore/etcd-restore/internal/script"
)

//go:embed doctor.sh
var scripts script.File
