package nodes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"
)

// maxConnections limits the SSH connections to one node. There is one, unless sshd's MaxSessions is low.
const maxConnections = 6

type sshTransport struct {
	dialer  *Dialer
	target  target
	master  *controlMaster // if not nil, it is tried first
	life    context.Context
	end     context.CancelFunc
	dialing chan struct{} // held while logging in
	running atomic.Int32  // sessions in use
	spares  *spares

	mu      sync.Mutex
	clients []*ssh.Client
	closed  bool
}

func (d *Dialer) openTransport(ctx context.Context, t target) (*sshTransport, error) {
	s := &sshTransport{dialer: d, target: t, master: d.findMaster(ctx, t), dialing: make(chan struct{}, 1), spares: newSpares()}
	s.life, s.end = context.WithCancel(context.WithoutCancel(ctx))
	if s.master != nil {
		go s.master.watch(s.life)
	} else if _, err := s.addClient(ctx); err != nil {
		s.end()
		return nil, err
	}
	return s, nil
}

// client returns the i-th live connection, or a new one if there are not that many.
func (s *sshTransport) client(ctx context.Context, i int) (*ssh.Client, error) {
	if client, err := s.existing(i); client != nil || err != nil {
		return client, err
	}
	select {
	case s.dialing <- struct{}{}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	// The login outlives a caller that gives up. Otherwise requests with short timeouts would each ask for a password, or start a slow proxy, in vain.
	var client *ssh.Client
	done := make(chan error, 1)
	go func() {
		defer func() { <-s.dialing }()
		var err error
		if client, err = s.existing(i); client == nil && err == nil {
			client, err = s.addClient(s.life)
		}
		done <- err
	}()
	select {
	case err := <-done:
		return client, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (s *sshTransport) addClient(ctx context.Context) (*ssh.Client, error) {
	client, _, err := s.dialer.login(ctx, s.target)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		_ = client.Close()
		return nil, net.ErrClosed
	}
	s.clients = append(s.clients, client)
	go func() {
		_ = client.Wait()
		s.drop(client)
	}()
	return client, nil
}

func (s *sshTransport) usesMaster() bool { return s.master != nil && s.life.Err() == nil }

func (s *sshTransport) existing(i int) (*ssh.Client, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, net.ErrClosed
	}
	if i < len(s.clients) {
		return s.clients[i], nil
	}
	return nil, nil
}

func (s *sshTransport) drop(client *ssh.Client) {
	_ = client.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clients = slices.DeleteFunc(s.clients, func(c *ssh.Client) bool { return c == client })
}

func (s *sshTransport) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.end()
	for _, client := range s.clients {
		_ = client.Close() // It fails only for a connection that has closed already.
	}
	return nil
}

// open opens a channel on the i-th connection. A connection that turns out to be dead is replaced
// once, which is safe because nothing has run yet.
func (s *sshTransport) open(ctx context.Context, i int, channel func(*ssh.Client) error) (err error) {
	for range 2 {
		var client *ssh.Client
		if client, err = s.client(ctx, i); err != nil {
			break
		}
		if err = channel(client); err == nil || ctx.Err() != nil || errors.As(err, new(*ssh.OpenChannelError)) {
			return err
		}
		s.drop(client)
	}
	return fmt.Errorf("%w: %w", ErrConnectionLost, err)
}

func (s *sshTransport) session(ctx context.Context) (session *ssh.Session, err error) {
	for i, refusals := 0, 0; ctx.Err() == nil; i++ {
		err = s.open(ctx, i%maxConnections, func(client *ssh.Client) (err error) {
			began := time.Now()
			session, err = client.NewSession()
			s.spares.noteRoundTrip(time.Since(began))
			return err
		})
		if errors.Is(err, ErrConnectionLost) || !errors.As(err, new(*ssh.OpenChannelError)) {
			return session, err
		}
		// While our own commands hold the sessions, this one waits its turn.
		if refusals++; s.running.Load() > 0 {
			refusals = 0
		}
		if refusals > 10*maxConnections {
			return nil, fmt.Errorf("sshd refuses to open a session; check its MaxSessions: %w", err)
		}
		if i >= maxConnections {
			time.Sleep(20 * time.Millisecond)
		}
	}
	return nil, context.Cause(ctx)
}

func (s *sshTransport) Run(ctx context.Context, line string, stdin io.Reader, stdout, stderr io.Writer) (int, error) {
	if s.usesMaster() {
		if status, err := s.master.run(ctx, line, stdin, stdout, stderr); !errors.Is(err, errNoMaster) {
			return status, err
		}
	}
	return supervise(ctx, stdout, stderr, func(ctx context.Context, stdout, stderr io.Writer) error {
		return s.execute(ctx, line, stdin, stdout, stderr)
	})
}

// supervise returns a session's exit status. Every call into the library can block on a dead link, so they run in a goroutine,
// whose writes are refused once this function returns.
func supervise(ctx context.Context, stdout, stderr io.Writer, execute func(ctx context.Context, stdout, stderr io.Writer) error) (int, error) {
	var writing sync.Mutex
	var writeErr error
	ctx, cancel := context.WithCancel(ctx)
	defer func() {
		cancel()
		writing.Lock()
		defer writing.Unlock()
		writeErr = net.ErrClosed
	}()
	done := make(chan error, 3)
	gate := func(w io.Writer) io.Writer {
		return writerFunc(func(p []byte) (n int, err error) {
			writing.Lock()
			defer writing.Unlock()
			if writeErr == nil {
				if n, writeErr = w.Write(p); writeErr != nil {
					done <- writeErr
				}
			}
			return n, writeErr
		})
	}
	go func() { done <- execute(ctx, gate(stdout), gate(stderr)) }()
	select {
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	case err := <-done:
		if exit, ok := errors.AsType[*ssh.ExitError](err); ok {
			return exit.ExitStatus(), nil
		}
		return 0, err
	}
}

func (s *sshTransport) execute(ctx context.Context, line string, stdin io.Reader, stdout, stderr io.Writer) error {
	session, err := s.session(ctx)
	if err != nil {
		return err
	}
	s.running.Add(1)
	defer s.running.Add(-1)
	context.AfterFunc(ctx, func() { _ = session.Close() })
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	session.Stdout, session.Stderr = stdout, stderr
	// With session.Stdin, a script that ends without reading its input would count as failed.
	input, err := session.StdinPipe()
	if err != nil {
		return err
	}
	if err = session.Start(line); err == nil {
		go func() {
			_, _ = io.Copy(input, stdin)
			_ = input.Close()
		}()
		err = session.Wait()
	}
	return exitOrLoss(err)
}

func exitOrLoss(err error) error {
	if err != nil && !errors.As(err, new(*ssh.ExitError)) {
		return ErrConnectionLost
	}
	return err
}
