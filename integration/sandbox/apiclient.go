package sandbox

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// apiClient speaks JSON to the Kubernetes API.
type apiClient struct {
	server string
	http   *http.Client
}

func newAPIClient(server string, secure *tls.Config) *apiClient {
	return &apiClient{server, &http.Client{Transport: &http.Transport{TLSClientConfig: secure}, Timeout: 5 * time.Second}}
}

func (c *apiClient) close() { c.http.CloseIdleConnections() }

// at returns a client with the same credentials for another server.
func (c *apiClient) at(address string) *apiClient { return &apiClient{"https://" + address, c.http} }

func (c *apiClient) do(ctx context.Context, method, path string, in, out any) error {
	var body []byte
	var err error
	if in != nil {
		if body, err = json.Marshal(in); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, c.server+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := c.http.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if body, err = io.ReadAll(response.Body); err != nil {
		return err
	}
	if response.StatusCode >= http.StatusBadRequest {
		var refusal apierrors.StatusError
		if json.Unmarshal(body, &refusal.ErrStatus) != nil {
			return fmt.Errorf("%s %s: %s: %s", method, path, response.Status, body)
		}
		return fmt.Errorf("%s %s: %w", method, path, &refusal)
	}
	if out == nil {
		return nil
	}
	return json.Unmarshal(body, out)
}
