package servers

import (
	"io"
	"net"
	"sync"
	"testing"
)

// Fault is what becomes of a link.
type Fault int

// The faults.
const (
	Healthy Fault = iota
	Blip          // one connection breaks
	Gone          // every connection breaks, from then on
	Frozen        // nothing moves, from then on
)

// Link is the way to a server, which a test can break.
type Link struct {
	Address string

	mu     sync.Mutex
	fault  Fault
	left   int
	struck chan struct{}
}

func newLink(t testing.TB, server string) *Link {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	l := &Link{Address: listener.Addr().String()}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go l.carry(client, server)
		}
	}()
	return l
}

// Break brings a fault about once that many more bytes have passed, either way. The channel closes then.
func (l *Link) Break(fault Fault, after int) <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.fault, l.left, l.struck = fault, after, make(chan struct{})
	return l.struck
}

func (l *Link) faultAfter(n int) Fault {
	l.mu.Lock()
	defer l.mu.Unlock()
	fault := l.fault
	if l.left -= n; l.left >= 0 || fault == Healthy {
		return Healthy
	}
	if l.struck != nil {
		close(l.struck)
		l.struck = nil
	}
	if fault == Blip {
		l.fault = Healthy
	}
	return fault
}

func (l *Link) carry(client net.Conn, address string) {
	defer func() { _ = client.Close() }()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer func() { _ = server.Close() }()
	ended := make(chan struct{}, 2)
	pump := func(to, from net.Conn) {
		defer func() { ended <- struct{}{} }()
		for buffer := make([]byte, 64<<10); ; {
			n, err := from.Read(buffer)
			switch l.faultAfter(n) {
			case Frozen:
				_, _ = io.Copy(io.Discard, client)
				return
			case Blip, Gone:
				return
			case Healthy:
			}
			if _, writeErr := to.Write(buffer[:n]); err != nil || writeErr != nil {
				return
			}
		}
	}
	go pump(server, client)
	go pump(client, server)
	<-ended
}
