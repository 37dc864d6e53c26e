package backups

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
	"github.com/etcd-restore/etcd-restore/internal/wait"
)

// terminal is the product running on a pseudo-terminal.
type terminal struct {
	t        *testing.T
	cmd      *exec.Cmd
	keyboard *os.File
	drained  chan struct{}

	mu     sync.Mutex
	output []byte
}

// onTerminal starts a command. If there is input, it arrives through a pipe.
func onTerminal(t *testing.T, s *sandbox.Sandbox, input []byte, args ...string) *terminal {
	return onTerminalWith(t, s, nil, input, args...)
}

const terminalWidth = 80

func onTerminalWith(t *testing.T, s *sandbox.Sandbox, variables []string, input []byte, args ...string) *terminal {
	ctx, cancel := context.WithTimeout(t.Context(), hangTimeout)
	t.Cleanup(cancel)
	master := must(os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0))
	t.Cleanup(func() { _ = master.Close() })
	fd := int(master.Fd())
	check(t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	check(t, unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 40, Col: terminalWidth}))
	device := must(os.OpenFile(fmt.Sprint("/dev/pts/", must(unix.IoctlGetUint32(fd, unix.TIOCGPTN))), os.O_RDWR|unix.O_NOCTTY, 0))
	defer func() { _ = device.Close() }()

	cmd := must(s.Command(ctx, args...))
	cmd.Env = append(cmd.Env, variables...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = device, device, device
	if input != nil {
		cmd.Stdin = strings.NewReader(string(input))
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true, Ctty: 1}
	check(t, cmd.Start())
	term := &terminal{t: t, cmd: cmd, keyboard: master, drained: make(chan struct{})}
	go func() {
		defer close(term.drained)
		_, _ = master.WriteTo(term) // It ends with an error when the command does.
	}()
	return term
}

func (term *terminal) Write(p []byte) (int, error) {
	term.mu.Lock()
	defer term.mu.Unlock()
	term.output = append(term.output, p...)
	return len(p), nil
}

func (term *terminal) raw() string {
	term.mu.Lock()
	defer term.mu.Unlock()
	return string(term.output)
}

func (term *terminal) echoes() bool {
	return must(unix.IoctlGetTermios(int(term.keyboard.Fd()), unix.TCGETS)).Lflag&unix.ECHO != 0
}

func (term *terminal) await(text string) {
	term.t.Helper()
	term.awaitTimes(text, 1)
}

func (term *terminal) awaitTimes(text string, times int) {
	term.t.Helper()
	check(term.t, wait.Until(term.t.Context(), text, hangTimeout, func(context.Context) error {
		if output := term.raw(); strings.Count(output, text) < times {
			return errors.New("there is only:\n" + output)
		}
		return nil
	}))
}

func (term *terminal) answer(prompt, keys string) {
	term.t.Helper()
	term.await(prompt)
	must(term.keyboard.WriteString(keys))
}

// finish returns what is left on the screen.
func (term *terminal) finish(exit int, want string) string {
	term.t.Helper()
	_ = term.cmd.Wait()
	<-term.drained
	screen := render(term.raw())
	if got := term.cmd.ProcessState.ExitCode(); got != exit || !strings.Contains(screen, want) || strings.Contains(screen, "DATA RACE") {
		term.t.Fatalf("want exit %d and %q; got exit %d and:\n%s", exit, want, got, screen)
	}
	return screen
}

var eraseLines = regexp.MustCompile(`\x1b\[(\d+)A\x1b\[J`)

// render knows the one sequence that the bars use: go up some lines, and erase from there down.
func render(raw string) string {
	raw = strings.ReplaceAll(raw, "\r\n", "\n")
	for at := eraseLines.FindStringSubmatchIndex(raw); at != nil; at = eraseLines.FindStringSubmatchIndex(raw) {
		lines := strings.SplitAfter(raw[:at[0]], "\n")
		kept := max(len(lines)-1-must(strconv.Atoi(raw[at[2]:at[3]])), 0)
		raw = strings.Join(lines[:kept], "") + raw[at[1]:]
	}
	return raw
}
