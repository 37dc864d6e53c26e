package kube

import (
	"fmt"
	"slices"
	"strings"
)

// ParseVersion reads MAJOR.MINOR and any PATCH, and ignores what follows. An unknown version is all zeros.
func ParseVersion(version string) (numbers [3]int, known bool) {
	if n, _ := fmt.Sscanf(strings.TrimPrefix(version, "v"), "%d.%d.%d", &numbers[0], &numbers[1], &numbers[2]); n < 2 {
		return [3]int{}, false
	}
	return numbers, true
}

// CompareMinor orders two versions, whatever their patch levels.
func CompareMinor(a, b string) (order int, known bool) {
	x, knownA := ParseVersion(a)
	y, knownB := ParseVersion(b)
	if !knownA || !knownB {
		return 0, false
	}
	return slices.Compare(x[:2], y[:2]), true
}

// LaterVersion compares by number: 1.34.10 comes after 1.34.9. Either may be "".
func LaterVersion(a, b string) string {
	x, known := ParseVersion(a)
	y, _ := ParseVersion(b)
	if !known || slices.Compare(x[:], y[:]) < 0 {
		return b
	}
	return a
}
