package etcd

import (
	"fmt"
	"testing"
)

// Releases space these differently, and leave out an ID of 0.
func TestParseAlarms(t *testing.T) {
	got := parseAlarms([]string{"etcdserver: no leader", "memberID:255 alarm:NOSPACE ", "memberID:18446744073709551615  alarm:CORRUPT", "alarm:CORRUPT "})
	if want := "[{ff NOSPACE} {ffffffffffffffff CORRUPT} {0 CORRUPT}]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}
