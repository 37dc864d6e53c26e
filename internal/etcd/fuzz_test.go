package etcd

import (
	"fmt"
	"slices"
	"testing"
)

func FuzzParseAlarms(f *testing.F) {
	f.Add("etcdserver: no leader", uint64(255))
	f.Add("memberID:1 ", uint64(1<<64-1))
	f.Fuzz(func(t *testing.T, other string, id uint64) {
		got := parseAlarms([]string{other, fmt.Sprintf("memberID:%d alarm:CORRUPT ", id), other})
		if !slices.Contains(got, Alarm{fmt.Sprintf("%x", id), Corrupt}) {
			t.Errorf("beside %q, the alarm of %x reads as %v", other, id, got)
		}
	})
}
