package kube

import (
	"fmt"
	"testing"
)

func FuzzVersionsCompareByNumber(f *testing.F) {
	f.Add(uint8(34), uint8(9), uint8(34), uint8(10), "")
	f.Add(uint8(10), uint8(0), uint8(9), uint8(5), "rc.1")
	f.Fuzz(func(t *testing.T, minorA, patchA, minorB, patchB uint8, suffix string) {
		a, b := fmt.Sprintf("v1.%d.%d-%s", minorA, patchA, suffix), fmt.Sprintf("1.%d.%d", minorB, patchB)
		if order, known := CompareMinor(a, b); !known || (order < 0) != (minorA < minorB) || (order > 0) != (minorA > minorB) {
			t.Errorf("%q against %q: got %d, %t", a, b, order, known)
		}
		want := a
		if minorA < minorB || minorA == minorB && patchA < patchB {
			want = b
		}
		if got := LaterVersion(a, b); got != want || LaterVersion("", b) != b || LaterVersion(a, "") != a {
			t.Errorf("of %q and %q: got %q, or an unknown version won", a, b, got)
		}
		if _, known := CompareMinor(a, "x"+suffix); known {
			t.Errorf("%q is taken for a version", "x"+suffix)
		}
	})
}
