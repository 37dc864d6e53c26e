package sandbox

import (
	"context"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"
)

// Exec is a command that a node was sent over SSH.
type Exec struct {
	Node     *Node
	Command  string
	Done     bool // false before it runs, true after
	ExitCode int  // once Done
}

var calledFunction = regexp.MustCompile(`\n(\w+) "\$@"' etcd-restore`)

// Function names the shell function that the product's command calls, or is "".
func (e Exec) Function() string {
	if match := calledFunction.FindStringSubmatch(e.Command); match != nil {
		return match[1]
	}
	return ""
}

// Arguments returns what the product's command passes to its script, as quoted for the shell.
func (e Exec) Arguments() string {
	_, arguments, _ := strings.Cut(e.Command, "' etcd-restore ")
	return arguments
}

// Fenced reports whether the product's command first checks that it still holds the lock, as every change to a master does.
func (e Exec) Fenced() bool { return strings.Contains(e.Command, "\nlock_require\n") }

// Verdict is a hook's decision about an Exec.
type Verdict int

const (
	// Proceed changes nothing.
	Proceed Verdict = iota
	// Fail reports exit status 1. Before the command, it keeps it from running.
	Fail
	// Drop cuts the connection. Before the command, it keeps it from running;
	// after, the output has been sent and the exit status is lost.
	Drop
	// Detach cuts the connection, and before the command still runs it, as
	// when a link fails just after the request: no input, and the output is lost.
	Detach
)

// OnExec sets the hook that is called before and after every command; nil
// removes it. Calls come from many goroutines at once. The hook may block, which
// holds up that command, and may call any method of the sandbox or a node.
func (s *Sandbox) OnExec(hook func(Exec) Verdict) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hook = hook
}

func (s *Sandbox) judge(e Exec) Verdict {
	s.mu.Lock()
	hook := s.hook
	s.mu.Unlock()
	if hook == nil {
		return Proceed
	}
	return hook(e)
}

// session is an SSH channel that runs one command.
type session struct {
	node      *Node
	conn      ssh.Conn
	login     Login
	processes *processGroup
	channel   ssh.Channel
}

// serve calls release before the client can learn that the session is over, so
// that one session after another never meets MaxSessions.
func (s *session) serve(ctx context.Context, request ssh.NewChannel, release func()) {
	release = sync.OnceFunc(release)
	defer release()
	channel, requests, err := request.Accept()
	if err != nil {
		return
	}
	s.channel = channel
	started := false
	for r := range requests {
		var payload struct{ Command string }
		ok := !started && r.Type == "exec" && ssh.Unmarshal(r.Payload, &payload) == nil
		_ = r.Reply(ok, nil)
		if !ok {
			continue
		}
		started = true
		go func() {
			code := s.exec(payload.Command)
			release()
			if ctx.Err() == nil {
				_ = channel.CloseWrite()
				_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Code uint32 }{uint32(code)}))
				_ = channel.Close()
			}
		}()
	}
}

// exec runs a command between the two calls of the hook.
func (s *session) exec(command string) int {
	e := Exec{Node: s.node, Command: command}
	if v := s.obey(e); v == Fail || v == Drop {
		return 1
	}
	e.Done, e.ExitCode = true, s.run(command)
	if s.obey(e) == Fail {
		return 1
	}
	return e.ExitCode
}

func (s *session) obey(e Exec) Verdict {
	v := s.node.sandbox.judge(e)
	switch v {
	case Fail:
		_, _ = io.WriteString(s.channel.Stderr(), "sandbox: injected failure\n")
	case Drop, Detach:
		_ = s.conn.Close()
	}
	return v
}

// run leaves the command alive when the connection drops, as OpenSSH does
// without a terminal: its input ends, and further output meets a broken pipe.
func (s *session) run(command string) int {
	_, _ = io.WriteString(s.channel, s.login.Noise)
	cmd := exec.Command("/bin/sh", "-c", command)
	cmd.Dir, cmd.Env = s.node.Dir, s.environment()
	cmd.Stdout, cmd.Stderr = s.channel, s.channel.Stderr()
	stdin, err := cmd.StdinPipe() // cmd.Stdin would make Wait wait for the client's EOF
	if err == nil {
		err = s.processes.start(cmd)
	}
	if err != nil {
		_, _ = io.WriteString(s.channel.Stderr(), "sandbox: "+err.Error()+"\n")
		return 255
	}
	go func() {
		_, _ = io.Copy(stdin, s.channel)
		_ = stdin.Close()
	}()
	_ = cmd.Wait() // the exit code says the same
	return cmd.ProcessState.ExitCode() & 255
}

func (s *session) environment() []string {
	uid := "1000"
	if s.conn.User() == "root" {
		uid = "0"
	}
	return []string{
		"HOME=" + s.node.Dir,
		"USER=" + s.conn.User(),
		"TMPDIR=" + s.node.Path("/tmp"),
		"PATH=" + s.node.Path(binDir) + ":" + os.Getenv("PATH"),
		"SANDBOX_SOCKET=" + s.node.Path(socketPath),
		"SANDBOX_UID=" + uid,
		"SANDBOX_SUDO_PASSWORD=" + s.login.SudoPassword,
		"SANDBOX_NO_SUDO=" + strconv.FormatBool(s.login.NoSudo),
	}
}
