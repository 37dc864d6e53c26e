package store

import (
	"context"
	"fmt"
	"net/url"
	"os"

	"cloud.google.com/go/storage"
	"gocloud.dev/blob"
	_ "gocloud.dev/blob/azureblob" // It registers azblob://.
	"gocloud.dev/blob/gcsblob"
	"gocloud.dev/gcp"
)

func openAzure(ctx context.Context, u *url.URL) (*blob.Bucket, error) {
	return blob.OpenBucket(ctx, (&url.URL{Scheme: u.Scheme, Host: u.Host, RawQuery: u.RawQuery}).String())
}

// openGoogle does without gocloud's URL opener, which prints to stdout and goes on when it finds no credentials.
func openGoogle(ctx context.Context, u *url.URL) (*blob.Bucket, error) {
	client := gcp.NewAnonymousHTTPClient(gcp.DefaultTransport())
	if os.Getenv("STORAGE_EMULATOR_HOST") == "" {
		credentials, err := gcp.DefaultCredentials(ctx)
		if err != nil {
			return nil, fmt.Errorf("no Google credentials: %w", err)
		}
		if client, err = gcp.NewHTTPClient(gcp.DefaultTransport(), gcp.CredentialsTokenSource(credentials)); err != nil {
			return nil, err
		}
	}
	b, err := gcsblob.OpenBucket(ctx, client, u.Host, nil)
	// Left to itself, the client repeats a request until the timeout, and a server's error would look like a slow link.
	var google *storage.Client
	if err == nil && b.As(&google) {
		google.SetRetry(storage.WithMaxAttempts(3))
	}
	return b, err
}
