package hostfiles

import (
	"context"
	"maps"
	"slices"

	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

// ReadLayout finds the links on the way to files that were read from a node, and which of the paths that were asked for are empty folders.
func ReadLayout(ctx context.Context, node *nodes.Node, files []nodes.File, asked []string) (Layout, error) {
	paths := slices.Clone(asked)
	for _, file := range files {
		paths = append(paths, file.Path)
	}
	layout, seen := Layout{Links: map[string]string{}}, map[string]nodes.Entry{}
	// Each link that is found leads through paths that have not been looked at yet.
	for {
		onTheWay := map[string]bool{}
		for _, name := range paths {
			layout.walk(name, func(part string) { onTheWay[part] = true })
		}
		unseen := slices.DeleteFunc(slices.Sorted(maps.Keys(onTheWay)), func(name string) bool { _, looked := seen[name]; return looked })
		if len(unseen) == 0 {
			// The first look also found links under the paths that other links give them.
			maps.DeleteFunc(layout.Links, func(name, _ string) bool { return !onTheWay[name] })
			break
		}
		entries, err := node.Stat(ctx, unseen...)
		if err != nil {
			return Layout{}, err
		}
		for _, name := range unseen {
			if seen[name] = entries[name]; entries[name].Link != "" {
				layout.Links[name] = entries[name].Link
			}
		}
	}
	tree := NewTree(files, layout)
	for _, name := range asked {
		if resolved := layout.Resolve(name); seen[resolved].IsDir && !tree.Knows(resolved) {
			tree.Folders = append(tree.Folders, resolved)
		}
	}
	return tree.Layout, nil
}
