package nodes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"syscall"
	"time"

	securejoin "github.com/cyphar/filepath-securejoin"
)

// Local returns the machine that this program runs on. With no sh on the PATH, as in a minimal
// container, it can still dial and read files, as the present user.
func (d *Dialer) Local(ctx context.Context) (*Node, error) {
	node := &Node{address: "local", root: d.options.HostRoot, transport: local{}}
	if _, err := exec.LookPath("sh"); err != nil {
		node.noShell = true
		return node, nil
	}
	if err := node.becomeRoot(ctx, d.sudoPassword, d.options.ShellTimeout); err != nil {
		return nil, err
	}
	return node, nil
}

type local struct{}

func (local) Run(ctx context.Context, line string, stdin io.Reader, stdout, stderr io.Writer) (int, error) {
	cmd := exec.CommandContext(ctx, "sh", "-c", line)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, stderr
	// A separate process group keeps Ctrl-C at the terminal from interrupting the script.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.WaitDelay = time.Second
	err := cmd.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		return exit.ExitCode(), nil
	}
	return 0, err
}

func (local) Dial(ctx context.Context, address string) (net.Conn, error) {
	return dialDirect(ctx, address)
}

func (local) Close() error { return nil }

func dialDirect(ctx context.Context, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return nil, fmt.Errorf("%s: %w", address, ErrRefused)
	}
	return conn, err
}

// readDirectly is ReadFiles without its script.
func (n *Node) readDirectly(depth int, paths []string) ([]File, error) {
	var files []File
	for _, name := range paths {
		found, err := n.readOne(depth, path.Clean("/"+name))
		if errors.Is(err, fs.ErrPermission) {
			found, err = []File{{Path: path.Clean("/" + name), Size: 1}}, nil
		}
		if err != nil && !isMissing(err) {
			return nil, err
		}
		files = append(files, found...)
	}
	return files, nil
}

// localPath follows links as the node itself would: an absolute one starts at HostRoot.
func (n *Node) localPath(name string) (string, error) {
	root, err := filepath.Abs(n.Path("/"))
	if err != nil {
		return "", err
	}
	return securejoin.SecureJoin(root, name)
}

func (n *Node) readOne(depth int, name string) ([]File, error) {
	local, err := n.localPath(name)
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(local)
	switch {
	case err != nil:
		return nil, err
	case info.IsDir() && depth > 0:
		children, err := os.ReadDir(local)
		var paths []string
		for _, child := range children {
			paths = append(paths, path.Join(name, child.Name()))
		}
		if err != nil {
			return nil, err
		}
		return n.readDirectly(depth-1, paths)
	case !info.Mode().IsRegular():
		return nil, nil
	}
	file := File{Path: name, Mode: info.Mode().Perm(), Size: info.Size(), Modified: info.ModTime().Truncate(time.Second)}
	if owner, ok := info.Sys().(*syscall.Stat_t); ok {
		file.UID, file.GID = int(owner.Uid), int(owner.Gid)
	}
	if file.Size <= MaxFileSize {
		if file.Data, err = os.ReadFile(local); err != nil {
			return nil, err
		}
	}
	return []File{file}, nil
}
