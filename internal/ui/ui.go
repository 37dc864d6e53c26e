// Package ui shows events and results as text or JSON, and asks the operator's questions.
package ui

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/etcd-restore/etcd-restore/internal/outcome"
)

// UI is one command's terminal. Results go to Stdout, and everything else to Stderr.
type UI struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// JSON makes the result one document, which Finish prints.
	JSON bool

	document any
	writeErr error

	asking sync.Mutex // held while the terminal belongs to a question

	mu     sync.Mutex
	task   *task
	bar    *bar
	paused bool
	held   strings.Builder // the events of a pause
}

// Result shows a result: as text at once, or as JSON when the command ends. A later result replaces an earlier one in JSON.
func (u *UI) Result(document any, text Text) {
	if u.document = document; !u.JSON {
		if _, err := io.WriteString(u.Stdout, text.render(screenOf(u.Stdout))); err != nil {
			u.writeErr = err
		}
	}
}

// Aside shows text that is not the command's result.
func (u *UI) Aside(text Text) { u.write(text.render(screenOf(u.Stderr))) }

func (u *UI) write(text string) { _, _ = io.WriteString(u.Stderr, text) }

type failure struct {
	Message  string         `json:"message"`
	ExitCode outcome.Code   `json:"exitCode"`
	State    []string       `json:"state"`
	Hints    []outcome.Hint `json:"hints"`
}

// Finish reports how the command ended, and returns its exit code.
func (u *UI) Finish(err error) outcome.Code {
	var f *failure
	if errors.Is(err, errReaderGone) {
		err = nil
	}
	if err != nil {
		described := outcome.Of(err)
		f = &failure{described.Error(), described.Code, append([]string{}, described.State...), append([]outcome.Hint{}, described.Hints...)}
		var p Text
		if errors.Is(err, outcome.ErrPaused) {
			p.hint(plain, "", outcome.Hintf("%v", err))
		} else {
			p.hint(bad, "error: ", outcome.Hintf("%v", err))
		}
		for _, state := range f.State {
			p.labelled(strong, "state: ", state)
		}
		for _, hint := range f.Hints {
			p.hint(strong, "hint:  ", hint)
		}
		u.Aside(p)
	}
	if u.JSON && (u.document != nil || f != nil) {
		u.writeErr = writeDocument(u.Stdout, u.document, f)
	}
	switch {
	case f != nil:
		return f.ExitCode
	case u.writeErr != nil && !errors.Is(u.writeErr, syscall.EPIPE):
		var p Text
		p.labelled(bad, "error: ", "the command succeeded, and its result could not be printed: "+u.writeErr.Error())
		u.Aside(p)
		return outcome.Failed
	}
	return outcome.Done
}

// writeDocument adds the failure, if there is one, to the document's fields.
func writeDocument(w io.Writer, document any, f *failure) error {
	var fields [][]byte
	for _, part := range []any{document, struct {
		Error *failure `json:"error,omitempty"`
	}{f}} {
		text, err := json.Marshal(part)
		if err != nil {
			return err
		}
		if len(text) > 2 && text[0] == '{' {
			fields = append(fields, text[1:len(text)-1])
		}
	}
	var indented bytes.Buffer
	if err := json.Indent(&indented, fmt.Appendf(nil, "{%s}\n", bytes.Join(fields, []byte(","))), "", "  "); err != nil {
		return err
	}
	_, err := io.WriteString(w, cleanJSON(indented.String()))
	return err
}

// cleanJSON escapes the control characters that JSON allows in a string. The values stay the same.
func cleanJSON(text string) string {
	var out strings.Builder
	for _, r := range text {
		if r == '\n' || unicode.IsGraphic(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

// clean escapes anything that could control a terminal. Names and messages come from nodes and backups (invariant 11).
func clean(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if r == utf8.RuneError && size == 1 || !unicode.IsGraphic(r) {
			out.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		} else {
			out.WriteRune(r)
		}
		text = text[size:]
	}
	return out.String()
}
