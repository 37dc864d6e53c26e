package sandbox

import (
	"bufio"
	"errors"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"
)

// TestMain doubles as the victim of TestChildrenDieWithTheProcess.
func TestMain(m *testing.M) {
	if os.Getenv("SANDBOX_VICTIM") == "" {
		m.Run()
		return
	}
	group, err := newProcessGroup()
	if err != nil {
		panic(err)
	}
	child := exec.Command("/bin/sh", "-c", "sleep 60 & echo started; wait")
	child.Stdout = os.Stdout
	panic(errors.Join(group.start(child), child.Wait(), group.lifeline.Close()))
}

func TestChildrenDieWithTheProcess(t *testing.T) {
	t.Parallel()
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = r.Close() }()
	victim := exec.CommandContext(t.Context(), os.Args[0])
	victim.Env, victim.Stdout = append(os.Environ(), "SANDBOX_VICTIM=1"), w
	if err := errors.Join(victim.Start(), w.Close(), r.SetDeadline(time.Now().Add(30*time.Second))); err != nil {
		t.Fatal(err)
	}
	if _, err := bufio.NewReader(r).ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	if err := victim.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	_ = victim.Wait() // reports the kill
	// The pipe ends once its last writer, the grandchild, is dead.
	if _, err := io.ReadAll(r); err != nil {
		t.Fatalf("a grandchild outlived the process: %v", err)
	}
}
