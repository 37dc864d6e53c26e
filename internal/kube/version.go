package kube

import (
	"cmp"

	"k8s.io/apimachinery/pkg/util/version"
)

// CompareMinor orders two versions, whatever their patch levels.
func CompareMinor(a, b string) (order int, known bool) {
	x, errA := version.ParseGeneric(a)
	y, errB := version.ParseGeneric(b)
	if errA != nil || errB != nil {
		return 0, false
	}
	return cmp.Or(cmp.Compare(x.Major(), y.Major()), cmp.Compare(x.Minor(), y.Minor())), true
}

// LaterVersion compares by number: 1.34.10 comes after 1.34.9. Either may be "".
func LaterVersion(a, b string) string {
	x, errA := version.ParseGeneric(a)
	y, errB := version.ParseGeneric(b)
	if errA != nil || errB == nil && x.LessThan(y) {
		return b
	}
	return a
}
