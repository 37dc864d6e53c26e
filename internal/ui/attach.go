package ui

import (
	"bytes"
	"errors"
	"io"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// Attach lends the terminal to one of the operator's own programs, which runs on a pseudo-terminal, until the result is closed.
// What is written to the result is shown as it is. With no keyboard, the keys are left for the program to read.
func (t *Terminal) Attach(title string, keyboard io.Writer) (io.WriteCloser, error) {
	a := &attachment{terminal: t, resume: t.ui.pause(), stop: make(chan struct{}), stopped: make(chan struct{})}
	t.ui.write(clean(title) + "\n")
	if keyboard == nil {
		return a, nil
	}
	var err error
	if a.state, err = term.MakeRaw(int(t.file.Fd())); err != nil {
		a.resume()
		return nil, err
	}
	go a.passKeys(keyboard)
	return a, nil
}

type attachment struct {
	terminal      *Terminal
	resume        func()
	state         *term.State // to go back to, if the keys are passed on
	midLine       bool
	stop, stopped chan struct{}
}

func (a *attachment) Write(p []byte) (int, error) {
	if len(p) > 0 {
		a.midLine = p[len(p)-1] != '\n'
	}
	return a.terminal.ui.Stderr.Write(p)
}

func (a *attachment) Close() (err error) {
	defer a.resume()
	if a.state != nil {
		close(a.stop)
		<-a.stopped
		err = term.Restore(int(a.terminal.file.Fd()), a.state)
	}
	if a.midLine {
		a.terminal.ui.write("\n")
	}
	return err
}

// passKeys reads only when there is a key, since a read that was left waiting would take the answer to the next question.
func (a *attachment) passKeys(keyboard io.Writer) {
	const ctrlC = 3
	defer close(a.stopped)
	fd, keys := int(a.terminal.file.Fd()), make([]byte, 256)
	for {
		var readable unix.FdSet
		readable.Set(fd)
		wait := unix.NsecToTimeval((50 * time.Millisecond).Nanoseconds())
		ready, err := unix.Select(fd+1, &readable, nil, nil, &wait) // On macOS, poll does not work on a terminal.
		select {
		case <-a.stop:
			return
		default:
		}
		if ready == 0 || errors.Is(err, unix.EINTR) {
			continue
		}
		n := 0
		if err == nil {
			n, err = a.terminal.file.Read(keys)
		}
		if err != nil {
			return
		}
		// A terminal in raw mode sends no signal itself.
		if bytes.IndexByte(keys[:n], ctrlC) >= 0 {
			_ = unix.Kill(unix.Getpid(), unix.SIGINT)
		}
		_, _ = keyboard.Write(keys[:n])
	}
}
