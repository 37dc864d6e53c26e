package nodes

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func TestMoreCommandsThanSessions(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	s := o.known("MaxSessions 1")
	node := o.reaches(s.address(), s)
	var group sync.WaitGroup
	for i := range maxConnections + 2 {
		// The first ones hold every session for longer than a server that allows none is tried.
		pause := "0"
		if i < maxConnections {
			pause = "2"
		}
		started := make(chan struct{})
		begin := sync.OnceFunc(func() { close(started) })
		group.Go(func() {
			defer begin()
			out := writerFunc(func(p []byte) (int, error) { begin(); return len(p), nil })
			_, err := node.Run(t.Context(), Command{Script: `echo; sleep "$1"; exit "$2"`, Args: []string{pause, strconv.Itoa(i + 1)}, Stdout: out})
			if exit, ok := errors.AsType[*ExitError](err); !ok || exit.Status != i+1 {
				t.Errorf("command %d: %v", i, err)
			}
		})
		if i < maxConnections {
			<-started
		}
	}
	group.Wait()
	if logins := s.logins.Load(); logins > maxConnections {
		t.Errorf("logged in %d times", logins)
	}
}

func TestSessionsAreClosed(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	s := o.known()
	node := o.reaches(s.address(), s)
	for range 15 { // sshd allows ten at a time.
		run(t, node, ":")
	}
	equal(t, s.logins.Load(), 1)
	must(t, node.ReadOnly().Close())
	_, err := node.Run(t.Context(), Command{Script: ":"})
	wantIs(t, err, net.ErrClosed)
}

func TestNoSessionsAllowed(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.refused(o.known("MaxSessions 0").address(), "MaxSessions")
}

func TestSilentListener(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	silent := listen(t).Addr().String() // The kernel accepts for it.
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err := o.dialer().Connect(ctx, silent)
	wantIs(t, err, context.DeadlineExceeded)

	o.Timeout = 200 * time.Millisecond
	o.refusedAs(errUnreachable, silent, silent)
}

// link is a proxy in front of a server. A fault hits the connections that are open, and spares later ones.
type link struct {
	address string
	frozen  atomic.Int32 // connections up to this number pass nothing on
	cut     atomic.Int32 // and these close at their next byte
	opened  atomic.Int32
}

func newLink(o *operator, s *server) *link {
	listener := listen(o.t)
	l := &link{address: listener.Addr().String()}
	o.record("["+s.host+"]:"+strconv.Itoa(listener.Addr().(*net.TCPAddr).Port), s.hostKey)
	accept(o.t, listener, func(ctx context.Context, client *net.TCPConn) {
		number := l.opened.Add(1)
		upstream, err := net.Dial("tcp", s.address())
		if err != nil {
			return
		}
		defer upstream.Close()
		ctx, end := context.WithCancel(ctx)
		pass := func(to, from net.Conn) {
			defer end()
			_, _ = io.Copy(writerFunc(func(p []byte) (int, error) {
				switch {
				case number <= l.cut.Load():
					return 0, net.ErrClosed
				case number <= l.frozen.Load():
					return len(p), nil
				}
				return to.Write(p)
			}), from)
		}
		go pass(upstream, client)
		go pass(client, upstream)
		<-ctx.Done()
	})
	return l
}

func TestFrozenLink(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	s := o.known()
	l := newLink(o, s)
	o.Timeout = 5 * time.Second
	node := o.reaches(l.address, s)
	input, hold := io.Pipe()
	defer hold.Close()
	freeze := writerFunc(func(p []byte) (int, error) { l.frozen.Store(l.opened.Load()); return len(p), nil })
	_, err := node.Run(t.Context(), Command{Script: "echo; cat", Stdin: input, Stdout: freeze})
	wantIs(t, err, ErrConnectionLost)
	wantOn(t, node, s)
	equal(t, s.logins.Load(), 2)
}

func TestLinkCutWhileIdle(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	s := o.known()
	l := newLink(o, s)
	node := o.reaches(l.address, s)
	// Nothing has been sent yet, so even a command that changes something can go to a new connection.
	l.cut.Store(l.opened.Load())
	wantOn(t, node, s)
	l.cut.Store(l.opened.Load())
	wantEcho(t, node)
}

func TestOnlyReadingCommandsAreRepeated(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	s := o.known()
	l := newLink(o, s)
	node := o.reaches(l.address, s)
	for _, readOnly := range []bool{false, true} {
		// The first attempt waits until the link has been cut under it.
		dir := t.TempDir()
		go func() {
			for _, err := os.Stat(dir + "/began"); err != nil && t.Context().Err() == nil; _, err = os.Stat(dir + "/began") {
				time.Sleep(10 * time.Millisecond)
			}
			l.cut.Store(l.opened.Load())
			_ = os.Remove(dir + "/began/hold")
		}()
		must(t, os.MkdirAll(dir+"/ready/hold", 0o700))
		out, err := node.Run(t.Context(), Command{
			Script: `[ -d "$1/ready" ] || { echo again; exit; }; mv "$1/ready" "$1/began"; while [ -d "$1/began/hold" ]; do sleep 0.05; done`,
			Args:   []string{dir}, ReadOnly: readOnly,
		})
		if readOnly {
			must(t, err)
			equal(t, string(out), "again\n")
		} else {
			wantIs(t, err, ErrConnectionLost)
		}
	}
}
