// Package nodes runs commands as root on a cluster's machines, reads their files and opens
// connections from them, over SSH or on the machine itself.
//
// Nothing is installed on a node. It needs a POSIX shell and coreutils.
package nodes

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/script"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/internal/verbose"
)

var (
	// ErrConnectionLost means that a command may or may not have run, and may be running still.
	ErrConnectionLost = errors.New("connection lost")
	// ErrSudo means that the SSH user can log in, but cannot become root.
	ErrSudo = errors.New("cannot become root")
	// ErrRefused means that a dialled address answered, and nothing listens on the port.
	ErrRefused = errors.New("connection refused")
	// ErrReadOnly means that a read-only view was asked to change something.
	ErrReadOnly = errors.New("this view of the node is read-only")
)

const defaultStallTimeout = 2 * time.Minute

// loggedLength is how many characters of a command --verbose shows. Some commands take dozens of paths.
const loggedLength = 160

// Command is a shell script to run as root. It stops at the first command that fails.
type Command struct {
	// Script must be a constant. Put everything else in Args, which it sees as "$1", "$2" and so on.
	// Arguments show in ps and in logs, so a secret goes in Stdin.
	Script string
	Args   []string
	// ReadOnly promises that the script changes nothing.
	ReadOnly bool
	Stdin    io.Reader
	// Stdout, if set, receives the output in place of Run's result.
	Stdout io.Writer
	// Patience is a timeout: how long the script may move no data before Run fails. The default is two minutes.
	Patience time.Duration
}

// ExitError is a script's failure.
type ExitError struct {
	Status int
	Stderr string
}

func (e *ExitError) Error() string {
	if e.Stderr == "" {
		return fmt.Sprintf("the command exited with status %d", e.Status)
	}
	return e.Stderr
}

// startError is a failure before the script began. It is not an ExitError, so that no caller mistakes the status for the script's.
type startError struct {
	status         int
	stdout, stderr string
}

func (e *startError) Error() string {
	return fmt.Sprintf("the shell did not start (status %d): %s", e.status, strings.TrimSpace(e.stdout+"\n"+e.stderr))
}

// Transport reaches a machine. A Dialer has one for SSH and one for this machine, and New takes any other.
type Transport interface {
	// Run gives a command line to a POSIX shell, and returns its exit status. It fails with ErrConnectionLost if the outcome is unknown.
	Run(ctx context.Context, line string, stdin io.Reader, stdout, stderr io.Writer) (int, error)
	// Dial opens a TCP connection from the machine. It fails with ErrRefused if nothing listens.
	Dial(ctx context.Context, address string) (net.Conn, error)
	Close() error
}

// New returns the node behind a transport whose shell runs as root.
func New(address string, transport Transport) *Node {
	return &Node{address: address, transport: transport}
}

// Node is one machine. It is safe for concurrent use, and connects again when its connection has dropped.
type Node struct {
	address   string
	root      string
	transport Transport
	sudo      string // prefix of the command line; empty when logged in as root
	password  string
	readOnly  bool
	noShell   bool
	wrap      bool // whether the login shell needs forAnyShell
	guards    []func() string
}

// Address is the address that the node was reached at, or "local".
func (n *Node) Address() string { return n.address }

// Path turns an absolute path on the node into the one that a script must use; see Options.HostRoot.
func (n *Node) Path(p string) string {
	p = path.Clean("/" + p)
	if n.root == "" {
		return p
	}
	if path.IsAbs(n.root) {
		return path.Join(n.root, p)
	}
	return "./" + path.Join(n.root, p)
}

// ReadOnly returns a view of the node that runs only commands marked ReadOnly.
func (n *Node) ReadOnly() *Node {
	view := *n
	view.readOnly = true
	return &view
}

// Guarded returns a view of the node that runs the script from guard, in the same shell, before every command that is
// not marked ReadOnly. The guard prevents the command by exiting. Any earlier guards of n run first.
func (n *Node) Guarded(guard func() string) *Node {
	view := *n
	view.guards = append(slices.Clip(n.guards), guard)
	return &view
}

// Dial opens a TCP connection from the node. Where sshd forbids that, it connects from this machine.
func (n *Node) Dial(ctx context.Context, address string) (net.Conn, error) {
	request := verbose.Start(ctx, "tcp", n.address, "connect to "+address)
	conn, err := n.transport.Dial(ctx, address)
	request.End(err)
	return conn, err
}

// Close ends the connection, for every view of the node.
func (n *Node) Close() error { return n.transport.Close() }

// Run runs a command and returns its output. A script that fails gives an *ExitError.
func (n *Node) Run(ctx context.Context, c Command) ([]byte, error) {
	if slices.ContainsFunc(c.Args, func(arg string) bool { return strings.Contains(arg, "\x00") }) {
		return nil, errors.New("an argument contains a NUL byte") // sshd would drop the whole connection.
	}
	if !c.ReadOnly {
		if n.readOnly {
			return nil, ErrReadOnly
		}
		for _, guard := range slices.Backward(n.guards) {
			c.Script = guard() + "\n" + c.Script
		}
	}
	out, err := n.runLogged(ctx, c)
	if errors.Is(err, ErrConnectionLost) && c.ReadOnly && c.Stdin == nil && c.Stdout == nil {
		return n.runLogged(ctx, c)
	}
	return out, err
}

// runLogged gives --verbose the function, its arguments and its exit status. Input and output can hold keys, and are left out.
func (n *Node) runLogged(ctx context.Context, c Command) ([]byte, error) {
	call := shell.Quote(append([]string{script.Function(c.Script)}, c.Args...)...)
	if short := fmt.Sprintf("%.*s", loggedLength, call); short != call {
		call = short + "..."
	}
	request := verbose.Start(ctx, "command", n.address, call)
	out, err := n.runOnce(ctx, c)
	if exit, ok := errors.AsType[*ExitError](err); ok {
		request.Log(fmt.Sprintf("exit status %d", exit.Status))
	} else if start, ok := errors.AsType[*startError](err); ok {
		request.Log(fmt.Sprintf("sudo or the shell did not start the script (exit status %d)", start.status))
	} else {
		request.End(err)
	}
	return out, err
}

// preamble fixes the locale, keeps new files private, and adds the folders that sudo's PATH often lacks.
const preamble = `set -eu; umask 077; export LC_ALL=C PATH="$PATH:/usr/local/bin:/usr/local/sbin:/usr/sbin:/sbin:/opt/bin"`

func (n *Node) runOnce(ctx context.Context, c Command) ([]byte, error) {
	if c.Patience == 0 {
		c.Patience = defaultStallTimeout
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(c.Patience, func() { cancel(fmt.Errorf("the command made no progress for %s", c.Patience)) })
	defer stall.Stop()
	moved := writerFunc(func(p []byte) (int, error) { stall.Reset(c.Patience); return len(p), nil })

	var result bytes.Buffer
	if c.Stdout == nil {
		c.Stdout = &result
	}
	var broken streamFailure
	inputs := []io.Reader{strings.NewReader(n.passwordLine())}
	if c.Stdin != nil {
		inputs = append(inputs, io.TeeReader(broken.reader(c.Stdin), moved))
	}
	// Login scripts and sudo may print, so the script's own output starts after a marker.
	marker := rand.Text()
	var earlyStdout, earlyStderr, failure tail
	stdout := &afterMarker{marker: []byte(marker + "\n"), before: &earlyStdout, next: io.MultiWriter(broken.writer(c.Stdout), moved)}
	stderr := &afterMarker{marker: stdout.marker, before: &earlyStderr, next: &failure}
	text := fmt.Sprintf("%s; echo %s; echo %[2]s >&2\n%s", preamble, marker, c.Script)
	line := shell.Quote(append([]string{"sh", "-c", text, "etcd-restore"}, c.Args...)...)

	var status int
	var err error
	if spare, request := n.takeShell(line, c.Stdin); spare != nil {
		status, err = supervise(ctx, stdout, stderr, func(ctx context.Context, stdout, stderr io.Writer) error {
			return spare.run(ctx, request, stdout, stderr)
		})
	} else {
		status, err = n.transport.Run(ctx, n.forLoginShell(line), io.MultiReader(inputs...), stdout, stderr)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case broken.err() != nil:
		return nil, broken.err()
	case err != nil:
		return nil, err
	case !stdout.found:
		return nil, &startError{status: status, stdout: earlyStdout.String(), stderr: earlyStderr.String()}
	case status != 0:
		return nil, &ExitError{Status: status, Stderr: failure.String()}
	}
	return result.Bytes(), nil
}

// forLoginShell returns what makes the login shell run a command line as root.
func (n *Node) forLoginShell(line string) string {
	if n.wrap {
		return forAnyShell(n.sudo + line)
	}
	return n.sudo + line
}

// passwordLine is what sudo reads before the command's own input.
func (n *Node) passwordLine() string {
	if n.password == "" {
		return ""
	}
	return n.password + "\n"
}
