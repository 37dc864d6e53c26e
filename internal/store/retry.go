package store

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"gocloud.dev/gcerrors"
)

// ErrUnavailable marks a failure of the bucket or of the way there, which says nothing about the files in it.
var ErrUnavailable = errors.New("the store is unavailable")

// pauses come between attempts. The clouds' clients repeat single requests by themselves; this outlasts a server's restart.
var pauses = []time.Duration{time.Second, 4 * time.Second}

// persist repeats a request that may yet succeed. It ends an attempt that has not called alive for the timeout.
func (b *bucket) persist(ctx context.Context, attempt func(ctx context.Context, alive func()) error) error {
	for i := 0; ; i++ {
		watched, cancel := context.WithCancel(ctx)
		watchdog := time.AfterFunc(b.timeout, cancel)
		err := attempt(watched, func() { watchdog.Reset(b.timeout) })
		stalled := !watchdog.Stop()
		cancel()
		switch code := gcerrors.Code(err); {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case code == gcerrors.NotFound:
			return cloudError{fs.ErrNotExist, err}
		case mentions(err, badLogins) || errors.As(err, new(*tls.CertificateVerificationError)):
			return cloudError{ErrUnavailable, err}
		case code == gcerrors.PermissionDenied || mentions(err, refusals):
			return cloudError{errRefused, err}
		case stalled && i > 0:
			return cloudError{fmt.Errorf("%w: it has moved no data for %s, twice (a slow link needs a longer --store-timeout)", ErrUnavailable, b.timeout), err}
		case i == len(pauses):
			return cloudError{ErrUnavailable, err}
		}
		select {
		case <-time.After(pauses[i]):
		case <-ctx.Done():
		}
	}
}

// gocloud does not tell a login that is wrong from one that may not do this, or from an object in an archive tier.
var (
	badLogins = []string{
		"InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken", "get credentials", "certificate signed by unknown authority",
		"AuthenticationFailed", "DefaultAzureCredential", "Error 401", "oauth2: ",
	}
	refusals = []string{"AccessDenied", "InvalidObjectState", "AuthorizationFailure", "AuthorizationPermissionMismatch", "BlobArchived"}

	errRefused = fmt.Errorf("%w: %w", ErrUnavailable, fs.ErrPermission)
)

func mentions(err error, words []string) bool {
	for _, word := range words {
		if strings.Contains(err.Error(), word) {
			return true
		}
	}
	return false
}

// cloudError is a client's error, on one line, and of a kind that callers know.
type cloudError struct{ kind, cause error }

func (e cloudError) Is(target error) bool { return errors.Is(e.kind, target) }

func (e cloudError) Error() string {
	cause := e.cause
	if inner := errors.Unwrap(cause); inner != nil && strings.HasPrefix(cause.Error(), "blob (") {
		cause = inner
	}
	// A signed URL in a message would give its signature away.
	words := strings.Fields(cause.Error())
	for i, word := range words {
		if address, _, signed := strings.Cut(word, "?"); signed && IsURL(address) {
			words[i] = address
		}
	}
	text := strings.Join(slices.DeleteFunc(words, func(word string) bool { return strings.Trim(word, "-") == "" }), " ")
	return fmt.Sprintf("%v: %.500s", e.kind, text)
}
