package cluster

import (
	"context"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/hostfiles"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

// FileReader is a node, or a master.
type FileReader interface {
	ReadFiles(ctx context.Context, depth int, paths ...string) ([]nodes.File, error)
}

// ReadFiles reads the master's files as they will be once its planned change is made. So every check of a dry run
// sees a blank host as the master that it will be.
func (m *Master) ReadFiles(ctx context.Context, depth int, paths ...string) ([]nodes.File, error) {
	files, err := m.Kubelet.Node.ReadFiles(ctx, depth, paths...)
	if err != nil || m.Planned == nil {
		return files, err
	}
	return m.Planned.Over(files, depth, paths), nil
}

// IsBlank reports whether the machine is still to be made a master.
func (m *Master) IsBlank() bool { return m.Planned != nil && m.Planned.Blank }

// Existing returns the facts without the blank hosts.
func (f *Facts) Existing() *Facts {
	existing := *f
	existing.Masters = slices.DeleteFunc(slices.Clone(f.Masters), (*Master).IsBlank)
	return &existing
}

// configDepth is how far below a folder files are read. It also ends a loop of links.
const configDepth = 4

// Config is what it takes to run a master again.
type Config struct {
	// Files has each file under every path by which it was found, in order.
	Files  []nodes.File
	Layout hostfiles.Layout
	// Skipped lists the files that are too large to be configuration, or that may not be read.
	Skipped []string
}

// Tree has each file once.
func (c Config) Tree() hostfiles.Tree { return hostfiles.NewTree(c.Files, c.Layout) }

// ReadConfig reads the master's configuration, and the given paths too.
func (m *Master) ReadConfig(ctx context.Context, include ...string) (c Config, err error) {
	var asked []string
	for paths := slices.Concat(m.ConfigPaths, include); len(paths) > 0; {
		files, err := m.Kubelet.Node.ReadFiles(ctx, configDepth, paths...)
		if err != nil {
			return Config{}, err
		}
		c.Files, asked = append(c.Files, files...), append(asked, paths...)
		if m.MoreConfigPaths == nil {
			break
		}
		paths = slices.DeleteFunc(m.MoreConfigPaths(c.Tree()), func(name string) bool { return slices.Contains(asked, name) })
	}
	slices.SortFunc(c.Files, func(a, b nodes.File) int { return strings.Compare(a.Path, b.Path) })
	c.Files = slices.CompactFunc(c.Files, func(a, b nodes.File) bool { return a.Path == b.Path })
	if c.Layout, err = hostfiles.ReadLayout(ctx, m.Kubelet.Node, c.Files, asked); err != nil {
		return Config{}, err
	}
	c.Files = slices.DeleteFunc(c.Files, func(file nodes.File) bool {
		isUnread := file.Data == nil && file.Size > 0
		if isUnread {
			c.Skipped = append(c.Skipped, file.Path)
		}
		return isUnread
	})
	return c, nil
}
