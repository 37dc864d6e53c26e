package kube

import "testing"

func TestVersionsCompareByNumber(t *testing.T) {
	for _, c := range []struct {
		a, b, later string
		order       int
		known       bool
	}{
		{"v1.34.9", "1.34.10", "1.34.10", 0, true},
		{"v1.10.0-rc.1", "1.9.5", "v1.10.0-rc.1", 1, true},
		{"3.5", "3.6.4", "3.6.4", -1, true},
		{"1.34.0", "2.0.0", "2.0.0", -1, true},
		{"", "1.34.0", "1.34.0", 0, false},
		{"1.34.0", "latest", "1.34.0", 0, false},
	} {
		if order, known := CompareMinor(c.a, c.b); order != c.order || known != c.known {
			t.Errorf("CompareMinor(%q, %q) = %d, %t", c.a, c.b, order, known)
		}
		if later := LaterVersion(c.a, c.b); later != c.later {
			t.Errorf("LaterVersion(%q, %q) = %q", c.a, c.b, later)
		}
	}
}
