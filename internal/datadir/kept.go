package datadir

import (
	"context"
	_ "embed"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/script"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

//go:embed kept.sh
var keptScripts script.File

// Kept is a folder of data that a run set aside.
type Kept struct {
	Node string `json:"node"`
	Run  string `json:"run"`
	Path string `json:"path"`
	Size int64  `json:"size,omitempty"`
}

// ListKept finds the runs' folders on the masters themselves, so that those whose journal is lost count too.
func ListKept(ctx context.Context, masters []*cluster.Master, journals runs.Journals) ([]Kept, error) {
	found := make([][]Kept, len(masters))
	err := wait.All(masters, func(i int, m *cluster.Master) error {
		node := m.Kubelet.Node
		for _, parent := range workFolders(m, journals) {
			out, err := node.Run(ctx, nodes.Command{Script: keptScripts.Call("print_kept"), Args: []string{node.Path(parent)}, ReadOnly: true})
			if err != nil {
				return fmt.Errorf("list %s on %s: %w", parent, m.Name, err)
			}
			for line := range strings.Lines(string(out)) {
				var kib int64
				var run string
				if _, err := fmt.Sscanf(line, "%d %s\n", &kib, &run); err == nil && engine.IsRunID(run) {
					found[i] = append(found[i], Kept{Node: m.Name, Run: run, Path: path.Join(parent, run), Size: kib << 10})
				}
			}
		}
		return nil
	})
	return append([]Kept{}, slices.Concat(found...)...), err
}

// workFolders are all the places where a run may have had its folder on a master.
func workFolders(m *cluster.Master, journals runs.Journals) []string {
	dirs := []string{m.DataDir, m.WALDir}
	folders := cluster.WorkDirs(m.DataDir)
	for _, run := range journals {
		planned := run.Spec.Master(m.Name)
		dirs = append(dirs, planned.DataDir, planned.WALDir)
		if planned.WorkDir != "" {
			folders = append(folders, planned.WorkDir)
		}
	}
	for _, dir := range dirs {
		if dir != "" {
			folders = append(folders, path.Join(dir, runs.WorkFolder))
		}
	}
	slices.Sort(folders)
	return slices.Compact(folders)
}

// Delete removes the folder for good. node must be under the lock.
func (k Kept) Delete(ctx context.Context, node *nodes.Node) error {
	_, err := node.Run(ctx, nodes.Command{Script: keptScripts.Call("delete_kept"), Args: []string{node.Path(k.Path)}})
	return err
}
