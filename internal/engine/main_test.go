package engine

import (
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"testing"

	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

// nodeTime is what every node's clock says. It stands still, so a busy machine cannot make a lease run out.
const nodeTime = 1_000_000

// TestMain gives the nodes that clock, and a sudo that needs no rights.
func TestMain(m *testing.M) {
	bin, err := os.MkdirTemp("", "engine")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(bin) }()
	err = errors.Join(
		os.WriteFile(filepath.Join(bin, "date"), fmt.Appendf(nil, "#!/bin/sh\necho %d\n", nodeTime), 0o700),
		os.WriteFile(filepath.Join(bin, "sudo"), []byte("#!/bin/sh\nshift; exec \"$@\"\n"), 0o700),
		os.Setenv("PATH", bin+":"+os.Getenv("PATH")),
	)
	if err != nil {
		log.Fatal(err)
	}
	m.Run()
}

// newNodes returns the nodes a and b, each in a temporary folder.
func newNodes(t *testing.T) map[string]*nodes.Node {
	t.Helper()
	t.Parallel()
	on := map[string]*nodes.Node{}
	for _, name := range []string{"a", "b"} {
		dialer, err := nodes.NewDialer(nodes.Options{ConfigFile: os.DevNull, HostRoot: t.TempDir()})
		check(t, err)
		on[name], err = dialer.Local(t.Context())
		check(t, err)
	}
	return on
}

// acquire holds a new lock until the test ends.
func acquire(t *testing.T, on map[string]*nodes.Node) *Lock {
	t.Helper()
	lock := NewLock(on)
	check(t, lock.Acquire(t.Context()))
	t.Cleanup(lock.Release)
	return lock
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantIs(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got the error %v, want %v", err, want)
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
