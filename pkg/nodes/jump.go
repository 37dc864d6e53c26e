package nodes

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"

	"golang.org/x/crypto/ssh"
)

// jumpHost is what the logins through one jump host share. If it needs a person, they all use one connection, since a
// one-time code works only once. Otherwise each has its own, so that their uploads do not queue behind each other.
type jumpHost struct {
	turn   chan struct{} // held for the fields below, and while finding out which kind it is
	logins atomic.Int32

	unattended bool
	failure    error // of the last login
	shared     atomic.Pointer[ssh.Client]
}

func (t target) route() string {
	if t.jump != nil {
		return t.jump.route() + "," + t.user + "@" + t.hostPort()
	}
	return t.proxyCommand + "," + t.user + "@" + t.hostPort()
}

// jumpClient returns a connection to a jump host. The caller closes it unless it is shared.
func (d *Dialer) jumpClient(ctx context.Context, t target) (client *ssh.Client, shared bool, err error) {
	entry, _ := d.jumps.LoadOrStore(t.route(), &jumpHost{turn: make(chan struct{}, 1)})
	j := entry.(*jumpHost)
	before := j.logins.Load()
	select {
	case j.turn <- struct{}{}:
	case <-ctx.Done():
		return nil, false, context.Cause(ctx)
	}
	if j.unattended {
		<-j.turn
		client, _, err = d.login(ctx, t)
		return client, false, err
	}
	defer func() { <-j.turn }()
	if client := j.shared.Load(); client != nil {
		return client, true, nil
	}
	if j.logins.Load() != before && j.failure != nil {
		return nil, false, j.failure // It failed while this one waited, and would only fail again.
	}
	client, attended, err := d.login(ctx, t)
	if ctx.Err() == nil {
		j.failure = err
		j.logins.Add(1)
	}
	if err != nil {
		return nil, false, err
	}
	if j.unattended = !attended; attended {
		j.shared.Store(client)
		go func() {
			_ = client.Wait()
			j.shared.CompareAndSwap(client, nil)
		}()
	}
	return client, attended, nil
}

// throughJump opens a connection from a target's jump host to its SSH port.
func (d *Dialer) throughJump(ctx context.Context, t target) (net.Conn, error) {
	if conn, err := d.throughJumpMaster(ctx, t); !errors.Is(err, errNoMaster) {
		return conn, unreachable(t, err)
	}
	jump, shared, err := d.jumpClient(ctx, *t.jump)
	if err != nil {
		return nil, fmt.Errorf("jump host: %w", err)
	}
	timed, cancel := context.WithTimeout(ctx, d.options.Timeout)
	defer cancel()
	conn, err := jump.DialContext(timed, "tcp", t.hostPort())
	switch {
	case err == nil && shared:
		return withDeadlines(conn), nil // This can be closed even while the link is dead.
	case err == nil:
		return closeWith{conn, jump.Close}, nil
	case !shared:
		_ = jump.Close()
	}
	return nil, unreachable(t, err)
}

// throughJumpMaster sends no ping first, since a jump host may answer any session with a ForceCommand.
func (d *Dialer) throughJumpMaster(ctx context.Context, t target) (net.Conn, error) {
	path := t.jump.controlPath
	if path == "" {
		return nil, errNoMaster
	}
	timed, cancel := context.WithTimeout(ctx, d.options.Timeout)
	defer cancel()
	conn, err := newControlMaster(path, d.options.Timeout).forward(timed, t.hostPort())
	switch {
	case errors.Is(err, errChannelRefused):
		return nil, errors.New("the jump host cannot reach it, or forbids forwarding")
	case errors.Is(err, context.DeadlineExceeded):
		return nil, fmt.Errorf("no answer within %s, from it or from the jump host's ControlMaster at %s", d.options.Timeout, path)
	}
	return conn, err
}

func (d *Dialer) closeJumps() {
	for _, entry := range d.jumps.Range {
		if client := entry.(*jumpHost).shared.Load(); client != nil {
			_ = client.Close() // It fails only for a connection that has closed already.
		}
	}
}
