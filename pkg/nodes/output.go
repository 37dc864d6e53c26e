package nodes

import (
	"bytes"
	"io"
	"strings"
)

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// afterMarker passes on what follows a marker.
type afterMarker struct {
	marker []byte
	before *tail // optional
	next   io.Writer
	held   []byte
	found  bool
}

func (a *afterMarker) Write(p []byte) (int, error) {
	if a.found {
		return a.next.Write(p)
	}
	if a.before != nil {
		_, _ = a.before.Write(p)
	}
	a.held = append(a.held, p...)
	_, rest, found := bytes.Cut(a.held, a.marker)
	if !found {
		a.held = a.held[max(0, len(a.held)-len(a.marker)):]
		return len(p), nil
	}
	a.found, a.held = true, nil
	_, err := a.next.Write(rest)
	return len(p), err
}

// tail keeps the end of an error stream, where the cause usually is.
type tail struct{ text []byte }

func (t *tail) Write(p []byte) (int, error) {
	const keep = 2000
	t.text = append(t.text, p...)
	t.text = t.text[max(0, len(t.text)-keep):]
	return len(p), nil
}

func (t *tail) String() string { return strings.TrimSpace(string(t.text)) }
