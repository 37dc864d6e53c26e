// Package verbose writes the log of --verbose: one line for each remote command and request.
//
// The log travels in the context, so the public libraries stay silent in other programs.
package verbose

import (
	"context"
	"io"
	"log/slog"
	"time"
)

type loggerKey struct{}

// Enable returns a context under which requests are logged to w, with one Write for each line.
func Enable(ctx context.Context, w io.Writer) context.Context {
	handler := slog.NewTextHandler(w, &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		switch a.Key {
		case slog.LevelKey:
			return slog.Attr{}
		case slog.TimeKey:
			return slog.Time(a.Key, a.Value.Time().UTC())
		case slog.MessageKey:
			a.Key = "kind"
		}
		return a
	}})
	return context.WithValue(ctx, loggerKey{}, slog.New(handler))
}

// Request is a remote command or request that has started.
type Request struct {
	ctx              context.Context
	kind, host, text string
	started          time.Time
}

// Start starts timing a request. The text says what was asked, and must hold no secret.
func Start(ctx context.Context, kind, host, text string) Request {
	return Request{ctx: ctx, kind: kind, host: host, text: text, started: time.Now()}
}

// StartVia is Start for a request to an address through a master, which is then the line's host. master may be "".
func StartVia(ctx context.Context, kind, master, address, text string) Request {
	if master == "" {
		return Start(ctx, kind, address, text)
	}
	return Start(ctx, kind, master, text+" at "+address)
}

// Log writes the request's line, with the time since it started. The result must hold no secret.
func (r Request) Log(result string) {
	if logger, enabled := r.ctx.Value(loggerKey{}).(*slog.Logger); enabled {
		logger.Info(r.kind, "host", r.host, "request", r.text, "duration", time.Since(r.started).Round(100*time.Microsecond), "result", result)
	}
}

// End logs "ok", or the error's text.
func (r Request) End(err error) {
	if err != nil {
		r.Log(err.Error())
	} else {
		r.Log("ok")
	}
}
