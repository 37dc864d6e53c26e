package nodes

import (
	"bytes"
	"io"
	"strings"
	"sync/atomic"
)

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// streamFailure remembers the first error of a caller's input or output. A script cannot report it, because a failed
// input looks like EOF to the script.
type streamFailure struct{ first atomic.Pointer[error] }

func (f *streamFailure) note(n int, err error) (int, error) {
	if err != nil && err != io.EOF { //nolint:errorlint // Only the bare value is a clean end.
		f.first.CompareAndSwap(nil, &err)
	}
	return n, err
}

func (f *streamFailure) reader(r io.Reader) io.Reader {
	return readerFunc(func(p []byte) (int, error) { return f.note(r.Read(p)) })
}

func (f *streamFailure) writer(w io.Writer) io.Writer {
	return writerFunc(func(p []byte) (int, error) { return f.note(w.Write(p)) })
}

func (f *streamFailure) err() error {
	if err := f.first.Load(); err != nil {
		return *err
	}
	return nil
}

// afterMarker passes on what follows a marker.
type afterMarker struct {
	marker []byte
	before *tail
	next   io.Writer
	held   []byte
	found  bool
}

func (a *afterMarker) Write(p []byte) (int, error) {
	if a.found {
		return a.next.Write(p)
	}
	_, _ = a.before.Write(p)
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
