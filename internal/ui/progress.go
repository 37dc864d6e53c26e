package ui

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
)

// quietLimit is how long a log may show no sign of a running task.
const quietLimit = 15 * time.Second

func (u *UI) animated() bool { return isTerminal(u.Stderr) && os.Getenv("TERM") != "dumb" }

// Note implements progress.Reporter.
func (u *UI) Note(format string, args ...any) { u.event(plain, "", outcome.Hintf(format, args...)) }

// Warn implements progress.Reporter.
func (u *UI) Warn(format string, args ...any) {
	u.event(caution, "warning: ", outcome.Hintf(format, args...))
}

func (u *UI) event(t tone, label string, text outcome.Hint) {
	if !u.animated() {
		label = time.Now().UTC().Format("2006-01-02T15:04:05.000Z ") + label
	}
	var p Text
	p.hint(t, label, text)
	u.writeAboveBar(p.render(screenOf(u.Stderr)))
}

func (u *UI) writeAboveBar(text string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	above := u.Stderr
	if u.paused {
		above = &u.held
	}
	if u.bar != nil {
		above = u.bar.container
	}
	_, _ = io.WriteString(above, text)
}

// pause keeps the bar, events and other questions off the terminal. They appear when it is resumed.
func (u *UI) pause() (resume func()) {
	u.asking.Lock()
	u.mu.Lock()
	defer u.mu.Unlock()
	u.hideBar()
	u.paused = true
	return func() {
		defer u.asking.Unlock()
		u.mu.Lock()
		defer u.mu.Unlock()
		u.write(u.held.String())
		u.held.Reset()
		if u.paused = false; u.task != nil {
			u.bar = newBar(u.Stderr, u.task)
		}
	}
}

type task struct {
	ui    *UI
	title string
	size  int64
	began time.Time
	moved atomic.Int64
	ended chan struct{}
}

// Begin implements progress.Reporter. Tasks come one at a time.
func (u *UI) Begin(title string, size int64) progress.Task {
	t := &task{ui: u, title: title, size: size, began: time.Now(), ended: make(chan struct{})}
	if u.animated() {
		u.mu.Lock()
		defer u.mu.Unlock()
		u.hideBar()
		if u.task = t; !u.paused {
			u.bar = newBar(u.Stderr, t)
		}
	} else {
		u.Note("%s", title)
		go t.showLife()
	}
	return t
}

func (t *task) Write(p []byte) (int, error) {
	t.moved.Add(int64(len(p)))
	return len(p), nil
}

func (t *task) soFar() string {
	elapsed := fmt.Sprintf("%.0f s", time.Since(t.began).Seconds())
	if t.size == 0 {
		return elapsed
	}
	return fmt.Sprintf("%s of %s, %s", size(min(t.moved.Load(), t.size)), size(t.size), elapsed)
}

func (t *task) showLife() {
	for {
		select {
		case <-t.ended:
			return
		case <-time.After(quietLimit):
			t.ui.Note("%s: %s", t.title, t.soFar())
		}
	}
}

func (t *task) End(err error) {
	close(t.ended)
	t.ui.mu.Lock()
	t.ui.hideBar()
	t.ui.task = nil
	t.ui.mu.Unlock()
	verdict, shade := "done in", plain
	if errors.Is(err, outcome.ErrInterrupted) {
		verdict, shade = "stopped after", caution
	} else if err != nil {
		verdict, shade = "failed after", bad
	}
	t.ui.event(shade, "", outcome.Hintf("%s: %s %.1f s", t.title, verdict, time.Since(t.began).Seconds()))
}

type bar struct {
	container *mpb.Progress
	line      *mpb.Bar
}

func newBar(w io.Writer, t *task) *bar {
	container := mpb.New(mpb.WithOutput(w), mpb.WithRefreshRate(100*time.Millisecond))
	filler := mpb.BarFillerFunc(func(w io.Writer, s decor.Statistics) error {
		width := min(s.AvailableWidth-2, 30)
		if t.size == 0 || width < 1 {
			return nil
		}
		full := int(int64(width) * min(t.moved.Load(), t.size) / t.size)
		_, err := fmt.Fprintf(w, "[%s%s]", strings.Repeat("=", full), strings.Repeat(" ", width-full))
		return err
	})
	line, _ := container.Add(0, filler, // It fails only after Wait.
		mpb.PrependDecorators(decor.Spinner(nil), decor.Name(" "+clean(t.title))),
		mpb.AppendDecorators(decor.Any(func(decor.Statistics) string { return t.soFar() })))
	return &bar{container, line}
}

// hideBar clears the bar's line. The caller holds u.mu.
func (u *UI) hideBar() {
	if u.bar != nil {
		u.bar.line.Abort(true)
		u.bar.container.Wait()
		u.bar = nil
	}
}
