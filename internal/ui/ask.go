package ui

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"

	"golang.org/x/term"
)

// Terminal is where the operator answers.
type Terminal struct {
	ui   *UI
	file *os.File
}

// Terminal returns nil if there is nobody to ask. When standard input carries data, it tries the controlling terminal.
func (u *UI) Terminal(stdinIsData bool) *Terminal {
	if file, ok := u.Stdin.(*os.File); ok && isTerminal(file) {
		return &Terminal{u, file}
	}
	if stdinIsData && isTerminal(u.Stderr) {
		if file, err := os.Open("/dev/tty"); err == nil {
			return &Terminal{u, file}
		}
	}
	return nil
}

// Confirm wants the whole word "yes", so that a stray key cannot stop a cluster.
func (t *Terminal) Confirm(ctx context.Context, question string) bool {
	defer t.ui.pause()()
	answer, err := t.ask(ctx, question, "Type yes to go on: ", t.readLine)
	if err != nil {
		t.ui.write("\n") // Nobody pressed Enter.
	}
	return err == nil && strings.EqualFold(strings.TrimSpace(answer), "yes")
}

// Secret asks without echo.
func (t *Terminal) Secret(ctx context.Context, prompt string) (string, error) {
	return t.Answer(ctx, prompt+": ", false)
}

// Answer asks another program's question, which may have several lines.
func (t *Terminal) Answer(ctx context.Context, question string, echo bool) (string, error) {
	defer t.ui.pause()()
	lines := strings.Split(strings.ReplaceAll(question, "\r\n", "\n"), "\n")
	prompt := lines[len(lines)-1]
	for _, line := range lines[:len(lines)-1] {
		t.ui.write(clean(line) + "\n")
	}
	if !echo {
		return t.askWithoutEcho(ctx, prompt)
	}
	answer, err := t.ask(ctx, "", prompt, t.readLine)
	if err != nil {
		t.ui.write("\n") // Nobody pressed Enter.
	}
	return answer, err
}

func (t *Terminal) askWithoutEcho(ctx context.Context, prompt string) (string, error) {
	fd := int(t.file.Fd())
	state, err := term.GetState(fd)
	if err != nil {
		return "", err
	}
	defer func() {
		_ = term.Restore(fd, state) // An interrupted read would leave the echo off.
		t.ui.write("\n")
	}()
	return t.ask(ctx, "", prompt, func() (string, error) {
		secret, err := term.ReadPassword(fd)
		return string(secret), err
	})
}

func (t *Terminal) ask(ctx context.Context, question, prompt string, read func() (string, error)) (string, error) {
	line := clean(strings.TrimPrefix(question+" "+prompt, " "))
	if question != "" && columns(line+"yes") > screenOf(t.ui.Stderr).width {
		var p Text
		p.line("%s", question)
		t.ui.Aside(p)
		line = prompt
	}
	t.ui.write(line)
	type reply struct {
		text string
		err  error
	}
	replies := make(chan reply, 1)
	go func() {
		text, err := read()
		replies <- reply{text, err}
	}()
	select {
	case r := <-replies:
		return r.text, r.err
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

// readLine takes a byte at a time, to leave the next answer unread.
func (t *Terminal) readLine() (string, error) {
	var line []byte
	for next := make([]byte, 1); ; line = append(line, next[0]) {
		if _, err := io.ReadFull(t.file, next); err != nil {
			return "", errors.New("there was no answer")
		}
		if next[0] == '\n' {
			return string(line), nil
		}
	}
}
