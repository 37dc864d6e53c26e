package nodes

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/creack/pty"

	"github.com/etcd-restore/etcd-restore/internal/shell"
)

const (
	// proxyStartTimeout is the least that a ProxyCommand gets to connect. Cloud tools take seconds to start, on any network.
	proxyStartTimeout = 10 * time.Second
	// proxyMessageTimeout is the least that it gets after a message, which may ask for a touch or for a sign-in in a browser.
	proxyMessageTimeout = 30 * time.Second
	// proxyShowDelay keeps a command that connects or fails at once off the terminal.
	proxyShowDelay = 300 * time.Millisecond
)

// proxyConn is a connection through a ProxyCommand. The command has a session of its own, so Ctrl-C cannot cut the link in
// mid-step, and it cannot stop unseen by reading the user's terminal. If a person is there, it has a pseudo-terminal to ask on.
type proxyConn struct {
	closeWith
	keyboard  *os.File // the pseudo-terminal, or nil
	messages  proxyMessages
	connected chan struct{}
	ended     chan struct{}
	state     *os.ProcessState // set before ended is closed
}

func (d *Dialer) startProxy(t target) (_ net.Conn, err error) {
	command := strings.NewReplacer("%%", "%", "%h", t.host, "%p", t.port, "%r", shell.Quote(t.user)).Replace(t.proxyCommand)
	ours, theirs := net.Pipe()
	p := &proxyConn{messages: proxyMessages{more: make(chan struct{}, 1)}, connected: make(chan struct{}), ended: make(chan struct{})}
	connect := sync.OnceFunc(func() { close(p.connected) })
	cmd := exec.Command("sh", "-c", "exec "+command)
	cmd.Stdout = writerFunc(func(data []byte) (int, error) { connect(); return theirs.Write(data) })
	cmd.Stderr = &p.messages
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.WaitDelay = time.Second
	drained := make(chan struct{})
	if d.options.Attach == nil {
		close(drained)
	} else {
		var device *os.File
		if p.keyboard, device, err = pty.Open(); err != nil {
			return nil, fmt.Errorf("open a terminal for the ProxyCommand: %w", err)
		}
		defer device.Close()
		cmd.Stderr, cmd.SysProcAttr.Setctty, cmd.SysProcAttr.Ctty = device, true, syscall.Stderr
		go func() {
			_, _ = io.Copy(&p.messages, p.keyboard)
			close(drained)
		}()
	}
	// With cmd.Stdin, Wait would not report the command's end until there was more to send.
	input, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		_ = p.keyboard.Close()
		return nil, fmt.Errorf("start the ProxyCommand: %w", err)
	}
	p.closeWith = closeWith{ours, cmd.Process.Kill}
	go func() { _, _ = io.Copy(input, theirs) }()
	go func() {
		_ = cmd.Wait()
		select {
		case <-drained:
		case <-time.After(proxyShowDelay): // A program that it left running has the terminal open.
		}
		_ = p.keyboard.Close()
		p.state = cmd.ProcessState
		close(p.ended)
		_ = theirs.Close()
	}()
	return p, nil
}

// superviseProxy holds a login's clock until its ProxyCommand, if it has one, has connected. The function that it returns
// waits until the terminal has been given back, and says why the command failed.
func (d *Dialer) superviseProxy(conn net.Conn, t target, clock *loginClock) (result func() error) {
	p, ok := conn.(*proxyConn)
	if !ok {
		return func() error { return nil }
	}
	awaited, release := make(chan error, 1), clock.hold()
	go func() {
		defer release()
		awaited <- d.awaitProxy(p, t, clock)
	}()
	return func() error { return cmp.Or(<-awaited, p.failure()) }
}

// awaitProxy returns once the command has connected or ended, and closes it if it takes too long. Meanwhile the user sees
// what it prints, and can answer.
func (d *Dialer) awaitProxy(p *proxyConn, t target, clock *loginClock) error {
	least := max(d.options.Timeout, t.connectTimeout, proxyStartTimeout)
	limit := least
	tooSlow := time.NewTimer(limit)
	defer tooSlow.Stop()
	var show <-chan time.Time
	for {
		select {
		case <-p.connected:
			return nil
		case <-p.ended:
			return nil
		case <-tooSlow.C:
			_ = p.Close()
			return fmt.Errorf("the ProxyCommand did not connect within %s; if it is only slow, raise ConnectTimeout in the SSH configuration%s", limit, p.messages.quote())
		case <-p.messages.more:
			if p.keyboard == nil {
				continue
			}
			if show == nil {
				show = time.After(proxyShowDelay)
			}
		case <-show:
			d.asking.Lock()
			defer d.asking.Unlock()
			if isClosed(p.connected) || isClosed(p.ended) {
				return nil
			}
			screen, err := d.options.Attach("The ProxyCommand for "+t.host+" says:", p.keyboard)
			if err != nil {
				_ = p.Close()
				return fmt.Errorf("let the ProxyCommand use the terminal: %w", err)
			}
			defer screen.Close()
			defer p.messages.showOn(screen)()
			clock.attend()
		}
		// A banner is no reason to wait for minutes for a machine that is off, but a prompt is.
		if limit = max(least, proxyMessageTimeout); p.messages.endInPrompt() {
			limit = max(least, personTimeout)
		}
		tooSlow.Reset(limit)
	}
}

// failure returns why the command has ended, or nil if it has not failed.
func (p *proxyConn) failure() error {
	// If a signal ended the command, Close most likely sent it.
	if !isClosed(p.ended) || p.state == nil || p.state.ExitCode() <= 0 {
		return nil
	}
	text := fmt.Sprintf("the ProxyCommand failed (%s)", p.state)
	if p.keyboard == nil {
		text += ", with no terminal to ask on"
	}
	return errors.New(text + p.messages.quote())
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// proxyMessages is what a ProxyCommand prints for the user. It is kept until it can be shown.
type proxyMessages struct {
	more chan struct{}

	mu     sync.Mutex
	kept   tail
	screen io.Writer
	shown  bool
}

func (m *proxyMessages) Write(p []byte) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, _ = m.kept.Write(p)
	if m.screen != nil {
		_, _ = m.screen.Write(p)
	}
	select {
	case m.more <- struct{}{}:
	default:
	}
	return len(p), nil
}

func (m *proxyMessages) showOn(screen io.Writer) (stop func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, _ = screen.Write(m.kept.text)
	m.screen, m.shown = screen, true
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.screen = nil
	}
}

func (m *proxyMessages) endInPrompt() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return !bytes.HasSuffix(m.kept.text, []byte("\n"))
}

// quote ends an error's text. It leaves out messages that were shown, since those hold the echo of the user's answers.
func (m *proxyMessages) quote() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case m.shown:
		return "; its messages are above"
	case m.kept.String() == "":
		return ""
	}
	return ": " + strings.ReplaceAll(m.kept.String(), "\r", "")
}
