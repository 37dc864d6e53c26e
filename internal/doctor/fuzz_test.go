package doctor

import (
	"slices"
	"testing"
)

func FuzzParseResolved(f *testing.F) {
	f.Add("asked a\nfound a 10.0.0.1\nasked b\nfound b")
	f.Add("asked last\nfound last ::2")
	f.Fuzz(func(t *testing.T, before string) {
		got := parseResolved(before + "\nasked last\nasked none\nfound last ::1\nfound last 10.0.0.1\n")
		if addresses, asked := got["none"]; !asked || addresses != nil || !slices.Equal(got["last"], []string{"::1", "10.0.0.1"}) {
			t.Errorf("after %q: got %q", before, got)
		}
	})
}
