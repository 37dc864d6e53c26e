package servers

import (
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"
)

// Action is what a request does, whichever cloud's protocol it is in.
type Action int

// The actions.
const (
	List Action = iota
	Read
	Write
	Delete
)

// Exchange is one request at a gate. Whoever gets it calls one of the methods that answer.
type Exchange struct {
	*http.Request
	Writer http.ResponseWriter

	scheme string
	server http.Handler
}

// Behind returns the same bucket behind a gate, which decides what becomes of each request.
func (b Bucket) Behind(t testing.TB, decide func(Exchange)) Bucket {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: b.Link.Address})
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	gate := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Google's emulator serves downloads only under its own address. S3 signs the gate's.
		if b.Scheme() == "gs" {
			r.Host = b.Link.Address
		}
		decide(Exchange{Request: r, Writer: w, scheme: b.Scheme(), server: proxy})
	}))
	t.Cleanup(gate.Close)
	return b.At(gate.Listener.Addr().String())
}

// At returns the bucket with another HOST:PORT in place of its server's.
func (b Bucket) At(address string) Bucket {
	moved := Bucket{format: strings.Replace(b.format, b.Link.Address, address, 1)}
	for _, variable := range b.Env {
		moved.Env = append(moved.Env, strings.Replace(variable, b.Link.Address, address, 1))
	}
	moved.Env = slices.Clip(moved.Env)
	return moved
}

// Scheme is s3, gs or azblob.
func (b Bucket) Scheme() string {
	scheme, _, _ := strings.Cut(b.format, "://")
	return scheme
}

// Action says what the request does.
func (x Exchange) Action() Action {
	query := x.URL.Query()
	switch {
	case x.Method == http.MethodDelete:
		return Delete
	case x.Method != http.MethodGet && x.Method != http.MethodHead:
		return Write
	case query.Has("prefix") || query.Has("delimiter"):
		return List
	}
	return Read
}

// Is reports whether the request does an action to a file or folder with some text in its path.
func (x Exchange) Is(action Action, inPath string) bool {
	return x.Action() == action && strings.Contains(x.URL.Path+x.URL.Query().Get("prefix")+x.URL.Query().Get("name"), inPath)
}

// Pass lets the server answer.
func (x Exchange) Pass() { x.server.ServeHTTP(x.Writer, x.Request) }

// Ask gets the server's answer, and does not send it on.
func (x Exchange) Ask() *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	x.server.ServeHTTP(answer, x.Request)
	return answer
}

// Edit sends the server's answer on with another body.
func (x Exchange) Edit(edit func(body string) string) {
	answer := x.Ask()
	maps.Copy(x.Writer.Header(), answer.Header())
	x.Writer.Header().Del("Content-Length")
	x.Writer.WriteHeader(answer.Code)
	_, _ = io.WriteString(x.Writer, edit(answer.Body.String()))
}

// HangUp ends the connection with no answer.
func (Exchange) HangUp() { panic(http.ErrAbortHandler) }

// Forbid answers as the cloud does to credentials that lack a permission.
func (x Exchange) Forbid() {
	codes := map[string]string{"s3": "AccessDenied", "gs": "forbidden", "azblob": "AuthorizationPermissionMismatch"}
	x.Fail(http.StatusForbidden, codes[x.scheme], "not allowed")
}

// Fail answers with an error in the cloud's own form.
func (x Exchange) Fail(status int, code, message string) {
	_, _ = io.Copy(io.Discard, x.Body)
	body := fmt.Sprintf("<Error><Code>%s</Code><Message>%s</Message></Error>", code, message)
	switch x.scheme {
	case "gs":
		body = fmt.Sprintf(`{"error": {"code": %d, "message": %q, "errors": [{"reason": %q}]}}`, status, message, code)
	case "azblob":
		x.Writer.Header().Set("X-Ms-Error-Code", code)
	}
	x.Writer.WriteHeader(status)
	_, _ = io.WriteString(x.Writer, body)
}
