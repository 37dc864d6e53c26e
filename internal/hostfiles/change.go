package hostfiles

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/script"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

//go:embed hostfiles.sh
var scripts script.File

// Change is what a run does to one host's files.
type Change struct {
	// Tree has the files, links and empty folders to write.
	Tree
	// Blank is true of a host that is no master yet.
	Blank bool
	// Park has the paths of manifests that leave the kubelet's folder first.
	Park []string
	// RestartKubelet is true if the kubelet's own files change, and RestartPods names the other static pods whose files do.
	RestartKubelet bool
	RestartPods    []string
	// Template names the master whose files these are made from, if that is another one.
	Template string
	// Signed lists the files that get a new certificate.
	Signed []string
}

// Over returns what reading some paths will give once the change is made. now is what it gives today.
func (c *Change) Over(now []nodes.File, depth int, paths []string) []nodes.File {
	var files []nodes.File
	for _, name := range paths {
		planned := c.Read(depth, name)
		files = append(files, planned...)
		for _, file := range now {
			isListed := slices.ContainsFunc(files, func(other nodes.File) bool { return other.Path == file.Path })
			if Within(file.Path, path.Clean(name)) && !isListed && !slices.Contains(c.Park, file.Path) {
				files = append(files, file)
			}
		}
	}
	return files
}

// Record is the folder on a host in which a run notes what it writes there. Every method can be repeated, also after it was cut off half-way.
type Record struct {
	// Node must be under the lock for any change.
	Node   *nodes.Node
	Folder string
}

func (r Record) command(function string, args ...string) nodes.Command {
	return nodes.Command{Script: scripts.Call(function), Args: append([]string{r.Node.Path(r.Folder), strings.TrimSuffix(r.Node.Path("/"), "/")}, args...)}
}

func (r Record) run(ctx context.Context, function string, args ...string) error {
	_, err := r.Node.Run(ctx, r.command(function, args...))
	return err
}

// Write puts a tree in place, and keeps every file that it replaces (invariant 3).
func (r Record) Write(ctx context.Context, t Tree) error {
	for _, folder := range t.Folders {
		if err := r.run(ctx, "add_folder", folder); err != nil {
			return fmt.Errorf("make %s: %w", folder, err)
		}
	}
	for _, file := range t.Files() {
		command := r.command("put_file", file.Path, strconv.Itoa(len(file.Data)), fmt.Sprintf("%d:%d", file.UID, file.GID), fmt.Sprintf("%o", file.Mode.Perm()))
		command.Stdin = bytes.NewReader(file.Data)
		if _, err := r.Node.Run(ctx, command); err != nil {
			return fmt.Errorf("write %s: %w", file.Path, err)
		}
	}
	for _, link := range slices.Sorted(maps.Keys(t.Links)) {
		if err := r.run(ctx, "add_link", link, t.Links[link]); err != nil {
			return fmt.Errorf("make the link %s: %w", link, err)
		}
	}
	return nil
}

// Finish notes that the host has all of its change.
func (r Record) Finish(ctx context.Context) error { return r.run(ctx, "finish_changes") }

// Undo removes what was added, and puts back what was replaced. The folders that were made stay.
func (r Record) Undo(ctx context.Context) error { return r.run(ctx, "undo_changes") }

// Progress is how far a run has got with a host's files.
type Progress struct {
	Finished bool
	// Added are the paths that did not exist before, and Replaced the files as they were.
	Added    []string
	Replaced []nodes.File
}

// Progress reads the record, and changes nothing.
func (r Record) Progress(ctx context.Context) (p Progress, err error) {
	const anyDepth = 16
	files, err := r.Node.ReadFiles(ctx, anyDepth, r.Folder)
	for _, file := range files {
		part, name, _ := strings.Cut(strings.TrimPrefix(file.Path, r.Folder+"/"), "/")
		switch file.Path = "/" + name; part {
		case "finished":
			p.Finished = true
		case "added":
			p.Added = append(p.Added, file.Path)
		case "replaced":
			p.Replaced = append(p.Replaced, file)
		}
	}
	return p, err
}

// Before returns a tree as it was before the run wrote to the host.
func (p Progress) Before(now Tree) Tree {
	before := now.Clone()
	for _, file := range p.Replaced {
		if before.Has(file.Path) {
			before.Put(file)
		}
	}
	for _, name := range p.Added {
		before.Delete(name)
	}
	return before
}
