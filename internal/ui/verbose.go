package ui

import (
	"context"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/verbose"
)

// Verbose returns a context under which each remote command and request is logged to Stderr.
func (u *UI) Verbose(ctx context.Context) context.Context {
	return verbose.Enable(ctx, verboseLog{u})
}

// verboseLog prints above the progress bar. It does not wrap lines, so that grep finds all of a request.
type verboseLog struct{ ui *UI }

func (l verboseLog) Write(line []byte) (int, error) {
	l.ui.writeAboveBar(clean(strings.TrimSuffix(string(line), "\n")) + "\n")
	return len(line), nil
}
