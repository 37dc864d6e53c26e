package main

import "testing"

func TestParsePercent(t *testing.T) {
	for text, want := range map[string]int{"50": 50, "50%": 50, "010": 10, "0": 0, "0.5": -1, "100": -1, "-5": -1, "half": -1, "%": -1} {
		if got, err := parsePercent(text); (err != nil) != (want < 0) || err == nil && got != want {
			t.Errorf("%q: got %d, %v", text, got, err)
		}
	}
}
