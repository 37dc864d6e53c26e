package nodes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/internal/verbose"
)

// controlMaster is a connection that the user's ssh has open, and lets others use.
type controlMaster struct {
	path     string
	timeout  time.Duration
	sessions atomic.Int32
	channels atomic.Int32
	heard    atomic.Bool // whether the server has shown life since watch last looked

	mu sync.Mutex
	// link ends when the server falls silent, and takes every channel with it.
	link context.Context
	drop context.CancelCauseFunc
}

func newControlMaster(path string, timeout time.Duration) *controlMaster {
	m := &controlMaster{path: path, timeout: timeout}
	m.link, m.drop = context.WithCancelCause(context.Background())
	return m
}

// findMaster returns a target's ControlMaster if one is open and its server answers. One can outlive its network, as after a laptop's sleep.
func (d *Dialer) findMaster(ctx context.Context, t target) *controlMaster {
	if t.controlPath == "" {
		return nil
	}
	m := newControlMaster(t.controlPath, d.options.Timeout)
	request := verbose.StartVia(ctx, "ssh", t.nodeAddress, t.hostPort(), "use the ControlMaster at "+m.path)
	timed, cancel := context.WithTimeoutCause(ctx, m.timeout, fmt.Errorf("there was no answer within %s", m.timeout))
	defer cancel()
	err := m.ping(timed)
	request.End(err)
	if err == nil {
		return m
	}
	if ctx.Err() == nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ECONNREFUSED) {
		d.asking.Lock()
		defer d.asking.Unlock()
		d.warn("not using the ControlMaster at %s: %v", m.path, cmp.Or(context.Cause(timed), err))
	}
	return nil
}

// ping makes the server answer. A ControlMaster passes on no keepalive request.
func (m *controlMaster) ping(ctx context.Context) error {
	channel, err := openMuxChannel(ctx, m.path, sessionRequest("exit"), 3)
	if err == nil {
		_ = channel.Close()
	} else if !errors.Is(err, errChannelRefused) {
		return err
	}
	m.heard.Store(true)
	return nil
}

// watch does for a ControlMaster what keepAlive does for our own connections, until ctx ends.
func (m *controlMaster) watch(ctx context.Context) {
	// While it has a client, a ControlMaster outlasts its ControlPersist time and the shell that opened it.
	if client, err := greetMaster(ctx, m.path); err == nil {
		defer client.Close()
	}
	const beats = 4
	ticker := time.NewTicker(m.timeout / beats)
	defer ticker.Stop()
	var pinging atomic.Bool
	for silent := 0; ; {
		select {
		case <-ctx.Done():
			m.drop(net.ErrClosed)
			return
		case <-ticker.C:
		}
		dropped := m.currentLink().Err() != nil
		if m.heard.Swap(false) || m.channels.Load() == 0 && !dropped {
			if silent = 0; dropped {
				m.mu.Lock()
				m.link, m.drop = context.WithCancelCause(context.Background())
				m.mu.Unlock()
			}
			continue
		}
		if silent++; silent > beats {
			m.drop(ErrConnectionLost)
		}
		if pinging.CompareAndSwap(false, true) {
			go func() {
				defer pinging.Store(false)
				_ = m.ping(ctx) // A failure counts as silence.
			}()
		}
	}
}

func (m *controlMaster) currentLink() context.Context {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.link
}

// open returns a channel and the function that closes it. A link that drops closes it too.
func (m *controlMaster) open(ctx context.Context, request []byte, pipes int) (*muxChannel, func(), error) {
	link := m.currentLink()
	if link.Err() != nil {
		return nil, nil, errNoMaster
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(link, func() { cancel(ErrConnectionLost) })()
	m.channels.Add(1)
	channel, err := openMuxChannel(ctx, m.path, request, pipes)
	if err == nil || errors.Is(err, errChannelRefused) {
		m.heard.Store(true)
	}
	if err != nil {
		m.channels.Add(-1)
		return nil, nil, err
	}
	stop := context.AfterFunc(link, func() { _ = channel.Close() })
	return channel, sync.OnceFunc(func() {
		stop()
		_ = channel.Close()
		m.channels.Add(-1)
	}), nil
}

// listening takes whatever is read as a sign of life.
func (m *controlMaster) listening(r io.Reader) io.Reader {
	return readerFunc(func(p []byte) (int, error) {
		n, err := r.Read(p)
		if n > 0 {
			m.heard.Store(true)
		}
		return n, err
	})
}

// session waits its turn while our own commands hold the server's MaxSessions.
func (m *controlMaster) session(ctx context.Context, line string) (*muxChannel, func(), error) {
	for refusals := 0; refusals < 10; refusals++ {
		channel, closeChannel, err := m.open(ctx, sessionRequest(line), 3)
		if !errors.Is(err, errChannelRefused) {
			return channel, closeChannel, err
		}
		if m.sessions.Load() > 0 {
			refusals = 0
		}
		time.Sleep(50 * time.Millisecond)
	}
	return nil, nil, errNoMaster
}

// run returns errNoMaster only if nothing has run and stdin is unread.
func (m *controlMaster) run(ctx context.Context, line string, stdin io.Reader, stdout, stderr io.Writer) (int, error) {
	channel, closeChannel, err := m.session(ctx, line)
	if err != nil {
		return 0, err
	}
	m.sessions.Add(1)
	defer m.sessions.Add(-1)
	defer closeChannel()
	defer context.AfterFunc(ctx, closeChannel)()
	go func() {
		// On a slow link a ping queues behind an upload. Once that has filled the channel's window, only the server can make it move.
		const window = 2 << 20
		sent := 0
		_, _ = io.Copy(writerFunc(func(p []byte) (int, error) {
			n, err := channel.pipes[0].Write(p)
			if sent += n; sent > window {
				m.heard.Store(true)
			}
			return n, err
		}), stdin)
		_ = channel.pipes[0].Close()
	}()
	copied := make(chan error, 2)
	for i, to := range []io.Writer{stdout, stderr} {
		go func() {
			_, err := io.Copy(to, m.listening(channel.pipes[1+i]))
			if err != nil {
				closeChannel()
			}
			copied <- err
		}()
	}
	exit, err := readMux(channel.control)
	if err != nil {
		closeChannel()
	}
	if errors.Join(err, <-copied, <-copied) != nil || exit[0] != muxExit {
		return 0, ErrConnectionLost
	}
	// The status can overtake the output, and a ControlMaster that dies closes the pipes as if that were complete.
	timed, cancel := context.WithTimeout(ctx, m.timeout)
	defer cancel()
	alive, err := greetMaster(timed, m.path)
	if err != nil {
		return 0, ErrConnectionLost
	}
	_ = alive.Close()
	return int(exit[2]), nil
}

func (m *controlMaster) forward(ctx context.Context, address string) (net.Conn, error) {
	host, portText, _ := net.SplitHostPort(address)
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return nil, fmt.Errorf("%q is not HOST:PORT", address)
	}
	channel, closeChannel, err := m.open(ctx, forwardRequest(host, uint16(port)), 2)
	if err != nil {
		return nil, err
	}
	return withDeadlines(muxTunnel{m.listening(channel.pipes[1]), channel.pipes[0], closeChannel}), nil
}

type muxTunnel struct {
	io.Reader
	io.Writer
	close func()
}

func (t muxTunnel) Close() error {
	t.close()
	return nil
}

var errNoForwarding = errors.New("sshd forbids forwarding")

// dial is forward with the reason for a refusal. A ControlMaster does not pass that on, and callers take ErrRefused
// as proof that a port is closed. So the node's bash tries the same address.
func (m *controlMaster) dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := m.forward(ctx, address)
	if !errors.Is(err, errChannelRefused) {
		return conn, err
	}
	host, port, _ := net.SplitHostPort(address)
	var stderr tail
	line := forAnyShell(shell.Quote("env", "LC_ALL=C", "bash", "-c", `: <"/dev/tcp/$1/$2"`, "etcd-restore", host, port))
	status, err := m.run(ctx, line, strings.NewReader(""), io.Discard, &stderr)
	_, reason, found := strings.Cut(stderr.String(), "/dev/tcp/"+host+"/"+port+": ")
	switch {
	case err != nil:
		return nil, err
	case status == 0: // The port may have opened only just now.
		if conn, err = m.forward(ctx, address); errors.Is(err, errChannelRefused) {
			return nil, errNoForwarding
		}
		return conn, err
	case !found:
		return nil, errNoMaster // There is no bash, so only a login of our own can tell.
	case strings.HasPrefix(reason, "Connection refused"):
		return nil, fmt.Errorf("%s: %w", address, ErrRefused)
	}
	return nil, fmt.Errorf("%s: %s", address, reason)
}
