package cluster

import (
	"context"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/units"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

// PodsDir is where the kubelet keeps a folder for each pod that it has begun.
const PodsDir = "/var/lib/kubelet/pods"

// readFolders fills in ReadOnly, HasVolumes and CanRefuse. On failure they stay empty, which is safe: taking the lock also
// detects a read-only disk, and the other two affect only the length of the outage.
func (m *Master) readFolders(ctx context.Context) {
	node := m.Kubelet.Node
	folders := []string{engine.StateDir}
	if m.UsesKubelet() {
		folders = append(folders, m.Kubelet.ManifestDir)
	}
	if len(m.Units) > 0 {
		folders = append(folders, units.AdminFolder)
	}
	folders = slices.DeleteFunc(append(folders, m.DataDir, m.WALDir), func(dir string) bool { return dir == "" })
	args := []string{node.Path(PodsDir)}
	for _, dir := range folders {
		args = append(args, node.Path(dir))
	}
	out, err := node.Run(ctx, nodes.Command{Script: scripts.Call("describe_folders"), Args: args, ReadOnly: true})
	if err != nil {
		return
	}
	lines := strings.Split(string(out), "\n")
	m.HasVolumes = slices.Contains(lines, "volumes")
	m.CanRefuse = slices.Contains(lines, "firewall")
	for _, dir := range folders {
		if slices.Contains(lines, "read-only "+node.Path(dir)) {
			m.ReadOnly = append(m.ReadOnly, dir)
		}
	}
}

// ReadOnlyNow checks again for read-only folders. It does not change the survey's facts.
func (m *Master) ReadOnlyNow(ctx context.Context) []string {
	again := Master{Kubelet: m.Kubelet, Layout: m.Layout, Pods: m.Pods, Units: m.Units}
	again.readFolders(ctx)
	return again.ReadOnly
}
