// Package hostfiles holds a host's configuration in memory, with its links, and writes changes to it so that they can be undone.
package hostfiles

import (
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

// maxLinks is how many links one path may lead through, as on Linux.
const maxLinks = 40

// Layout is what the files' own paths do not show.
type Layout struct {
	// Links has the target of each symbolic link on the way to a file.
	Links map[string]string `json:"links,omitempty"`
	// Folders were asked for, and hold no file.
	Folders []string `json:"emptyFolders,omitempty"`
}

// Resolve returns the path that a path leads to.
func (l Layout) Resolve(name string) string { return l.walk(name, func(string) {}) }

// walk is Resolve. It calls visit for each path on the way that could be a link.
func (l Layout) walk(name string, visit func(string)) string {
	resolved, left := "/", strings.Split(name, "/")
	for followed := 0; len(left) > 0; {
		next := path.Join(resolved, left[0])
		left = left[1:]
		visit(next)
		target, isLink := l.Links[next]
		if !isLink || followed == maxLinks {
			resolved = next
			continue
		}
		followed++
		if left = append(strings.Split(target, "/"), left...); path.IsAbs(target) {
			resolved = "/"
		}
	}
	return resolved
}

// Tree is some of a host's files. Its methods follow the links.
type Tree struct {
	Layout
	// files are at paths that lead through no link.
	files map[string]nodes.File
}

// NewTree takes files at any of the paths that lead to them.
func NewTree(files []nodes.File, layout Layout) Tree {
	t := Tree{Layout: Layout{Links: map[string]string{}, Folders: slices.Clone(layout.Folders)}, files: map[string]nodes.File{}}
	maps.Copy(t.Links, layout.Links)
	for _, file := range files {
		t.Put(file)
	}
	return t
}

// Clone returns a tree that can be changed on its own.
func (t Tree) Clone() Tree { return NewTree(t.Files(), t.Layout) }

// Files returns every file once, by path.
func (t Tree) Files() []nodes.File {
	return slices.SortedFunc(maps.Values(t.files), func(a, b nodes.File) int { return strings.Compare(a.Path, b.Path) })
}

// Get finds a file.
func (t Tree) Get(name string) (nodes.File, bool) {
	file, found := t.files[t.Resolve(name)]
	return file, found
}

// Has reports whether there is such a file.
func (t Tree) Has(name string) bool {
	_, found := t.Get(name)
	return found
}

// Data returns a file's content, or nil.
func (t Tree) Data(name string) []byte { return t.files[t.Resolve(name)].Data }

// Put adds or replaces a file.
func (t Tree) Put(file nodes.File) {
	file.Path, file.Size = t.Resolve(file.Path), int64(len(file.Data))
	t.files[file.Path] = file
}

// Write gives a file new content. It keeps the owner and the mode, and a new file belongs to root alone.
func (t Tree) Write(name string, data []byte) {
	file, found := t.Get(name)
	if !found {
		file = nodes.File{Path: name, Mode: fs.FileMode(0o600)}
	}
	file.Data = data
	t.Put(file)
}

// Delete removes a file, and the name too if that is a link.
func (t Tree) Delete(name string) {
	delete(t.files, t.Resolve(name))
	delete(t.Links, path.Join(t.Resolve(path.Dir(name)), path.Base(name)))
}

// Read is like nodes.Node.ReadFiles: each file has the path by which it was found.
func (t Tree) Read(depth int, paths ...string) (found []nodes.File) {
	for _, name := range paths {
		if file, isFile := t.Get(name); isFile {
			file.Path = path.Clean(name)
			found = append(found, file)
		} else if depth > 0 {
			found = append(found, t.Read(depth-1, t.children(name)...)...)
		}
	}
	return found
}

func (t Tree) children(folder string) []string {
	children := map[string]bool{}
	prefix := strings.TrimSuffix(t.Resolve(folder), "/") + "/"
	for _, name := range slices.AppendSeq(slices.Collect(maps.Keys(t.files)), maps.Keys(t.Links)) {
		if rest, isBelow := strings.CutPrefix(name, prefix); isBelow {
			child, _, _ := strings.Cut(rest, "/")
			children[path.Join(folder, child)] = true
		}
	}
	return slices.Sorted(maps.Keys(children))
}

// Knows reports whether a path is a file, a folder with files, or a folder that was seen to be empty.
func (t Tree) Knows(name string) bool {
	return t.Has(name) || len(t.children(name)) > 0 || slices.Contains(t.Folders, t.Resolve(name))
}

// Unlink replaces a link with a copy of what it leads to.
func (t Tree) Unlink(link string) {
	const anyDepth = 16
	files := t.Read(anyDepth, link)
	delete(t.Links, link)
	for _, file := range files {
		t.Put(file)
	}
}

// Within reports whether a path is a folder, or lies below it.
func Within(name, folder string) bool {
	return name != "" && folder != "" && strings.HasPrefix(name+"/", strings.TrimSuffix(folder, "/")+"/")
}
