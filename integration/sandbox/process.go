package sandbox

import (
	"errors"
	"io"
	"os/exec"
	"sync"
	"syscall"
)

var errPoweredOff = errors.New("the machine is off")

// processGroup ties child processes to this one. Its leader is a shell that
// kills the group when its stdin closes, which also happens if this process is
// killed. Unlike a parent-death signal, that reaches grandchildren and works on macOS.
type processGroup struct {
	leader   *exec.Cmd
	lifeline io.Closer

	mu     sync.RWMutex
	killed bool
}

func newProcessGroup() (*processGroup, error) {
	leader := exec.Command("/bin/sh", "-c", "trap '' HUP INT TERM; read -r line; kill -s KILL 0")
	leader.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	lifeline, err := leader.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := leader.Start(); err != nil {
		return nil, err
	}
	return &processGroup{leader: leader, lifeline: lifeline}, nil
}

// adopt makes cmd join the group when it starts.
func (g *processGroup) adopt(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: g.leader.Process.Pid}
}

// start runs cmd in the group, such that a concurrent kill cannot miss it.
func (g *processGroup) start(cmd *exec.Cmd) error {
	g.mu.RLock()
	defer g.mu.RUnlock()
	if g.killed {
		return errPoweredOff
	}
	g.adopt(cmd)
	return cmd.Start()
}

func (g *processGroup) kill() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.killed {
		g.killed = true
		_ = g.lifeline.Close()
		_ = g.leader.Wait() // reports the signal that it sent itself
	}
}
