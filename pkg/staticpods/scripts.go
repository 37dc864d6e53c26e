package staticpods

import (
	_ "embed"

	"github.com/etcd-restore/etcd-restore/internal/script"
)

//go:embed staticpods.sh
var scripts script.File
