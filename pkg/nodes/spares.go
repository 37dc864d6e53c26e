package nodes

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/etcd-restore/etcd-restore/internal/shell"
)

const (
	// spareCount leaves room within sshd's default MaxSessions of 10 for the commands that are running.
	spareCount = 4
	// farAway is the round trip from which spare shells are worth having. Nearer than that, sudo's log of each command is worth more.
	farAway = 20 * time.Millisecond
	// largestInput is the most input that travels inside a request to a spare shell.
	largestInput = 256 << 10
	// readyMarker shows that sudo has started a shell.
	readyMarker = "etcd-restore-shell-is-ready"
)

// KeepShellsReady makes a command take one round trip in place of two or three, until stop is called. It keeps a few root
// shells waiting for one command each. It does nothing on a short link, through a ControlMaster, or if sshd allows few sessions.
func (n *Node) KeepShellsReady(ctx context.Context) (stop func()) {
	s, isSSH := n.transport.(*sshTransport)
	if !isSSH || s.usesMaster() || s.spares.roundTrip() < farAway {
		return func() {}
	}
	return n.keepShellsReady(ctx, s)
}

// keepShellsReady returns once all the shells wait, or once none is left.
func (n *Node) keepShellsReady(ctx context.Context, s *sshTransport) (stop func()) {
	life, stop := context.WithCancel(s.life)
	// sudoers may allow only the usual form of a command line.
	line := n.forLoginShell(shell.Quote("sh", "-c", "echo "+readyMarker+"; exec sh"))
	var first, all sync.WaitGroup
	for range spareCount {
		first.Add(1)
		all.Go(func() {
			ready := sync.OnceFunc(first.Done)
			defer ready()
			for life.Err() == nil {
				// A refusal means that sessions are scarce, and the commands need them more.
				if err := s.offerShell(life, line, n.passwordLine(), ready); err != nil {
					stop()
				}
			}
		})
	}
	settled := make(chan struct{})
	go func() {
		if first.Wait(); life.Err() != nil {
			all.Wait()
		}
		close(settled)
	}()
	select {
	case <-settled:
	case <-ctx.Done():
		stop()
	case <-time.After(s.dialer.options.Timeout):
		stop()
	}
	return stop
}

// spares are a transport's waiting shells.
type spares struct {
	offers chan *spareShell

	mu       sync.Mutex
	quickest time.Duration
}

func newSpares() *spares { return &spares{offers: make(chan *spareShell), quickest: math.MaxInt64} }

// noteRoundTrip takes the time that opening a session took. The least of them is the link's own.
func (s *spares) noteRoundTrip(took time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.quickest = min(s.quickest, took)
}

func (s *spares) roundTrip() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.quickest
}

// spareShell runs what comes on its standard input.
type spareShell struct {
	session *ssh.Session
	request io.WriteCloser
	stdout  *bufio.Reader
	stderr  io.Reader
	ended   chan error
}

// offerShell starts a shell, and returns when a command has taken it. It never logs in for that.
func (s *sshTransport) offerShell(life context.Context, line, password string, ready func()) error {
	client, err := s.existing(0)
	if client == nil {
		return cmp.Or(err, ErrConnectionLost)
	}
	session, err := client.NewSession()
	if err != nil {
		return err
	}
	spare := &spareShell{session: session, ended: make(chan error, 1)}
	// These fail only once a session has started.
	spare.request, _ = session.StdinPipe()
	stdout, _ := session.StdoutPipe()
	spare.stdout = bufio.NewReader(stdout)
	spare.stderr, _ = session.StderrPipe()
	if err := session.Start(line); err != nil {
		return errors.Join(err, session.Close())
	}
	go func() { spare.ended <- session.Wait() }()
	endInput := sync.OnceFunc(func() { _ = spare.request.Close() })
	if spare.becomesReady(life, password, endInput) {
		ready()
		select {
		case s.spares.offers <- spare:
			return nil
		case <-spare.ended:
			return ErrConnectionLost
		case <-life.Done():
		}
	}
	// sshd counts the session until the shell has ended, and until it has finished with the packet that closes it.
	endInput()
	<-spare.ended
	_, _, _ = client.SendRequest("keepalive@openssh.com", true, nil)
	return ErrConnectionLost
}

// becomesReady skips whatever the login scripts print. One of them may wait for input, so that is ended with life.
func (spare *spareShell) becomesReady(life context.Context, password string, endInput func()) bool {
	_, err := io.WriteString(spare.request, password)
	keepInput := context.AfterFunc(life, endInput)
	for line := ""; err == nil && !strings.HasSuffix(line, readyMarker+"\n"); {
		line, err = spare.stdout.ReadString('\n')
	}
	return keepInput() && err == nil
}

// takeShell returns a waiting shell and the request that makes it run a command line, or nil if there is none or if the
// input is not a short text. It leaves input unread.
func (n *Node) takeShell(line string, input io.Reader) (spare *spareShell, request string) {
	s, isSSH := n.transport.(*sshTransport)
	text, isText := shortText(input)
	if !isSSH || !isText {
		return nil, ""
	}
	select {
	case spare = <-s.spares.offers:
		// A request that is cut short lacks the last brace, so no part of it runs. printf is built in, so ps does not show the input.
		return spare, fmt.Sprintf("{ printf %%s %s | %s; }\n", shell.Quote(text), line)
	default:
		return nil, ""
	}
}

// inMemory is a bytes.Reader or a strings.Reader.
type inMemory interface {
	io.ReaderAt
	Len() int
	Size() int64
}

func shortText(input io.Reader) (text string, isText bool) {
	r, isInMemory := input.(inMemory)
	if !isInMemory || r.Len() > largestInput {
		return "", input == nil
	}
	data := make([]byte, r.Len())
	_, _ = r.ReadAt(data, r.Size()-int64(r.Len())) // This fails only if there is nothing to read.
	return string(data), !bytes.Contains(data, []byte{0})
}

// run is sshTransport.execute for a shell that is waiting.
func (spare *spareShell) run(ctx context.Context, request string, stdout, stderr io.Writer) error {
	context.AfterFunc(ctx, func() { _ = spare.session.Close() })
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	var streams sync.WaitGroup
	streams.Go(func() { _, _ = io.Copy(stdout, spare.stdout) })
	streams.Go(func() { _, _ = io.Copy(stderr, spare.stderr) })
	_, _ = io.WriteString(spare.request, request) // A failure shows in how the session ends.
	_ = spare.request.Close()
	streams.Wait()
	return exitOrLoss(<-spare.ended)
}
