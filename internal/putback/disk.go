package putback

import (
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/objects"
)

// diskFields identify a disk, by the kind of volume.
var diskFields = map[string][]string{
	"csi": {"driver", "volumeHandle"}, "hostPath": {"path"}, "local": {"path"}, "nfs": {"server", "path"},
	"awsElasticBlockStore": {"volumeID"}, "gcePersistentDisk": {"pdName"}, "azureDisk": {"diskURI"}, "azureFile": {"secretName", "shareName"},
	"cinder": {"volumeID"}, "vsphereVolume": {"volumePath"}, "portworxVolume": {"volumeID"},
	"iscsi": {"iqn", "lun"}, "fc": {"targetWWNs", "lun", "wwids"}, "rbd": {"pool", "image"}, "cephfs": {"monitors", "path"}, "glusterfs": {"endpoints", "path"},
}

// disk is the same for two volumes of one disk. It is "" for a kind of volume that does not say.
func disk(volume map[string]any) string {
	spec := objects.Map(volume, "spec")
	for _, kind := range slices.Sorted(maps.Keys(diskFields)) {
		source := objects.Map(spec, kind)
		if source == nil {
			continue
		}
		parts := []any{kind}
		for _, field := range diskFields[kind] {
			if parts = append(parts, source[field]); field == "path" {
				parts[len(parts)-1] = path.Clean(objects.Text(source, field))
			}
		}
		// Each node has a folder of its own under one path.
		if kind == "local" || kind == "hostPath" {
			parts = append(parts, spec["nodeAffinity"])
		}
		return fmt.Sprintln(parts...)
	}
	return ""
}
