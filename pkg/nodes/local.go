package nodes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os/exec"
	"syscall"
	"time"
)

// Local returns the machine that this program runs on.
func (d *Dialer) Local(ctx context.Context) (*Node, error) {
	node := &Node{address: "local", root: d.options.HostRoot, transport: local{}}
	if err := node.becomeRoot(ctx, d.sudoPassword); err != nil {
		return nil, err
	}
	return node, nil
}

type local struct{}

func (local) run(ctx context.Context, line string, stdin io.Reader, stdout, stderr io.Writer) (int, error) {
	cmd := exec.CommandContext(ctx, "sh", "-c", line)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, stderr
	// In a group of its own, a script is not cut in half by Ctrl-C at the terminal.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.WaitDelay = time.Second
	err := cmd.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		return exit.ExitCode(), nil
	}
	return 0, err
}

func (local) dial(ctx context.Context, address string) (net.Conn, error) {
	return dialDirect(ctx, address)
}

func (local) close() error { return nil }

func dialDirect(ctx context.Context, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return nil, fmt.Errorf("%s: %w", address, ErrRefused)
	}
	return conn, err
}
