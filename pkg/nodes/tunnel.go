package nodes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"golang.org/x/crypto/ssh"
)

func (s *sshTransport) Dial(ctx context.Context, address string) (net.Conn, error) {
	// The library's error for a malformed address would look like a dead connection.
	_, port, _ := net.SplitHostPort(address)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return nil, fmt.Errorf("%q is not HOST:PORT", address)
	}
	if s.usesMaster() {
		switch conn, err := s.master.dial(ctx, address); {
		case err != nil && ctx.Err() != nil:
			return nil, fmt.Errorf("%s does not answer: %w", address, context.Cause(ctx))
		case errors.Is(err, errNoForwarding):
			return s.dialWithoutForwarding(ctx, address)
		case !errors.Is(err, errNoMaster):
			return conn, err
		}
	}
	var tunnel net.Conn
	err := s.open(ctx, 0, func(client *ssh.Client) (err error) {
		tunnel, err = client.DialContext(ctx, "tcp", address)
		return err
	})
	if err == nil {
		return withDeadlines(tunnel), nil
	}
	failure, rejected := errors.AsType[*ssh.OpenChannelError](err)
	switch {
	case ctx.Err() != nil:
		return nil, fmt.Errorf("%s does not answer: %w", address, context.Cause(ctx))
	case !rejected || errors.Is(err, ErrConnectionLost): // A jump host's refusal is not the node's.
		return nil, err
	case failure.Reason == ssh.Prohibited:
		return s.dialWithoutForwarding(ctx, address)
	case strings.Contains(strings.ToLower(failure.Message), "refused"):
		return nil, fmt.Errorf("%s: %w", address, ErrRefused)
	}
	return nil, fmt.Errorf("%s: %s", address, failure.Message)
}

// dialWithoutForwarding connects from this machine, for a node whose sshd forbids forwarding.
func (s *sshTransport) dialWithoutForwarding(ctx context.Context, address string) (net.Conn, error) {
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
func withDeadlines(tunnel io.ReadWriteCloser) net.Conn {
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
