//go:build lab && linux

package powercut

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/etcd-restore/etcd-restore/internal/engine"
)

// lockDir is left out of every tree. The lock only stops scripts that are still running, and none is after a power cut.
const lockDir = engine.StateDir + "/lock"

// tree is a node's files, folders and links at one moment, by their path on the node.
type tree map[string]inode

type inode struct {
	// id stays the same in a rename, and is never used again.
	id   string
	mode fs.FileMode
	// state is the mode, the owner, and the content of a file or a link.
	state string
}

// isHidden is true of drafts and probes, which the scripts and the kubelet never read.
func isHidden(name string) bool { return strings.Contains(name, "/.") }

// matters is false for what the next attempt throws away, so that a power cut may do anything to it.
func matters(name string) bool {
	return name != "" && !isHidden(name) && !strings.Contains(name, "/incoming-")
}

func scan(t *testing.T, root string) tree {
	found := tree{}
	check(t, fs.WalkDir(os.DirFS(root), ".", func(name string, _ fs.DirEntry, err error) error {
		if name = path.Join("/", name); name == lockDir || name == "/lost+found" {
			return fs.SkipDir
		}
		if err == nil {
			found[name], err = readInode(root + name)
		}
		return err
	}))
	return found
}

func readInode(name string) (inode, error) {
	info, err := os.Lstat(name)
	if err != nil {
		return inode{}, err
	}
	handle, _, err := unix.NameToHandleAt(unix.AT_FDCWD, name, 0)
	if err != nil {
		return inode{}, err
	}
	var content string
	switch {
	case info.Mode().IsRegular():
		content, err = hashStart(name)
		content = fmt.Sprintf("%d bytes %s", info.Size(), content)
	case !info.IsDir():
		content, err = os.Readlink(name)
	}
	owner := info.Sys().(*syscall.Stat_t)
	return inode{id: string(handle.Bytes()), mode: info.Mode(), state: fmt.Sprintf("%v %d:%d %s", info.Mode(), owner.Uid, owner.Gid, content)}, err
}

// hashStart reads enough for every file here. A new WAL is longer, but the rest of it is a hole.
func hashStart(name string) (string, error) {
	file, err := os.Open(name)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	start, err := io.ReadAll(io.LimitReader(file, 128<<10))
	return fmt.Sprintf("%.4x", sha256.Sum256(start)), err
}

// listing is what two trees must agree in: the state of each path that matters.
type listing map[string]string

func (t tree) listing() listing {
	list := listing{}
	for name, found := range t {
		if matters(name) {
			list[name] = found.state
		}
	}
	return list
}

var processID = regexp.MustCompile(`-[0-9]+/`)

// files is a listing that is the same however many attempts it took. It has no folders, and no process IDs in names.
func (t tree) files() listing {
	list := listing{}
	for name, found := range t {
		if matters(name) && !found.mode.IsDir() {
			list[processID.ReplaceAllString(name, "-PID/")] = found.state
		}
	}
	return list
}

func (l listing) has(state string) bool {
	return slices.Contains(slices.Collect(maps.Values(l)), state)
}

// compare returns an error that names the first path in which the listings differ.
func (l listing) compare(want listing) error {
	names := slices.Concat(slices.Collect(maps.Keys(l)), slices.Collect(maps.Keys(want)))
	slices.Sort(names)
	for _, name := range names {
		if l[name] != want[name] {
			return fmt.Errorf("%s is %q, and should be %q", name, l[name], want[name])
		}
	}
	return nil
}
