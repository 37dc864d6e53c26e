package cluster

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// Disk is the state of a master's data directory.
type Disk struct {
	// HasData is true if member/ exists.
	HasData       bool
	DatabaseSize  int64
	Owner         string // UID:GID for the data
	Free, WALFree int64
	// Obstacle is a part of member/ that a rename would not move completely.
	Obstacle string
	// OwnMount is true if data cannot be renamed out of the data directory, as when that is a mount point.
	OwnMount bool
	// WorkDir is where a new run has its folder. It is "" with OwnMount.
	WorkDir string
	// Archives are the copies of member/ that etcd's pod has set aside.
	Archives []string
	// Images is the filesystem of the container images.
	Images ImageDisk
	// Decompressor is "zstd", "gzip" or "".
	Decompressor string
	Clock        time.Time
}

// ImageDisk is the filesystem that holds a master's container images.
type ImageDisk struct {
	Size, Free int64
	// HasData is true if etcd's data is on it too.
	HasData bool
	// CanPin is true if a run can keep the kubelet from deleting an image.
	CanPin bool
}

func (m *Master) readDisk(ctx context.Context) (Disk, error) {
	node := m.Kubelet.Node
	args := []string{node.Path(m.DataDir), "", node.Path(engine.StateDir), node.Path("/var/lib"), m.Kubelet.RuntimeEndpoint}
	if m.WALDir != "" {
		args[1] = node.Path(m.WALDir)
	}
	out, err := node.Run(ctx, nodes.Command{Script: scripts.Call("describe_disk"), Args: args, ReadOnly: true})
	if err != nil {
		return Disk{}, fmt.Errorf("examine %s: %w", m.DataDir, err)
	}
	values := map[string]string{}
	for line := range strings.Lines(string(out)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		values[key] = cmp.Or(values[key], value)
	}
	number := func(key string) int64 {
		n, bad := strconv.ParseInt(cmp.Or(values[key], "0"), 10, 64)
		if bad != nil {
			err = fmt.Errorf("examine %s: %q is not a number for %s", m.DataDir, values[key], key)
		}
		return n
	}
	disk := Disk{
		HasData: values["data"] != "", DatabaseSize: number("size"), Owner: values["owner"],
		Free: number("free") << 10, WALFree: number("wal-free") << 10,
		WorkDir: workDir(m.DataDir, values["mount-shared-with"]), Archives: strings.Fields(values["archives"]),
		Obstacle: values["obstacle"], Decompressor: values["decompressor"], Clock: time.Unix(number("clock"), 0),
	}
	disk.Images = ImageDisk{Size: number("images-size") << 10, Free: number("images-free") << 10, HasData: values["images-with-data"] != "", CanPin: heedsPins(values["containerd"])}
	disk.OwnMount = disk.WorkDir == ""
	if uid, set := m.Pods[staticpods.Etcd].User(); set {
		_, group, _ := strings.Cut(disk.Owner, ":")
		disk.Owner = fmt.Sprintf("%d:%s", uid, group)
	}
	disk.Owner = cmp.Or(m.Units[staticpods.Etcd].Process.Owner, disk.Owner)
	if !m.UsesKubelet() {
		disk.Images = ImageDisk{} // The run stops no pod there, so no image becomes unused.
	}
	return disk, err
}
