package nodes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
)

// maxConnections bounds the logins to one node. There is one, unless sshd's MaxSessions is low.
const maxConnections = 6

type sshTransport struct {
	dialer  *Dialer
	target  target
	dialing chan struct{} // held while logging in

	mu      sync.Mutex
	clients []*ssh.Client
	closed  bool
}

// client returns the i-th live connection, or a new one if there are not that many.
func (s *sshTransport) client(ctx context.Context, i int) (*ssh.Client, error) {
	if client, err := s.existing(i); client != nil || err != nil {
		return client, err
	}
	select {
	case s.dialing <- struct{}{}:
		defer func() { <-s.dialing }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if client, err := s.existing(i); client != nil || err != nil {
		return client, err
	}
	client, err := s.dialer.login(ctx, s.target)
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

func (s *sshTransport) close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for _, client := range s.clients {
		_ = client.Close() // It fails only for a connection that has closed already.
	}
	return nil
}

func (s *sshTransport) session(ctx context.Context) (*ssh.Session, error) {
	for i := 0; ; i++ {
		client, err := s.client(ctx, i%maxConnections)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrConnectionLost, err)
		}
		session, err := client.NewSession()
		switch {
		case err == nil:
			return session, nil
		case !errors.As(err, new(*ssh.OpenChannelError)):
			s.drop(client)
			return nil, fmt.Errorf("%w: %w", ErrConnectionLost, err)
		case i >= 20*maxConnections:
			return nil, fmt.Errorf("sshd refuses to open a session; check its MaxSessions: %w", err)
		case i >= maxConnections:
			time.Sleep(20 * time.Millisecond)
		}
	}
}

func (s *sshTransport) run(ctx context.Context, line string, stdin io.Reader, stdout, stderr io.Writer) (int, error) {
	// Every call into the library can block on a dead link, so they run aside, and lose their
	// right to write when this returns.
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
	go func() { done <- s.execute(ctx, line, stdin, gate(stdout), gate(stderr)) }()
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
	if err != nil && !errors.As(err, new(*ssh.ExitError)) {
		return ErrConnectionLost
	}
	return err
}

func (s *sshTransport) dial(ctx context.Context, address string) (net.Conn, error) {
	client, err := s.client(ctx, 0)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrConnectionLost, err)
	}
	tunnel, err := client.DialContext(ctx, "tcp", address)
	if err == nil {
		return withDeadlines(tunnel), nil
	}
	failure, rejected := errors.AsType[*ssh.OpenChannelError](err)
	switch {
	case ctx.Err() != nil:
		return nil, fmt.Errorf("%s does not answer: %w", address, context.Cause(ctx))
	case !rejected:
		return nil, fmt.Errorf("%w: %w", ErrConnectionLost, err)
	case failure.Reason == ssh.Prohibited:
		return s.dialAround(ctx, address)
	case strings.Contains(strings.ToLower(failure.Message), "refused"):
		return nil, fmt.Errorf("%s: %w", address, ErrRefused)
	}
	return nil, fmt.Errorf("%s: %s", address, failure.Message)
}

// dialAround connects from this machine, for a node whose sshd forbids forwarding.
func (s *sshTransport) dialAround(ctx context.Context, address string) (net.Conn, error) {
	host, _, _ := net.SplitHostPort(address)
	nodeIsHere := isLoopback(s.target.host) && s.target.jump == nil && s.target.proxyCommand == ""
	if isLoopback(host) && !nodeIsHere {
		return nil, fmt.Errorf("sshd forbids forwarding, and %s can be reached only from the node", address)
	}
	conn, err := dialDirect(ctx, address)
	if err != nil && !errors.Is(err, ErrRefused) {
		return nil, fmt.Errorf("sshd forbids forwarding, and a direct connection fails: %w", err)
	}
	return conn, err
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && ip.IsLoopback()
}

// withDeadlines gives a tunnel the deadlines that TLS, HTTP and gRPC rely on and SSH channels lack.
func withDeadlines(tunnel net.Conn) net.Conn {
	ours, theirs := net.Pipe()
	go func() {
		_, _ = io.CopyBuffer(theirs, tunnel, make([]byte, 256<<10))
		_ = theirs.Close()
	}()
	go func() {
		_, _ = io.Copy(tunnel, theirs)
		_ = tunnel.Close()
	}()
	return ours
}
