package readdress

import "strings"

// Moves are changes of address that happen at once, so two machines can change places.
type Moves []Move

// In replaces each address in text, but not inside a longer one: 10.1.10.3 does not match 10.1.10.31 (invariant 10).
func (all Moves) In(text string) string {
	var out strings.Builder
	for i := 0; i < len(text); {
		if m, found := all.at(text, i); found {
			out.WriteString(m.To)
			i += len(m.From)
		} else {
			out.WriteByte(text[i])
			i++
		}
	}
	return out.String()
}

// Mentions reports whether text has the complete address.
func Mentions(text, address string) bool { return Move{From: address}.In(text) != text }

func (all Moves) at(text string, i int) (Move, bool) {
	for _, m := range all {
		if m.From == "" || !strings.HasPrefix(text[i:], m.From) {
			continue
		}
		separator := byte('.')
		if strings.Contains(m.From, ":") {
			separator = ':'
		}
		if !continues(text, i-1, -1, separator) && !continues(text, i+len(m.From), 1, separator) {
			return m, true
		}
	}
	return Move{}, false
}

// continues reports whether an address goes on at i, in the direction of step. A dot may also end a sentence.
func continues(text string, i, step int, separator byte) bool {
	isWord := func(i int) bool {
		return i >= 0 && i < len(text) && strings.IndexByte("0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ", text[i]) >= 0
	}
	return isWord(i) || i >= 0 && i < len(text) && text[i] == separator && (separator == ':' || isWord(i+step))
}
