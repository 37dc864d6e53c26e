package ui

import (
	"regexp"
	"strings"
	"unicode"

	"golang.org/x/text/width"
)

// closingCommand finds a command to copy. By convention one follows a colon, and runs to the end of its line.
var closingCommand = regexp.MustCompile(`(?:^|: )((?:etcd-restore|kubectl|oc|etcdctl|sudo|systemctl|journalctl|ssh|ssh-keygen|df;|kubeadm (?:certs|init|join|reset))(?: .*)?)$`)

// mention tells a sentence about a command from a command.
var mention = regexp.MustCompile(`^(etcd-restore \S+ (shows|lists|records)|sudo (wants|needs|refuses|asks)) `)

// Wrap breaks one line of prose between words. A command, a path or a URL stays whole, even if it is then too long.
func Wrap(text string, room int) []string {
	if columns(text) <= room {
		return []string{text}
	}
	if at := closingCommand.FindStringSubmatchIndex(text); at != nil && !mention.MatchString(text[at[2]:]) {
		return append(fill(text[:at[2]], room), text[at[2]:])
	}
	return fill(text, room)
}

func fill(text string, room int) (lines []string) {
	for _, phrase := range phrases(text) {
		if last := len(lines) - 1; last >= 0 && columns(lines[last])+1+columns(phrase) <= room {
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
			return closed && (strings.Contains(phrase+inside, "/") || len(phrase+inside) < leastRoom)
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

// columns is the room that text takes on a terminal.
func columns(text string) (n int) {
	for _, r := range text {
		switch kind := width.LookupRune(r).Kind(); {
		case unicode.Is(unicode.Mn, r):
		case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
			n += 2
		default:
			n++
		}
	}
	return n
}
