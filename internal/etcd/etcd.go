// Package etcd connects to one etcd member and reads its status, members and keys.
package etcd

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/verbose"
)

// DefaultTimeout is how long a member has to answer.
const DefaultTimeout = 4 * time.Second

// Endpoint is the address and credentials of one member.
type Endpoint struct {
	URL            string
	TLS            *tls.Config
	User, Password string
	Dial           func(ctx context.Context, address string) (net.Conn, error)
	Timeout        time.Duration
	// Via names the master that Dial connects from, for --verbose.
	Via string
	// Keys decrypt the values that Status and Read look at.
	Keys kube.Keyring
	// Prefix says which Kubernetes cluster Status is to describe. Without it, Status looks for one.
	Prefix kube.Prefix
	// Readable is a key that the credentials may read, if they are limited to some.
	Readable string
}

// CertificateUser is the user that etcd's own authentication sees in the client certificate, or "".
func (e Endpoint) CertificateUser() string {
	if e.TLS == nil || len(e.TLS.Certificates) == 0 {
		return ""
	}
	return e.TLS.Certificates[0].Leaf.Subject.CommonName
}

func (e Endpoint) timeout() time.Duration {
	if e.Timeout == 0 {
		return DefaultTimeout
	}
	return e.Timeout
}

// Connect returns a client once the member has answered. The client library would hide a refused
// connection or a wrong certificate behind a deadline, so a probe connection reports the cause.
func (e Endpoint) Connect(ctx context.Context) (client *clientv3.Client, err error) {
	request := e.startRequest(ctx, "connect")
	if e.User != "" {
		// With a user name, creating the client blocks until the member answers.
		if err = e.probe(ctx); err == nil {
			client, err = e.newClient()
		}
		if errors.Is(err, context.DeadlineExceeded) {
			err = fmt.Errorf("the member does not complete a login within %s; it may have no quorum", e.timeout())
		}
	} else if client, err = e.newClient(); err == nil {
		// Start the client's handshake now, so that it overlaps with the probe's.
		client.ActiveConnection().Connect()
		if err = e.probe(ctx); err != nil {
			_ = client.Close()
		} else {
			client.ActiveConnection().ResetConnectBackoff()
		}
	}
	request.End(err)
	if err != nil {
		return nil, fmt.Errorf("etcd at %s: %w", e.URL, err)
	}
	return client, nil
}

func (e Endpoint) newClient() (*clientv3.Client, error) {
	config := clientv3.Config{
		Endpoints:   []string{e.URL},
		Username:    e.User,
		Password:    e.Password,
		DialTimeout: e.timeout(),
		Logger:      zap.NewNop(),
		DialOptions: []grpc.DialOption{
			grpc.WithContextDialer(e.Dial),
			grpc.WithChainUnaryInterceptor(e.logCall), grpc.WithChainStreamInterceptor(e.logStream),
			// A snapshot comes in small messages. With a dynamic window, gRPC would send a ping after every few of them.
			grpc.WithStaticStreamWindowSize(8 << 20), grpc.WithStaticConnWindowSize(8 << 20), grpc.WithReadBufferSize(256 << 10),
			grpc.WithDefaultCallOptions(grpc.ForceCodecV2(newSnapshotCodec())),
		},
	}
	if strings.HasPrefix(e.URL, "https:") {
		config.TLS = e.TLS
	}
	return clientv3.New(config)
}

// An HTTP/2 client's opening: the preface and an empty SETTINGS frame.
const http2Opening = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\x00\x00\x00\x04\x00\x00\x00\x00\x00"

func (e Endpoint) probe(ctx context.Context) error {
	u, err := url.Parse(e.URL)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, e.timeout())
	defer cancel()
	raw, err := e.Dial(ctx, u.Host)
	if err != nil {
		return fmt.Errorf("cannot connect: %w", withoutAddress(err, u.Host))
	}
	defer func() { _ = raw.Close() }()
	defer context.AfterFunc(ctx, func() { _ = raw.SetDeadline(time.Unix(1, 0)) })()
	conn := raw
	if u.Scheme == "https" {
		config := e.TLS.Clone()
		config.ServerName, config.NextProtos = u.Hostname(), []string{"h2"}
		secure := tls.Client(raw, config)
		if err := secure.Handshake(); err != nil {
			return e.explainTLS(err)
		}
		conn = secure
	}
	// A server rejects a client's certificate only after the handshake, and its reason shows in the read.
	go func() { _, _ = io.WriteString(conn, http2Opening) }()
	var frame [9]byte
	_, err = io.ReadFull(conn, frame[:])
	switch {
	case err == nil && frame[3] == 4:
		return nil
	case u.Scheme != "https" && !errors.Is(err, os.ErrDeadlineExceeded):
		return errors.New("the server does not accept gRPC without TLS; if it uses TLS, give an https:// address and its certificates")
	case err == nil:
		return errors.New("the server at this address is not etcd")
	}
	return e.explainTLS(err)
}

func withoutAddress(err error, address string) error {
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		return failure.Err
	}
	if inner := errors.Unwrap(err); inner != nil && err.Error() == address+": "+inner.Error() {
		return inner
	}
	return err
}

func (e Endpoint) explainTLS(err error) error {
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("the member accepts connections and does not answer within %s; it may have had no quorum since it started", e.timeout())
	case errors.As(err, new(x509.UnknownAuthorityError)):
		return fmt.Errorf("the server's certificate is not from the given CA: %w", err)
	case errors.As(err, new(tls.RecordHeaderError)):
		return errors.New("the server does not use TLS; give an http:// address")
	case strings.Contains(err.Error(), "remote error: tls"):
		return fmt.Errorf("the server does not accept our client certificate: %w", err)
	}
	return fmt.Errorf("TLS: %w", err)
}

// CredentialsRejected reports whether either side rejected the other's certificate.
func CredentialsRejected(err error) bool {
	return errors.As(err, new(*tls.CertificateVerificationError)) || err != nil && strings.Contains(err.Error(), "remote error: tls")
}

// Listens returns nil if the member's port is open. etcd opens it before it loads its data.
func (e Endpoint) Listens(ctx context.Context) error {
	u, err := url.Parse(e.URL)
	if err != nil {
		return err
	}
	conn, err := e.Dial(ctx, u.Host)
	if err != nil {
		return err
	}
	return conn.Close()
}

// ServesPeers returns nil once a member answers at its peer URL, which it does before it has a quorum. A closed
// connection counts as an answer: etcd closes it when a peer certificate is used from another machine's address.
func (e Endpoint) ServesPeers(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, e.timeout())
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, e.URL+"/version", nil)
	if err != nil {
		return err
	}
	conn, err := e.Dial(ctx, request.URL.Host)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	transport := &http.Transport{
		TLSClientConfig:   e.TLS,
		DisableKeepAlives: true,
		DialContext:       func(context.Context, string, string) (net.Conn, error) { return conn, nil },
	}
	response, err := verbose.Transport{Kind: "etcd", Via: e.Via, Next: transport}.RoundTrip(request)
	if err != nil {
		return ctx.Err()
	}
	return response.Body.Close()
}
