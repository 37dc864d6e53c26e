package outcome

import (
	"fmt"
	"slices"
	"strings"
)

// Hint is a sentence that may end in a command to copy. The command is kept apart, since it may be broken over lines
// only as a shell allows: wrapped like prose, its first line would run on its own, perhaps without --dry-run.
// In JSON a hint is one string.
type Hint struct {
	// Text includes the colon and the space that lead to the command.
	Text, Command string
	// next is the Hint on the following line, or nil. Unlike a pointer, it lets == compare every line.
	next any
}

// Command returns a hint that is only a command. Pass it to Hintf, or with %w to fmt.Errorf, to put words before it.
func Command(format string, args ...any) Hint { return Hint{Command: fmt.Sprintf(format, args...)} }

// Hintf formats a hint. A line that ends with the command of one of the arguments keeps that as its Command.
// An argument has commands if it is a Hint, or an error that wraps one.
func Hintf(format string, args ...any) Hint {
	commands := commandsOf(args)
	var lines []Hint
	for line := range strings.SplitSeq(strings.TrimSpace(fmt.Sprintf(format, args...)), "\n") {
		hint := Hint{Text: line}
		if i := slices.IndexFunc(commands, func(command string) bool { return strings.HasSuffix(line, command) }); i >= 0 {
			hint = Hint{Text: strings.TrimSuffix(line, commands[i]), Command: commands[i]}
		}
		lines = append(lines, hint)
	}
	return Join(lines...)
}

func commandsOf[T any](values []T) (commands []string) {
	for _, value := range values {
		switch value := any(value).(type) {
		case Hint:
			for _, line := range value.Lines() {
				if line.Command != "" {
					commands = append(commands, line.Command)
				}
			}
		case interface{ Unwrap() error }:
			commands = append(commands, commandsOf([]error{value.Unwrap()})...)
		case interface{ Unwrap() []error }:
			commands = append(commands, commandsOf(value.Unwrap())...)
		}
	}
	return commands
}

// Join makes one hint of several, each on its own lines.
func Join(hints ...Hint) (joined Hint) {
	var next any
	for _, hint := range slices.Backward(hints) {
		for _, line := range slices.Backward(hint.Lines()) {
			line.next = next
			joined, next = line, line
		}
	}
	return joined
}

// Lines undoes Join.
func (h Hint) Lines() []Hint {
	lines := []Hint{{Text: h.Text, Command: h.Command}}
	if next, ok := h.next.(Hint); ok {
		return append(lines, next.Lines()...)
	}
	return lines
}

// IsZero reports whether the hint says nothing.
func (h Hint) IsZero() bool { return h == Hint{} }

func (h Hint) String() string {
	if h.next != nil {
		return fmt.Sprintf("%s%s\n%s", h.Text, h.Command, h.next)
	}
	return h.Text + h.Command
}

// Error lets an error's message carry a command.
func (h Hint) Error() string { return h.String() }

// MarshalText implements encoding.TextMarshaler.
func (h Hint) MarshalText() ([]byte, error) { return []byte(h.String()), nil }
