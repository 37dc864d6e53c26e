package doctor

import (
	"strings"
	"testing"
	"unicode/utf8"
)

const prefix = "2026-03-01T02:00:00.1Z stderr F "

var logs = map[string]string{
	prefix + `{"level":"info","msg":"starting"}` + "\n" + prefix + `{"level":"fatal","msg":"discovery failed","error":"member has already been bootstrapped"}`: "discovery failed: member has already been bootstrapped",
	prefix + "panic: tocommit(9) is out of range\n" + prefix + "\n" + prefix + "goroutine 1 [running]:":                                                        "panic: tocommit(9) is out of range",
	prefix + "first\n" + prefix + "last\n" + prefix: "last",
	strings.Repeat("é", 301):                        strings.Repeat("é", 297) + "...",
	"":                                              "",
}

func TestSummarizeLog(t *testing.T) {
	for tail, want := range logs {
		if got := summarizeLog(tail); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func FuzzSummarizeLog(f *testing.F) {
	for tail := range logs {
		f.Add(tail)
	}
	f.Fuzz(func(t *testing.T, tail string) {
		if got := summarizeLog(tail); utf8.RuneCountInString(got) > 300 {
			t.Errorf("it is %d long", len(got))
		}
	})
}
