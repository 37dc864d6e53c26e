package service

import "testing"

func TestAnExcerptKeepsThePanicsMessage(t *testing.T) {
	for log, want := range map[string]string{
		"a":                          "a",
		"a\nb\nc":                    "b\nc",
		"a\npanic: cause\nb":         "panic: cause\nb",
		"a\nF panic: cause\nb\nc\nd": "F panic: cause\n...\nc\nd",
	} {
		if got := excerpt(log, 2); got != want {
			t.Errorf("%q gives %q, want %q", log, got, want)
		}
	}
}
