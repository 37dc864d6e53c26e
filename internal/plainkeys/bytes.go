// Package plainkeys reads, compares and puts back etcd's keys as they are, for programs other than Kubernetes.
package plainkeys

import (
	"encoding/json"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Bytes is a key or a value, which need not be text.
type Bytes string

// String is the text itself if that cannot be misread, and otherwise a quoted string with Go's escapes.
func (b Bytes) String() string {
	text := string(b)
	isPlain := text != "" && text[0] != '"' && text == strings.TrimSpace(text) && utf8.ValidString(text) &&
		!strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) })
	if isPlain {
		return text
	}
	return strconv.Quote(text)
}

// MarshalJSON always gives the exact bytes in base64, and also the text if they are UTF-8.
func (b Bytes) MarshalJSON() ([]byte, error) {
	fields := struct {
		Text   *string `json:"text,omitempty"`
		Base64 []byte  `json:"base64"`
	}{Base64: append([]byte{}, b...)}
	if utf8.ValidString(string(b)) {
		fields.Text = new(string(b))
	}
	return json.Marshal(fields)
}
