package simulation

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"time"

	"google.golang.org/grpc/test/bufconn"

	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

const (
	clientPort, peerPort, apiPort = 2379, 2380, 6443
	sharedAddress                 = "10.0.0.100"
	bufferSize                    = 16 << 10
	connectTimeout                = 3 * time.Second
)

var errKilled = errors.New("the command was killed")

// Connect implements cluster.Dialer.
func (s *session) Connect(ctx context.Context, address string) (*nodes.Node, error) {
	l := link{session: s, to: s.hostAt(address)}
	if err := l.travel(ctx, "login"); err != nil {
		return nil, fmt.Errorf("connect to %s: %v", address, err) //nolint:errorlint // There was no connection to lose.
	}
	return nodes.New(address, l), nil
}

// ConnectPeer implements cluster.Dialer.
func (s *session) ConnectPeer(ctx context.Context, _ *nodes.Node, _, address string) (*nodes.Node, error) {
	return s.Connect(ctx, address)
}

// Local implements cluster.Dialer.
func (*session) Local(context.Context) (*nodes.Node, error) { return nil, errors.ErrUnsupported }

// link stands in for SSH. Like that, it connects again by itself.
type link struct {
	*session
	to *host
}

// connection is what breaks together.
type connection struct {
	broken  chan struct{}
	tunnels []net.Conn
}

func (s *session) connectionTo(h *host) *connection {
	if s.connections[h] == nil {
		s.connections[h] = &connection{broken: make(chan struct{})}
	}
	return s.connections[h]
}

func (s *session) disconnect(h *host) {
	if c := s.connections[h]; c != nil {
		close(c.broken)
		for _, tunnel := range c.tunnels {
			_ = tunnel.Close()
		}
		delete(s.connections, h)
	}
}

// travel takes as long as a request does, and fails if that does not arrive.
func (l link) travel(ctx context.Context, what string) error {
	l.mu.Lock()
	delay, isKilled := time.Until(l.hangsUntil), l.isKilled
	isReachable := l.to != nil && l.to.isUp()
	l.mu.Unlock()
	switch {
	case isKilled:
		return errKilled
	case isReachable:
		delay = max(delay, 0) + l.jitter(l.latency, l.to.name, l.name+what)
	default:
		delay = l.jitter(connectTimeout, l.name, what)
	}
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(delay):
	}
	if !isReachable {
		return fmt.Errorf("%w: no route to host", nodes.ErrConnectionLost)
	}
	return nil
}

// Run implements nodes.Transport.
func (l link) Run(ctx context.Context, line string, stdin io.Reader, stdout, stderr io.Writer) (int, error) {
	input, err := io.ReadAll(stdin)
	if err != nil {
		return 0, err
	}
	p := newProcess(line, input)
	if err := l.travel(ctx, p.function); err != nil {
		return 0, err
	}
	broken, done := l.spawn(p)
	select {
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	case <-broken:
		return 0, nodes.ErrConnectionLost
	case status := <-done:
		l.mu.Lock()
		hang := time.Until(l.hangsUntil)
		l.mu.Unlock()
		if err := wait.Sleep(ctx, hang); err != nil {
			return 0, err
		}
		_, outErr := stdout.Write(p.stdout.Bytes())
		_, errErr := stderr.Write(p.stderr.Bytes())
		return status, errors.Join(outErr, errErr)
	}
}

// spawn starts a process. A fault may strike before that, and before its reply.
func (l link) spawn(p *process) (broken chan struct{}, done chan int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	c, done := l.connectionTo(l.to), make(chan int, 1)
	if l.isKilled || !l.to.isUp() {
		l.disconnect(l.to)
		return c.broken, done
	}
	p.attach(l.to, l.session)
	if p.reach(); l.connections[l.to] != c {
		p.stdin = p.stdin[:l.random.IntN(len(p.stdin)+1)]
	}
	l.background.Go(func() {
		status := p.run()
		l.mu.Lock()
		defer l.mu.Unlock()
		if !p.isHeartbeat() {
			l.trace("%s: %s on %s exits %d", l.name, p.function, l.to.name, status)
		}
		if p.reach(); l.connections[l.to] == c {
			done <- status
		}
	})
	return c.broken, done
}

// Dial implements nodes.Transport.
func (l link) Dial(ctx context.Context, address string) (net.Conn, error) {
	if err := l.travel(ctx, address); err != nil {
		return nil, err
	}
	l.mu.Lock()
	listener, err := l.route(address)
	l.mu.Unlock()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", address, err)
	}
	if listener == nil {
		ours, theirs := net.Pipe() // The peer port answers by closing, as etcd does for a certificate of another machine.
		return ours, theirs.Close()
	}
	conn, err := listener.DialContext(ctx)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", address, nodes.ErrRefused)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.connectionTo(l.to)
	if c.tunnels = append(c.tunnels, conn); l.isKilled {
		l.disconnect(l.to)
	}
	return conn, nil
}

func (l link) route(address string) (*bufconn.Listener, error) {
	name, portText, _ := net.SplitHostPort(address)
	port, _ := strconv.Atoi(portText)
	if api := l.workingAPI(); name == sharedAddress && api != nil && time.Now().After(l.to.refusesUntil) {
		return api.listen(), nil
	}
	switch h := l.hostAt(name); {
	case !l.to.isUp():
		return nil, nodes.ErrConnectionLost
	case name == sharedAddress:
	case h == nil || !h.isUp():
		return nil, errors.New("no route to host")
	case port == clientPort && h.member != nil:
		return h.member.listen(), nil
	case port == peerPort && h.member != nil:
		return nil, nil
	case port == apiPort && h.api != nil:
		return h.api.listen(), nil
	}
	return nil, nodes.ErrRefused
}

// Close implements nodes.Transport. A session's connections end with it.
func (link) Close() error { return nil }
