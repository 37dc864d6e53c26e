// Package servers starts the real servers and emulators that the tests of stores need, on loopback.
package servers

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

// Tool finds a program that scripts/install-test-tools installs. Without it the test is skipped, except in CI.
func Tool(t testing.TB, name string) string {
	t.Helper()
	for _, candidate := range []string{filepath.Join(cmp.Or(os.Getenv("TEST_TOOLS"), "/var/tmp/etcd-restore-test-tools"), "bin", name), name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	if os.Getenv("CI") != "" {
		t.Fatalf("%s is missing", name)
	}
	t.Skipf("%s is missing; scripts/install-test-tools gets it", name)
	return ""
}

// Build compiles one of the programs that tools/go.mod lists.
func Build(t testing.TB, pkg string) string {
	t.Helper()
	_, here, _, _ := runtime.Caller(0)
	program := filepath.Join(t.TempDir(), "program")
	if out, err := exec.Command("go", "build", "-C", filepath.Join(filepath.Dir(here), "tools"), "-ldflags=-w", "-o", program, pkg).CombinedOutput(); err != nil {
		t.Fatalf("build %s: %v\n%s", pkg, err, out)
	}
	return program
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// freePorts returns ports that were free a moment ago. They are below the range that the kernel gives to outgoing connections and to ":0".
func freePorts(t testing.TB, n int) []int {
	var ports []int
	for port := 11000 + os.Getpid()%40*100 + int(taken.Add(20)); len(ports) < n; port++ {
		if listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			ports = append(ports, port)
			check(t, listener.Close())
		}
	}
	return ports
}

var taken atomic.Int32

// start runs a server until the test ends, and shows the end of its log if the test has failed.
func start(t testing.TB, command ...string) {
	t.Helper()
	dir := t.TempDir()
	log, err := os.Create(filepath.Join(dir, "log"))
	check(t, err)
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, &syscall.SysProcAttr{Setpgid: true}
	check(t, cmd.Start())
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_, _ = cmd.Wait(), log.Close()
		if text, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("the log of %s ends:\n%s", command[0], text[max(0, len(text)-2000):])
		}
	})
}

func await(t testing.TB, what string, attempt func() error) {
	t.Helper()
	deadline := time.Now().Add(2 * time.Minute)
	for err := attempt(); err != nil; err = attempt() {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s: %v", what, err)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func answers(url string) func() error {
	return func() error {
		response, err := http.Get(url)
		if err != nil {
			return err
		}
		return response.Body.Close()
	}
}

// Pushgateway returns the address of a new one.
func Pushgateway(t testing.TB) string {
	address := fmt.Sprint("127.0.0.1:", freePorts(t, 1)[0])
	start(t, Tool(t, "prometheus-pushgateway"), "--web.listen-address="+address, "--persistence.file=")
	await(t, "the Pushgateway", answers("http://"+address+"/-/ready"))
	return "http://" + address
}
