// Package progress is how long-running work tells the user interface what it is doing.
package progress

import "io"

// Reporter receives events from any goroutine.
type Reporter interface {
	Note(format string, args ...any)
	Warn(format string, args ...any)
	// Begin announces a task. size is how many bytes it will move, or 0.
	Begin(title string, size int64) Task
}

// Task is one piece of work. Bytes written to it count as moved.
type Task interface {
	io.Writer
	End(err error)
}

// Do reports work as one task.
func Do(r Reporter, title string, size int64, work func(moved io.Writer) error) error {
	task := r.Begin(title, size)
	err := work(task)
	task.End(err)
	return err
}

// Silent drops every event.
type Silent struct{}

// Note implements Reporter.
func (Silent) Note(string, ...any) {}

// Warn implements Reporter.
func (Silent) Warn(string, ...any) {}

// Begin implements Reporter.
func (Silent) Begin(string, int64) Task { return silentTask{io.Discard} }

// WithoutTasks is a Reporter that hides tasks. It is for concurrent work, since only one task is shown at a time.
type WithoutTasks struct{ Reporter }

// Begin implements Reporter.
func (WithoutTasks) Begin(string, int64) Task { return silentTask{io.Discard} }

type silentTask struct{ io.Writer }

func (silentTask) End(error) {}
