package ui

import (
	"fmt"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/outcome"
)

// Text is output that is laid out only once its screen is known. Every value in it has been cleaned.
type Text []block

type block interface{ render(screen) string }

// String is the text as a pipe gets it.
func (p Text) String() string { return p.render(screen{}) }

func (p Text) render(s screen) string {
	var out strings.Builder
	for _, b := range p {
		out.WriteString(b.render(s))
	}
	return out.String()
}

// paragraph is one line in a pipe. On a terminal it wraps, with the later lines under the start of its text.
type paragraph struct {
	label, text string
	// tone colours the label, or the text if there is none.
	tone tone
	// exact is never wrapped.
	exact bool
	// command follows the text, and is wrapped only as a shell allows.
	command string
}

// minWidth prevents one word per line in a very narrow window.
const minWidth = 20

func (b paragraph) render(s screen) string {
	lines, indent := []string{b.text + b.command}, strings.Repeat(" ", columns(b.label))
	if s.width > 0 && !b.exact {
		lines = wrapHint(outcome.Hint{Text: b.text, Command: b.command}, max(s.width-len(indent), minWidth))
	}
	text := lines[0]
	for _, line := range lines[1:] {
		// Reduce the indentation of a long path, so that the terminal is less likely to break it.
		if indent != "" && columns(indent+line) > s.width {
			text += "\n  " + strings.TrimLeft(line, " ")
		} else {
			text += "\n" + indent + line
		}
	}
	if word := strings.TrimSpace(b.label); word != "" {
		return strings.Replace(b.label, word, s.paint(b.tone, word), 1) + text + "\n"
	}
	return b.label + s.paint(b.tone, text) + "\n"
}

func (p *Text) add(b paragraph) {
	b.label, b.text = clean(b.label), clean(b.text)
	b.command = clean(b.command)
	*p = append(*p, b)
}

func (p *Text) line(format string, args ...any) { p.toned(plain, format, args...) }

func (p *Text) toned(t tone, format string, args ...any) {
	p.add(paragraph{text: fmt.Sprintf(format, args...), tone: t})
}

// exact is a line that is never wrapped.
func (p *Text) exact(format string, args ...any) {
	p.add(paragraph{text: fmt.Sprintf(format, args...), exact: true})
}

func (p *Text) labelled(t tone, label, text string) { p.hint(t, label, outcome.Hintf("%s", text)) }

// hint indents a text's later lines under its first, so that none can be mistaken for a line of our own output.
func (p *Text) hint(t tone, label string, hint outcome.Hint) {
	for _, line := range hint.Lines() {
		p.add(paragraph{label: label, text: strings.ReplaceAll(line.Text, "\t", " "), command: line.Command, tone: t})
		t, label = plain, strings.Repeat(" ", len(label))
	}
}

// fieldWidth is what a field's value has of 80 columns.
const fieldWidth = 64

func fieldLabel(name string) string { return fmt.Sprintf("  %-14s", name) }

// field is one row of a two-column list. An empty value gives no row.
func (p *Text) field(name, value string) {
	if value != "" {
		p.labelled(plain, fieldLabel(name), value)
	}
}

// alert is a field that the operator must not overlook.
func (p *Text) alert(name, value string) {
	if value != "" {
		p.labelled(caution, fieldLabel(name), value)
	}
}

// exactField is a field whose value is to be copied, such as a path.
func (p *Text) exactField(name, value string) {
	if value != "" {
		p.add(paragraph{label: fieldLabel(name), text: value, exact: true})
	}
}

// toDoIt ends a dry run with the command that carries it out, if there is one.
func (p *Text) toDoIt(command string) {
	if command != "" {
		p.line("")
		p.line("This was a dry run. To do it:")
		p.add(paragraph{label: "  ", command: command})
	}
}

// Paths is a result of one path to a line. A script gets them byte for byte.
func Paths(paths []string) (p Text) {
	for _, path := range paths {
		p = append(p, rawLine(path))
	}
	return p
}

type rawLine string

func (b rawLine) render(s screen) string {
	if s.width > 0 {
		return clean(string(b)) + "\n"
	}
	return string(b) + "\n"
}

// SetOff puts an empty line on either side of a text.
func SetOff(text Text) Text { return append(append(Text{paragraph{}}, text...), paragraph{}) }
