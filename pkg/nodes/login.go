package nodes

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/internal/verbose"
)

var errUnreachable = errors.New("cannot connect")

// login opens one SSH connection. The library has no timeout past the TCP connect, so every
// deadline here works by closing the connection.
func (d *Dialer) login(ctx context.Context, t target) (_ *ssh.Client, err error) {
	request := verbose.StartVia(ctx, "ssh", t.nodeAddress, t.hostPort(), "log in as "+t.user)
	defer func() { request.End(err) }()
	conn, err := d.reach(ctx, t)
	if err != nil {
		return nil, err
	}
	watched := &watchedConn{Conn: conn}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	var timedOut atomic.Bool
	deadline := time.AfterFunc(d.options.Timeout, func() { timedOut.Store(true); _ = conn.Close() })
	defer deadline.Stop()
	// The time that the user takes to answer does not count against the server.
	ask := func(question func()) {
		deadline.Stop()
		question()
		deadline.Reset(d.options.Timeout)
	}

	var known hostKeys
	ask(func() {
		d.asking.Lock()
		defer d.asking.Unlock()
		known, err = d.loadHostKeys(t)
	})
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	var trusted []byte
	var refusal error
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
			ask(func() { refusal = d.checkHostKey(t, key) })
			trusted = key.Marshal()
			return refusal
		},
		Auth: []ssh.AuthMethod{ssh.PublicKeysCallback(func() (keys []ssh.Signer, err error) {
			ask(func() { keys, err = d.signers(t, ask) })
			return keys, err
		})},
	})
	switch {
	case err == nil:
		client := ssh.NewClient(server, channels, requests)
		go keepAlive(client, watched, d.options.Timeout)
		return client, nil
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case timedOut.Load():
		return nil, fmt.Errorf("%w to %s: no SSH login within %s", errUnreachable, t.hostPort(), d.options.Timeout)
	case trusted == nil && proxyFailure(conn) != nil:
		return nil, fmt.Errorf("%w to %s: %w", errUnreachable, t.hostPort(), proxyFailure(conn))
	case refusal != nil:
		return nil, fmt.Errorf("log in to %s: %w", t.hostPort(), refusal)
	case strings.Contains(err.Error(), "unable to authenticate"):
		return nil, fmt.Errorf("%s does not accept any offered key for the user %q; check the user and the key", t.hostPort(), t.user)
	}
	return nil, fmt.Errorf("log in to %s: %s", t.hostPort(), strings.TrimPrefix(err.Error(), "ssh: handshake failed: "))
}

// reach opens the byte stream to a target's SSH port.
func (d *Dialer) reach(ctx context.Context, t target) (conn net.Conn, err error) {
	var jump *ssh.Client
	if t.jump != nil {
		if jump, err = d.login(ctx, *t.jump); err != nil {
			return nil, fmt.Errorf("jump host: %w", err)
		}
	}
	timed, cancel := context.WithTimeout(ctx, d.options.Timeout)
	defer cancel()
	switch {
	case jump != nil:
		if conn, err = jump.DialContext(timed, "tcp", t.hostPort()); err != nil {
			_ = jump.Close()
		} else {
			conn = closeWith{conn, jump.Close}
		}
	case t.proxyCommand != "":
		conn, err = startProxy(strings.NewReplacer("%%", "%", "%h", t.host, "%p", t.port, "%r", shell.Quote(t.user)).Replace(t.proxyCommand))
	default:
		conn, err = new(net.Dialer).DialContext(timed, "tcp", t.hostPort())
	}
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		err = failure.Err
	}
	if err != nil {
		return nil, fmt.Errorf("%w to %s: %w", errUnreachable, t.hostPort(), err)
	}
	return conn, nil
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
