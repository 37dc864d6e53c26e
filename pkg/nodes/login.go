package nodes

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/etcd-restore/etcd-restore/internal/verbose"
)

var errUnreachable = errors.New("cannot connect")

// unreachable describes a failure to open the byte stream to a target. It returns nil for nil.
func unreachable(t target, err error) error {
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		err = failure.Err
	}
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w to %s: %w", errUnreachable, t.hostPort(), err)
}

// login opens one SSH connection, and reports whether that needed a person. The library has no timeout past
// the TCP connect, so every deadline here works by closing the connection.
func (d *Dialer) login(ctx context.Context, t target) (_ *ssh.Client, attended bool, err error) {
	request := verbose.StartVia(ctx, "ssh", t.nodeAddress, t.hostPort(), "log in as "+t.user)
	defer func() { request.End(err) }()
	d.asking.Lock()
	known, err := d.loadHostKeys(t)
	d.asking.Unlock()
	if err != nil {
		return nil, false, err
	}
	conn, err := d.reach(ctx, t)
	if err != nil {
		return nil, false, err
	}
	watched := &watchedConn{Conn: conn}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	clock := startClock(d.options.Timeout, func() { _ = conn.Close() })
	proxyResult := d.superviseProxy(conn, t, clock)

	var trusted []byte
	var refusal error
	auth := &authenticator{dialer: d, target: t, clock: clock}
	server, channels, requests, err := ssh.NewClientConn(watched, t.hostPort(), &ssh.ClientConfig{
		User:              t.user,
		HostKeyAlgorithms: known.algorithms(),
		HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
			if trusted != nil { // The keys are exchanged again during a long transfer.
				if !bytes.Equal(trusted, key.Marshal()) {
					return errors.New("the host key changed during the connection")
				}
				return nil
			}
			defer clock.hold()()
			refusal, trusted = d.checkHostKey(t, key), key.Marshal()
			return refusal
		},
		AuthCallback: func(state *ssh.ClientAuthContext) (ssh.AuthMethod, error) { return auth.next(ctx, state) },
	})
	clock.hold()
	proxyErr := proxyResult()
	switch {
	case err == nil:
		client := ssh.NewClient(server, channels, requests)
		go keepAlive(client, watched, d.options.Timeout)
		return client, clock.wasAttended(), nil
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case clock.ranOut() > 0:
		err = unreachable(t, fmt.Errorf("no SSH login within %s", clock.ranOut()))
	case trusted == nil && proxyErr != nil:
		err = unreachable(t, proxyErr)
	case refusal != nil || auth.failure != nil:
		err = fmt.Errorf("log in to %s: %w", t.hostPort(), cmp.Or(refusal, auth.failure))
	default:
		err = fmt.Errorf("log in to %s: %s", t.hostPort(), strings.TrimPrefix(err.Error(), "ssh: handshake failed: "))
	}
	return nil, false, err
}

// reach opens the byte stream to a target's SSH port.
func (d *Dialer) reach(ctx context.Context, t target) (conn net.Conn, err error) {
	switch {
	case t.jump != nil:
		return d.throughJump(ctx, t)
	case t.proxyCommand != "":
		conn, err = d.startProxy(t)
	default:
		conn, err = (&net.Dialer{Timeout: d.options.Timeout}).DialContext(ctx, "tcp", t.hostPort())
	}
	return conn, unreachable(t, err)
}

// closeWith is a connection that also closes its carrier, such as a jump host's connection.
type closeWith struct {
	net.Conn
	carrier func() error
}

func (c closeWith) Close() error {
	_ = c.carrier() // First, since closing a channel on a dead link would block.
	return c.Conn.Close()
}

// watchedConn records that data has arrived. Any byte shows that the server is alive: on a slow link, the reply to a
// keepalive can queue behind an upload for a long time.
type watchedConn struct {
	net.Conn
	received atomic.Bool
}

func (w *watchedConn) Read(p []byte) (int, error) {
	n, err := w.Conn.Read(p)
	w.received.Store(true)
	return n, err
}

func keepAlive(client *ssh.Client, conn *watchedConn, timeout time.Duration) {
	const beats = 4
	closed := make(chan struct{})
	go func() {
		_ = client.Wait()
		close(closed)
	}()
	ticker := time.NewTicker(timeout / beats)
	defer ticker.Stop()
	for silent := 0; silent <= beats; silent++ {
		select {
		case <-closed:
			return
		case <-ticker.C:
		}
		if conn.received.Swap(false) {
			silent = 0
		} else if silent == 1 {
			go func() { _, _, _ = client.SendRequest("keepalive@openssh.com", true, nil) }()
		}
	}
	_ = conn.Close()
}
