package nodes

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"
)

// wantEcho checks a connection from the node: its data and its deadlines.
func wantEcho(t *testing.T, node *Node) {
	t.Helper()
	listener := listen(t)
	accept(t, listener, func(_ context.Context, conn *net.TCPConn) { _, _ = io.Copy(conn, conn) })
	conn, err := node.Dial(t.Context(), listener.Addr().String())
	must(t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, "hello")
	must(t, err)
	answer := make([]byte, 5)
	_, err = io.ReadFull(conn, answer)
	must(t, err)
	equal(t, string(answer), "hello")
	must(t, conn.SetReadDeadline(time.Now()))
	_, err = conn.Read(answer)
	wantIs(t, err, os.ErrDeadlineExceeded)
}

// closedPort is the near end of a connection: nothing listens there, and nothing else can take it.
func closedPort(t *testing.T) string {
	t.Helper()
	conn, err := net.Dial("tcp", listen(t).Addr().String())
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn.LocalAddr().String()
}

func TestDial(t *testing.T) {
	onEach(t, func(t *testing.T, node *Node) {
		wantEcho(t, node)
		_, err := node.Dial(t.Context(), closedPort(t))
		wantIs(t, err, ErrRefused)
		_, err = node.Dial(t.Context(), "127.0.0.1")
		equal(t, err != nil && !errors.Is(err, ErrRefused) && !errors.Is(err, ErrConnectionLost), true)
	})
}

func TestDialWithForwardingOff(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	s := o.known("AllowTcpForwarding no")
	node := o.reaches(s.address(), s)
	wantEcho(t, node)
	_, err := node.Dial(t.Context(), closedPort(t))
	wantIs(t, err, ErrRefused)

	// Behind a jump host the node is another machine, and this one's loopback says nothing about it.
	o.Jump = o.known().address()
	_, err = o.reaches(s.address(), s).Dial(t.Context(), closedPort(t))
	wantError(t, err, "forbids forwarding", "only from the node")
}
