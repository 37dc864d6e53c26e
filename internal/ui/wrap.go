package ui

import (
	"strings"

	"github.com/mattn/go-runewidth"

	"github.com/etcd-restore/etcd-restore/internal/outcome"
)

// wrapHint breaks one line of a hint. If it is too long, its command starts a new line.
func wrapHint(hint outcome.Hint, width int) []string {
	if hint.Command == "" || columns(hint.String()) <= width {
		return Wrap(hint.String(), width)
	}
	return append(fill(hint.Text, width), wrapCommand(hint.Command, width)...)
}

// Wrap breaks one line of prose between words. A path or a URL stays whole, even if it is then too long.
func Wrap(text string, width int) []string {
	if columns(text) <= width {
		return []string{text}
	}
	return fill(text, width)
}

// wrapCommand breaks a command between its arguments, and ends each line but the last with a backslash.
func wrapCommand(command string, width int) []string {
	const continued, indent = ` \`, "  "
	if columns(command) <= width {
		return []string{command}
	}
	words := shellWords(command)
	lines := []string{words[0]}
	for i := 1; i < len(words); i++ {
		word := words[i]
		// A flag stays beside its value, if a line can hold both.
		if i+1 < len(words) && strings.HasPrefix(word, "-") && !strings.HasPrefix(words[i+1], "-") {
			if pair := word + " " + words[i+1]; columns(indent+pair+continued) <= width {
				word = pair
				i++
			}
		}
		last := len(lines) - 1
		if columns(lines[last]+" "+word+continued) <= width {
			lines[last] += " " + word
		} else {
			lines[last] += continued
			lines = append(lines, indent+word)
		}
	}
	return lines
}

// shellWords splits a command at each space that is not quoted, escaped or in a comment. The words keep their quotes.
func shellWords(command string) (words []string) {
	var quote byte
	start := 0
	for i := 0; i < len(command); i++ {
		switch c := command[i]; {
		case c == '\\' && quote != '\'':
			i++
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '\'' || c == '"':
			quote = c
		case c == '#' && i == start:
			return append(words, command[start:])
		case c == ' ':
			words = append(words, command[start:i])
			start = i + 1
		}
	}
	return append(words, command[start:])
}

func fill(text string, width int) (lines []string) {
	for _, phrase := range phrases(text) {
		if last := len(lines) - 1; last >= 0 && columns(lines[last])+1+columns(phrase) <= width {
			lines[last] += " " + phrase
		} else if phrase != "" {
			lines = append(lines, phrase)
		}
	}
	for i := range lines {
		lines[i] = strings.TrimRight(lines[i], " ")
	}
	return lines
}

// phrases splits text wherever a line may end.
func phrases(text string) (all []string) {
	var previous string
	for word := range strings.SplitSeq(text, " ") {
		if last := len(all) - 1; last >= 0 && (inQuotes(all[last], text) || belongTogether(previous, word)) {
			all[last] += " " + word
		} else {
			all = append(all, word)
		}
		previous = word
	}
	return all
}

// inQuotes reports whether a phrase has opened a quoted path or short value, and not yet closed it.
func inQuotes(phrase, text string) bool {
	for _, quote := range []string{`"`, `'`} {
		if strings.HasPrefix(phrase, quote) && strings.Count(phrase, quote) == 1 {
			_, rest, _ := strings.Cut(text, phrase)
			inside, _, closed := strings.Cut(rest, quote)
			return closed && (strings.Contains(phrase+inside, "/") || len(phrase+inside) < minWidth)
		}
	}
	return false
}

// belongTogether is true of a flag and its value, the program and its command, and the halves of a path with a space.
func belongTogether(word, next string) bool {
	if strings.TrimRight(word, ",;:.)") != word {
		return word == "(default:"
	}
	return strings.HasPrefix(word, "--") || word == "etcd-restore" || strings.Contains(word, "/") && strings.Index(next, "/") > 0
}

// columns is the width of text on a terminal.
func columns(text string) int { return runewidth.StringWidth(text) }
