//go:build lab && linux

package powercut

import (
	"errors"
	"log"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"testing"
)

// TestMain runs the tests in a mount namespace of their own. So a killed test leaves no mount behind, and no container
// that starts meanwhile gets a copy of one, which would keep a filesystem alive after its power cut.
func TestMain(m *testing.M) {
	const inside = "POWERCUT_HAS_NAMESPACE"
	if os.Getenv(inside) != "" {
		m.Run()
		return
	}
	runtime.LockOSThread() // Pdeathsig is sent when the thread that started the child ends.
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Env = append(os.Environ(), inside+"=1")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Run(); errors.Is(err, syscall.EPERM) {
		log.Fatal("these tests need root")
	} else if err != nil {
		log.Fatal(err)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
