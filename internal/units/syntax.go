package units

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
)

// This file reads systemd's three kinds of text as systemd does: a unit, a list of words, and an environment file.

const blanks = " \t\r\n"

// setting is one assignment in a unit's [Service] section.
type setting struct{ name, value string }

var lineEnd = regexp.MustCompile(`\r\n|\r|\n`)

func parseService(text []byte) (settings []setting) {
	var section, continued string
	// The last, empty line ends a continuation that the file leaves open.
	for _, line := range append(lineEnd.Split(strings.TrimPrefix(string(text), "\ufeff"), -1), "") {
		if start := strings.TrimLeft(line, blanks); strings.HasPrefix(start, "#") || strings.HasPrefix(start, ";") {
			continue
		}
		line, continued = continued+line, ""
		if backslashes := len(line) - len(strings.TrimRight(line, `\`)); backslashes%2 == 1 {
			continued = line[:len(line)-1] + " "
			continue
		}
		line = strings.Trim(line, blanks)
		if strings.HasPrefix(line, "[") {
			section = line
		} else if name, value, assigns := strings.Cut(line, "="); assigns && section == "[Service]" {
			settings = append(settings, setting{strings.Trim(name, blanks), strings.Trim(value, blanks)})
		}
	}
	return settings
}

var errQuote = errors.New("a quote is not closed")

// splitWords splits at blanks, and removes quotes. unescape takes the text from a backslash on, and returns what that
// stands for and the rest. With errQuote the words are still complete.
func splitWords(text string, unescape func(string) (value, rest string)) (words []string, err error) {
	var word strings.Builder
	var quote byte
	inWord := false
	for text != "" {
		c, rest := text[0], text[1:]
		isBlank := quote == 0 && strings.IndexByte(blanks, c) >= 0
		switch {
		case isBlank && inWord:
			words = append(words, word.String())
			word.Reset()
		case isBlank:
		case c == '\\':
			var value string
			value, rest = unescape(text)
			word.WriteString(value)
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		default:
			word.WriteByte(c)
		}
		text, inWord = rest, !isBlank
	}
	if inWord {
		words = append(words, word.String())
	}
	if quote != 0 {
		return words, errQuote
	}
	return words, nil
}

// unescapeLikeC is for a unit's own text. An escape that C lacks stays as it is.
func unescapeLikeC(text string) (value, rest string) {
	switch {
	case strings.HasPrefix(text, `\s`):
		return " ", text[2:]
	case strings.HasPrefix(text, `\'`), strings.HasPrefix(text, `\"`):
		return text[1:2], text[2:]
	}
	char, isMultibyte, rest, err := strconv.UnquoteChar(text, 0)
	switch {
	case err != nil:
		return text[:min(2, len(text))], text[min(2, len(text)):]
	case isMultibyte:
		return string(char), rest
	}
	return string([]byte{byte(char)}), rest
}

// unescapePlainly is for a variable's value, where a backslash only protects the next character.
func unescapePlainly(text string) (value, rest string) {
	end := min(2, len(text))
	return text[1:end], text[end:]
}

// quoteWord returns a word of a command line that systemd takes literally.
func quoteWord(word string) string {
	return strings.NewReplacer("%", "%%", "$", "$$").Replace(strconv.Quote(word))
}

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// continuedComment matches a comment that hides an assignment from some versions of systemd, and not from others.
var continuedComment = regexp.MustCompile(`(?m)^[ \t]*[#;].*\\\n[ \t]*\w+[ \t]*=`)

// ParseEnvironment reads an environment file. Nothing in it is expanded, and a line that assigns no valid name is ignored.
func ParseEnvironment(file []byte) map[string]string {
	variables := map[string]string{}
	for text := string(file); text != ""; {
		text = strings.TrimLeft(text, blanks)
		line := text
		if end := strings.IndexAny(text, "\r\n"); end >= 0 {
			line = text[:end]
		}
		name, _, assigns := strings.Cut(line, "=")
		if !assigns || line[0] == '#' || line[0] == ';' {
			text = text[len(line):]
			continue
		}
		var value string
		value, text = cutValue(text[len(name)+1:])
		if name = strings.TrimRight(name, blanks); variableName.MatchString(name) {
			variables[name] = value
		}
	}
	return variables
}

// cutValue reads quoted parts, and then the rest of the line, in which quotes are ordinary characters.
func cutValue(text string) (value, rest string) {
	var out strings.Builder
	for {
		text = strings.TrimLeft(text, " \t")
		if inner, isQuoted := strings.CutPrefix(text, "'"); isQuoted {
			inner, text, _ = strings.Cut(inner, "'")
			out.WriteString(inner)
		} else if inner, isQuoted := strings.CutPrefix(text, `"`); isQuoted {
			text = copyDoubleQuoted(&out, inner)
		} else {
			break
		}
	}
	length := out.Len()
	for text != "" && text[0] != '\n' && text[0] != '\r' {
		c, isEscaped := text[0], text[0] == '\\'
		if text = text[1:]; isEscaped && text != "" {
			c, text = text[0], text[1:]
		}
		if c == '\n' || c == '\r' {
			continue
		}
		out.WriteByte(c)
		if isEscaped || c != ' ' && c != '\t' {
			length = out.Len()
		}
	}
	return out.String()[:length], text
}

func copyDoubleQuoted(out *strings.Builder, text string) (rest string) {
	for i := 0; i < len(text); i++ {
		switch {
		case text[i] == '"':
			return text[i+1:]
		case text[i] != '\\' || i+1 == len(text):
			out.WriteByte(text[i])
		case text[i+1] == '\n':
			i++
		case strings.IndexByte("\"\\`$", text[i+1]) >= 0:
			i++
			out.WriteByte(text[i])
		default:
			out.WriteByte(text[i])
		}
	}
	return ""
}
