package cluster

import (
	"context"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

// readFolders fills in ReadOnly and HasVolumes. If it cannot tell, both stay empty: taking the lock then finds a disk that
// takes no writes, and only the length of the outage depends on the volumes.
func (m *Master) readFolders(ctx context.Context) {
	node := m.Kubelet.Node
	folders := slices.DeleteFunc([]string{engine.StateDir, m.Kubelet.ManifestDir, m.DataDir, m.WALDir}, func(dir string) bool { return dir == "" })
	args := []string{node.Path("/var/lib/kubelet/pods")}
	for _, dir := range folders {
		args = append(args, node.Path(dir))
	}
	out, err := node.Run(ctx, nodes.Command{Script: scripts.Call("describe_folders"), Args: args, ReadOnly: true})
	if err != nil {
		return
	}
	lines := strings.Split(string(out), "\n")
	m.HasVolumes = slices.Contains(lines, "volumes")
	for _, dir := range folders {
		if slices.Contains(lines, "read-only "+node.Path(dir)) {
			m.ReadOnly = append(m.ReadOnly, dir)
		}
	}
}

// ReadOnlyNow looks again for folders that take no writes, and leaves the survey's facts as they are.
func (m *Master) ReadOnlyNow(ctx context.Context) []string {
	again := Master{Kubelet: m.Kubelet, Layout: m.Layout}
	again.readFolders(ctx)
	return again.ReadOnly
}
