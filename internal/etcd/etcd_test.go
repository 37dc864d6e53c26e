package etcd

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

func TestConnectNamesAServerWithoutTLS(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	dial := func(ctx context.Context, address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}
	url := "https://" + server.Listener.Addr().String()
	_, err := Endpoint{URL: url, TLS: &tls.Config{}, Dial: dial, Timeout: time.Minute}.Connect(t.Context())
	if err == nil || !strings.Contains(err.Error(), url+": the server does not use TLS") {
		t.Errorf("got %v", err)
	}
}

func TestConnectNamesASilentServer(t *testing.T) {
	for _, scheme := range []string{"http", "https"} {
		// The client and the probe each dial, and each closes its own connection.
		dial := func(context.Context, string) (net.Conn, error) {
			ours, _ := net.Pipe()
			return ours, nil
		}
		_, err := Endpoint{URL: scheme + "://silent:2379", TLS: &tls.Config{}, Dial: dial, Timeout: 10 * time.Millisecond}.Connect(t.Context())
		if err == nil || !strings.Contains(err.Error(), "accepts connections and does not answer") {
			t.Errorf("%s: got %v", scheme, err)
		}
	}
}
