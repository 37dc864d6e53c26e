package ui

import (
	"io"
	"os"

	"golang.org/x/term"
)

// screen is what a stream can show. The zero value is a pipe or a file: no wrapping and no colour.
type screen struct {
	width  int
	colour bool
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// screenOf asks the terminal each time, since a window can be resized during a run.
func screenOf(stream io.Writer) screen {
	if !isTerminal(stream) {
		return screen{}
	}
	width, _, err := term.GetSize(int(stream.(*os.File).Fd()))
	if err != nil || width == 0 {
		width = 80 // A serial console does not say.
	}
	kind := os.Getenv("TERM")
	return screen{width: width, colour: os.Getenv("NO_COLOR") == "" && kind != "" && kind != "dumb"}
}

// tone is a terminal's code for a colour. Colour only adds emphasis: the words alone carry the meaning.
type tone string

const (
	plain   tone = ""
	strong  tone = "1"
	bad     tone = "1;31"
	good    tone = "32"
	caution tone = "33"
)

// paint takes text that has been cleaned, so these are the only escapes in it.
func (s screen) paint(t tone, text string) string {
	if !s.colour || t == plain || text == "" {
		return text
	}
	return "\x1b[" + string(t) + "m" + text + "\x1b[0m"
}
