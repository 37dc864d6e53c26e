package restore

import (
	"testing"
	"time"
)

func TestMembersStartApartUnlessThatTakesLonger(t *testing.T) {
	for size, want := range map[int64]time.Duration{1e6: 3 * time.Second, 1e9: 13 * time.Second, 8e9: 0} {
		if got := etcdStagger(size, nil); got != want {
			t.Errorf("members of %d bytes start up to %s apart, not %s", size, got, want)
		}
	}
}
