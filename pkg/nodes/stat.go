package nodes

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
)

// Entry is what is at a path on a node.
type Entry struct {
	// Link is the target of a symbolic link, and "" for anything else.
	Link  string
	IsDir bool
}

// Stat returns an entry for each of the paths that exists. It does not follow a link at the end of a path.
func (n *Node) Stat(ctx context.Context, paths ...string) (map[string]Entry, error) {
	// A command line has room for about 128 KiB.
	const pathsPerCommand = 400
	entries := map[string]Entry{}
	stat := n.statByScript
	if n.noShell {
		stat = n.statDirectly
	}
	for some := range slices.Chunk(paths, pathsPerCommand) {
		if err := stat(ctx, some, entries); err != nil {
			return nil, fmt.Errorf("look at files: %w", err)
		}
	}
	return entries, nil
}

func (n *Node) statByScript(ctx context.Context, paths []string, entries map[string]Entry) error {
	var args []string
	for _, name := range paths {
		args = append(args, n.Path(name))
	}
	out, err := n.Run(ctx, Command{Script: scripts.Call("print_entries"), Args: args, ReadOnly: true})
	if err != nil {
		return err
	}
	answers := strings.Split(string(out), "\x00")
	if len(answers) != len(paths)+1 {
		return errors.New("the node's answer is malformed")
	}
	for i, name := range paths {
		if kind, target, _ := strings.Cut(answers[i], " "); kind != "" {
			entries[name] = Entry{Link: target, IsDir: kind == "folder"}
		}
	}
	return nil
}

func (n *Node) statDirectly(_ context.Context, paths []string, entries map[string]Entry) error {
	for _, name := range paths {
		folder, err := n.localPath(path.Dir(name))
		var info fs.FileInfo
		if err == nil {
			info, err = os.Lstat(path.Join(folder, path.Base(name)))
		}
		if isMissing(err) || errors.Is(err, fs.ErrPermission) {
			continue
		}
		if err != nil {
			return err
		}
		target, _ := os.Readlink(path.Join(folder, path.Base(name))) // This fails for anything but a link.
		entries[name] = Entry{Link: target, IsDir: info.IsDir()}
	}
	return nil
}

func isMissing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ELOOP)
}
