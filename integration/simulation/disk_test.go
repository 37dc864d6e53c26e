package simulation

import (
	"io/fs"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// inode is a file, a folder or a symbolic link to a file. Each part has a second copy, which is what a power cut is sure to leave.
type inode struct {
	data, syncedData       []byte
	entries, syncedEntries map[string]*inode
	target                 string
	modified               time.Time
}

func newFolder() *inode {
	return &inode{entries: map[string]*inode{}, syncedEntries: map[string]*inode{}, modified: time.Now()}
}

func (n *inode) isFolder() bool { return n != nil && n.entries != nil }

func (n *inode) names() []string {
	if n == nil {
		return nil
	}
	return slices.Sorted(maps.Keys(n.entries))
}

func (n *inode) content() []byte {
	if n == nil {
		return nil
	}
	return n.data
}

// entry is a name in a folder.
type entry struct {
	folder *inode
	name   string
}

// change gives entries their inodes, or removes them. It reaches the disk whole or not at all, as a rename does.
type change map[entry]*inode

func (c change) touches(entries map[entry]*inode) bool {
	for e := range c {
		if _, found := entries[e]; found {
			return true
		}
	}
	return false
}

func (c change) commit() {
	for e, to := range c {
		setEntry(e.folder.syncedEntries, e.name, to)
	}
}

func setEntry(entries map[string]*inode, name string, to *inode) {
	if to == nil {
		delete(entries, name)
	} else {
		entries[name] = to
	}
}

// disk promises no more than POSIX does: syncing a file saves its content, and syncing a folder saves its names.
type disk struct {
	root     *inode
	unsynced []change
}

func (d *disk) find(name string) *inode {
	return d.follow(name, func(n *inode) map[string]*inode { return n.entries })
}

// findSynced returns the file that any power cut would leave at a path.
func (d *disk) findSynced(name string) *inode {
	return d.follow(name, func(n *inode) map[string]*inode { return n.syncedEntries })
}

func (d *disk) follow(name string, entriesOf func(*inode) map[string]*inode) *inode {
	n := d.root
	for part := range strings.SplitSeq(path.Clean(name), "/") {
		if part != "" && n != nil {
			n = entriesOf(n)[part]
		}
	}
	return n
}

func (d *disk) entryOf(name string) (entry, error) {
	name = path.Clean(name)
	folder := d.find(path.Dir(name))
	if !folder.isFolder() {
		return entry{}, &fs.PathError{Op: "open", Path: name, Err: syscall.ENOENT}
	}
	return entry{folder, path.Base(name)}, nil
}

func (d *disk) apply(c change) {
	for e, to := range c {
		setEntry(e.folder.entries, e.name, to)
		e.folder.modified = time.Now()
	}
	d.unsynced = append(d.unsynced, c)
}

// link gives an inode a name, or with nil removes the name.
func (d *disk) link(name string, n *inode) error {
	e, err := d.entryOf(name)
	if err == nil {
		d.apply(change{e: n})
	}
	return err
}

// create returns an empty file. One that exists is cut to nothing, and keeps its inode.
func (d *disk) create(name string) (*inode, error) {
	n := d.find(name)
	switch {
	case n.isFolder():
		return nil, &fs.PathError{Op: "open", Path: name, Err: syscall.EISDIR}
	case n != nil:
		n.data, n.modified = nil, time.Now()
		return n, nil
	}
	n = &inode{modified: time.Now()}
	return n, d.link(name, n)
}

func (d *disk) makeFolders(name string) {
	if d.find(name) == nil {
		d.makeFolders(path.Dir(path.Clean(name)))
		_ = d.link(name, newFolder()) // This fails below a file, and so does whatever uses the folder.
	}
}

func (d *disk) rename(from, to string) error {
	n := d.find(from)
	if n == nil {
		return &fs.PathError{Op: "rename", Path: from, Err: syscall.ENOENT}
	}
	if len(d.find(to).names()) > 0 {
		return &fs.PathError{Op: "rename", Path: to, Err: syscall.ENOTEMPTY}
	}
	source, _ := d.entryOf(from)
	target, err := d.entryOf(to)
	if err == nil {
		d.apply(change{source: nil, target: n})
	}
	return err
}

func (d *disk) removeAll(name string) {
	if n := d.find(name); n != nil {
		for _, child := range n.names() {
			d.removeAll(path.Join(name, child))
		}
		_ = d.link(name, nil) // It was just found.
	}
}

// sync also commits the earlier changes of the same names, which the folder's changes rest on.
func (d *disk) sync(n *inode) {
	if n.syncedData = n.data; !n.isFolder() {
		return
	}
	needed, isDue := change{}, make([]bool, len(d.unsynced))
	for i, c := range slices.Backward(d.unsynced) {
		for e := range c {
			isDue[i] = isDue[i] || e.folder == n
		}
		if isDue[i] = isDue[i] || c.touches(needed); isDue[i] {
			maps.Copy(needed, c)
		}
	}
	var rest []change
	for i, c := range d.unsynced {
		if isDue[i] {
			c.commit()
		} else {
			rest = append(rest, c)
		}
	}
	d.unsynced = rest
}

// install writes a file as a careful program does, so that it survives a power cut.
func (d *disk) install(name string, data []byte) *inode {
	d.makeFolders(path.Dir(name))
	n := &inode{data: slices.Clip(data), modified: time.Now()}
	_ = d.link(name, n) // Its folder was just made.
	for ; name != "/"; name = path.Dir(name) {
		d.sync(d.find(name))
	}
	d.sync(d.root)
	return n
}

// cutPower keeps each unsynced change with the given chance.
func (d *disk) cutPower(random *rand.Rand, chance float64) {
	lost := change{}
	for _, c := range d.unsynced {
		if random.Float64() < chance && !c.touches(lost) {
			c.commit()
		} else {
			maps.Copy(lost, c)
		}
	}
	d.unsynced = nil
	d.root.revert(random, chance)
}

func (n *inode) revert(random *rand.Rand, chance float64) {
	if n.isFolder() {
		n.entries = maps.Clone(n.syncedEntries)
		for _, name := range n.names() {
			n.entries[name].revert(random, chance)
		}
		return
	}
	if !slices.Equal(n.data, n.syncedData) && random.Float64() < chance {
		n.syncedData = n.data[:min(len(n.data), random.IntN(2*len(n.data)+1))]
	}
	n.syncedData = slices.Clip(n.syncedData)
	n.data = n.syncedData
}

// walk visits a tree, each folder before what is in it.
func (d *disk) walk(name string, visit func(name string, n *inode)) {
	if n := d.find(name); n != nil {
		visit(name, n)
		for _, child := range n.names() {
			d.walk(path.Join(name, child), visit)
		}
	}
}

// fileInfo is an inode as the shell's interpreter wants it.
type fileInfo struct {
	name string
	inode
}

func (f fileInfo) Name() string       { return f.name }
func (f fileInfo) Size() int64        { return int64(len(f.data)) }
func (f fileInfo) ModTime() time.Time { return f.modified }
func (f fileInfo) IsDir() bool        { return f.isFolder() }
func (f fileInfo) Sys() any           { return nil }

func (f fileInfo) Mode() fs.FileMode {
	if f.IsDir() {
		return fs.ModeDir | 0o700
	} else if f.target != "" {
		return fs.ModeSymlink | 0o700
	}
	return 0o600
}

func TestAPowerCutKeepsOnlyWhatWasSynced(t *testing.T) {
	d := &disk{root: newFolder()}
	d.install("/a/old", []byte("old"))
	d.install("/b/kept", []byte("kept"))
	for _, name := range []string{"/a/name-only", "/b/content-only"} {
		n, _ := d.create(name)
		n.data = []byte("new")
	}
	d.sync(d.find("/b/content-only"))
	if err := d.rename("/a/old", "/b/moved"); err != nil {
		t.Fatal(err)
	}
	d.sync(d.find("/a"))
	d.removeAll("/b/kept")
	d.cutPower(rand.New(rand.NewPCG(1, 1)), 0)

	left := map[string]string{}
	d.walk("/", func(name string, n *inode) {
		if !n.isFolder() {
			left[name] = string(n.data)
		}
	})
	if want := map[string]string{"/a/name-only": "", "/b/moved": "old", "/b/kept": "kept"}; !maps.Equal(left, want) {
		t.Errorf("got %q, want %q", left, want)
	}
}
