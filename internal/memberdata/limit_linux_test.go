package memberdata

import (
	"fmt"
	"os"
	"syscall"
	"testing"
)

// The limit is the whole process's, so this test does not run beside others.
func TestReplayNeedsLittleAddressSpace(t *testing.T) {
	m := newMember(t)
	m.put(1, 1, 3, "abc")

	var pages uint64
	must(fmt.Sscan(string(must(os.ReadFile("/proc/self/statm"))), &pages))
	var before syscall.Rlimit
	check(t, syscall.Getrlimit(syscall.RLIMIT_AS, &before))
	lowered := syscall.Rlimit{Cur: min(before.Cur, pages*uint64(os.Getpagesize())+2<<30), Max: before.Max}
	check(t, syscall.Setrlimit(syscall.RLIMIT_AS, &lowered))
	defer func() { check(t, syscall.Setrlimit(syscall.RLIMIT_AS, &before)) }()

	if keys, _ := replayed(t, m.dir); len(keys) != 3 {
		t.Errorf("got %d keys", len(keys))
	}
}
