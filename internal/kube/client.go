package kube

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/etcd-restore/etcd-restore/internal/verbose"
)

const (
	requestTimeout = 15 * time.Second
	// FieldManager is our user agent, which the server records as the manager of the fields that we write.
	FieldManager = "etcd-restore"
	// RequestsAtOnce bounds the work on many objects. By default, an API server takes 600 requests at once.
	RequestsAtOnce = 32
)

// Client makes JSON requests to one API server. A restore needs a handful of them, and client-go's
// typed clients would double the program's size.
type Client struct {
	// Token, if set, is sent as a bearer token.
	Token string

	server string
	http   *http.Client
}

// NewClient returns a client for the server at a URL, reached through dial from the master via.
func NewClient(server, via string, config *tls.Config, dial func(context.Context, string) (net.Conn, error)) *Client {
	transport := verbose.Transport{Kind: "api", Via: via, Next: &http.Transport{
		TLSClientConfig: config,
		// A new connection through SSH takes two more round trips.
		MaxIdleConnsPerHost: RequestsAtOnce,
		DialContext:         func(ctx context.Context, _, address string) (net.Conn, error) { return dial(ctx, address) },
	}}
	return &Client{server: strings.TrimSuffix(server, "/"), http: &http.Client{Transport: transport, Timeout: requestTimeout}}
}

// FromKubeconfig returns a client that logs in as kubectl would. files is one path, or a list as in KUBECONFIG.
func FromKubeconfig(files, contextName string) (*Client, error) {
	rules := &clientcmd.ClientConfigLoadingRules{Precedence: filepath.SplitList(files)}
	if len(rules.Precedence) == 1 {
		rules.ExplicitPath = files
	}
	loaded, err := rules.Load()
	if err != nil {
		return nil, err
	}
	// clientcmd's usual loader would fall back to localhost, or to the cluster that this pod runs in.
	config, err := clientcmd.NewNonInteractiveClientConfig(*loaded, contextName, &clientcmd.ConfigOverrides{}, rules).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		err = errors.New("the kubeconfig has no current context with a server; name one with --context")
	}
	if err != nil {
		return nil, err
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return verbose.Transport{Kind: "api", Next: next} })
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	return &Client{server: strings.TrimSuffix(server.String(), "/"), http: &http.Client{Transport: client.Transport, Timeout: requestTimeout}}, nil
}

// Server is the API server's URL.
func (c *Client) Server() string { return c.server }

// RESTConfig lets client-go's clients use this client's transport and credentials.
func (c *Client) RESTConfig() *rest.Config {
	return &rest.Config{
		Host:        c.server,
		Transport:   c.http.Transport,
		BearerToken: c.Token,
		UserAgent:   FieldManager,
		// The API server waits up to a minute for admission webhooks.
		Timeout: time.Minute + requestTimeout,
		// No client-side rate limit: the server says when it is busy.
		QPS: -1,
		// client-go would print the server's warnings to stderr without escaping them (invariant 11).
		WarningHandler: rest.NoWarnings{},
	}
}

// StatusError is a request that the server rejected.
type StatusError struct {
	Code    int
	Message string
}

func (e *StatusError) Error() string { return fmt.Sprintf("%s (HTTP %d)", e.Message, e.Code) }

// HasStatus reports whether err is the server's answer with that HTTP status.
func HasStatus(err error, code int) bool {
	status, ok := errors.AsType[*StatusError](err)
	return ok && status.Code == code
}

// CredentialsRejected reports whether either side rejected the other's credentials.
func CredentialsRejected(err error) bool {
	return HasStatus(err, http.StatusUnauthorized) || errors.As(err, new(*tls.CertificateVerificationError))
}

// Get reads a path. into may be nil.
func (c *Client) Get(ctx context.Context, path string, into any) error {
	return c.do(ctx, http.MethodGet, path, nil, into)
}

// Create adds an object to a collection.
func (c *Client) Create(ctx context.Context, path string, object, into any) error {
	return c.do(ctx, http.MethodPost, path, object, into)
}

// Patch applies a JSON merge patch.
func (c *Client) Patch(ctx context.Context, path string, patch any) error {
	return c.do(ctx, http.MethodPatch, path, patch, nil)
}

// Delete removes an object.
func (c *Client) Delete(ctx context.Context, path string) error {
	return c.do(ctx, http.MethodDelete, path, nil, nil)
}

// DeleteUID removes an object only if it has that UID, and otherwise fails with a conflict.
func (c *Client) DeleteUID(ctx context.Context, path, uid string) error {
	return c.do(ctx, http.MethodDelete, path, metav1.NewPreconditionDeleteOptions(uid), nil)
}

func (c *Client) do(ctx context.Context, method, path string, body, into any) error {
	var encoded bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&encoded).Encode(body); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, c.server+path, &encoded)
	if err != nil {
		return err
	}
	request.Header.Set("User-Agent", FieldManager)
	request.Header.Set("Content-Type", "application/json")
	if c.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.Token)
	}
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := c.http.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return err
	case response.StatusCode >= http.StatusMultipleChoices:
		return &StatusError{Code: response.StatusCode, Message: reason(answer)}
	case into == nil:
		return nil
	}
	return json.Unmarshal(answer, into)
}

// reason shortens a Status object or a health report to what went wrong.
func reason(answer []byte) string {
	var status metav1.Status
	if json.Unmarshal(answer, &status) == nil && status.Message != "" {
		return status.Message
	}
	var failed []string
	for line := range strings.Lines(string(answer)) {
		if check, ok := strings.CutPrefix(line, "[-]"); ok {
			failed = append(failed, strings.TrimSuffix(strings.TrimSpace(check), ": reason withheld"))
		}
	}
	if len(failed) == 0 {
		return fmt.Sprintf("%.200s", bytes.TrimSpace(answer))
	}
	return strings.Join(failed, ", ")
}
