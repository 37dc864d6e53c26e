package ui

import (
	"slices"
	"strings"
	"testing"
)

func FuzzWrapKeepsEveryWord(f *testing.F) {
	f.Add(`the file "/a b/c" is gone; go on with: etcd-restore resume --node a`, uint8(20))
	f.Add("宽 字 (default: 5m)  'x", uint8(3))
	f.Fuzz(func(t *testing.T, text string, width uint8) {
		// A wrapped command gains backslashes.
		words := func(text string) []string { return strings.Fields(strings.ReplaceAll(text, `\`, "")) }
		if lines := Wrap(text, int(width)); !slices.Equal(words(strings.Join(lines, " ")), words(text)) {
			t.Errorf("%q became %q", text, lines)
		}
	})
}
