//go:build lab

package lab

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/engine"
)

// during starts a new run of the product, and interferes once its journal says that a step has begun.
// It returns the exit code and all that was printed.
func (l *lab) during(t *testing.T, step string, args []string, act func(process *os.Process, exited <-chan struct{})) (int, string) {
	reached := false
	code, log := l.interfere(t, l.afterBeginning(step), args, func(process *os.Process, exited <-chan struct{}) {
		reached = true
		act(process, exited)
	})
	if !reached {
		t.Fatalf("%s never got to the step %s", args[0], step)
	}
	return code, log
}

// interfere starts the product, and acts as soon as it is time, unless the product has exited by then.
func (l *lab) interfere(t *testing.T, isTime func() bool, args []string, act func(process *os.Process, exited <-chan struct{})) (int, string) {
	cmd := l.command(t.Context(), append([]string{"run", l.product}, args...)...)
	var log strings.Builder
	cmd.Stdout, cmd.Stderr = &log, &log
	check(t, cmd.Start())
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait()
	}()
	if comes(isTime, exited) {
		act(cmd.Process, exited)
	}
	<-exited
	t.Logf("%s exited with %d:\n%s", args[0], cmd.ProcessState.ExitCode(), &log)
	return cmd.ProcessState.ExitCode(), log.String()
}

// comes waits for a moment, and is false if the product exits first.
func comes(isTime func() bool, exited <-chan struct{}) bool {
	for !isTime() {
		select {
		case <-exited:
			return false
		case <-time.After(5 * time.Millisecond):
		}
	}
	return true
}

// afterBeginning is the moment at which the next new run has begun a step.
func (l *lab) afterBeginning(step string) func() bool {
	earlier := l.journals()
	return func() bool { return l.hasBegun(step, earlier) }
}

// journals lists the journals' files on every host.
func (l *lab) journals() []string {
	files, _ := filepath.Glob(l.path("*", engine.StateDir, "runs", "[0-9]*.json"))
	return files
}

// hasBegun reports whether there is a new journal, and every copy of it records the step.
func (l *lab) hasBegun(step string, earlier []string) bool {
	copies := slices.DeleteFunc(l.journals(), func(file string) bool {
		return slices.ContainsFunc(earlier, func(old string) bool { return filepath.Base(old) == filepath.Base(file) })
	})
	for _, file := range copies {
		text, _ := os.ReadFile(file)
		if run, err := engine.ParseRun(text); err != nil || !run.Began(step) {
			return false
		}
	}
	return len(copies) > 0
}
