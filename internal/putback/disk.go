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

// disk is the same for two PVs that refer to one disk. It is "" for a kind of volume that is not in diskFields.
func disk(volume map[string]any) string {
	spec := objects.Map(volume, "spec")
	for _, kind := range slices.Sorted(maps.Keys(diskFields)) {
		source := objects.Map(spec, kind)
		if source == nil {
			continue
		}
		parts := []any{kind}
		for _, field := range diskFields[kind] {
			value := source[field]
			if field == "path" {
				value = path.Clean(objects.Text(source, field))
			}
			parts = append(parts, value)
		}
		// The same path is a different directory on each node.
		if kind == "local" || kind == "hostPath" {
			parts = append(parts, spec["nodeAffinity"])
		}
		return fmt.Sprintln(parts...)
	}
	return ""
}
