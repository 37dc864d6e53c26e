// Command etcd-restore backs up a Kubernetes control plane and brings it back.
package main

import (
	"context"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	_ "golang.org/x/crypto/x509roots/fallback" // The image has no CA certificates of its own, and buckets need them.

	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/ui"
)

// version is set by the Makefile.
var version string

func currentVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}

func main() {
	// A closed pipe must not leave a copy of the database behind, or end a run half-way.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	out := &ui.UI{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	os.Exit(int(out.Finish(execute(interruptible(out), out, os.Args[1:]))))
}

// interruptible returns a context that the first interrupt ends. The second kills the process, which a journal survives.
func interruptible(out *ui.UI) context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		signal.Stop(signals)
		out.Warn("interrupted; stopping at the next safe point")
		cancel(outcome.ErrInterrupted)
	}()
	return ctx
}

// beginActing also keeps a closed terminal from ending a run while the control plane is down.
func (in *invocation) beginActing() {
	in.acting = true
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
}
