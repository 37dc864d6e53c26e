package nodes

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// server is a real OpenSSH server. The test owns the port and starts sshd for each connection,
// as inetd does, so there is no race for a free port and no wait for a daemon.
type server struct {
	dir, host, port string
	hostKey         string // its Ed25519 key's file
	logins          atomic.Int32
	wrapper         atomic.Pointer[[]string] // a command that runs sshd
}

// The session's PATH starts with the server's bin folder, and a test may add to the profile.
const loginScript = `dir=${0%/*}
PATH=$dir/bin:$PATH
[ ! -f "$dir/profile" ] || . "$dir/profile"
exec /bin/sh -c "$SSH_ORIGINAL_COMMAND"`

// program returns a program's path. A machine without it may skip the test, but CI may not.
func program(t *testing.T, name string) string {
	t.Helper()
	for _, candidate := range []string{name, "/usr/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	if os.Getenv("CI") != "" {
		t.Fatalf("CI must have %s", name)
	}
	t.Skipf("%s is not installed", name)
	return ""
}

func keygen(t *testing.T, args ...string) {
	t.Helper()
	if out, err := exec.Command(program(t, "ssh-keygen"), append([]string{"-q"}, args...)...).CombinedOutput(); err != nil {
		t.Fatalf("ssh-keygen %q: %v: %s", args, err, out)
	}
}

// newKey returns the file of a new key, by default an Ed25519 one with no passphrase.
func newKey(t *testing.T, args ...string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "key")
	keygen(t, append([]string{"-f", file, "-t", "ed25519", "-N", "", "-a", "1"}, args...)...)
	return file
}

// serve starts a server on 127.0.0.1 that accepts the operator's key. Settings win over the defaults.
func (o *operator) serve(settings ...string) *server {
	o.t.Helper()
	return o.serveOn(listen(o.t), settings...)
}

func (o *operator) serveOn(listener net.Listener, settings ...string) *server {
	t := o.t
	t.Helper()
	sshd := program(t, "sshd")
	s := &server{dir: t.TempDir(), hostKey: newKey(t)}
	s.host, s.port, _ = net.SplitHostPort(listener.Addr().String())
	write(t, s.dir+"/login", loginScript)
	write(t, s.dir+"/bin/sudo", freeSudo)
	s.authorize(t, o.key)
	write(t, s.dir+"/config", strings.Join(append(settings,
		"HostKey "+s.hostKey,
		"AuthorizedKeysFile "+s.dir+"/authorized_keys",
		"ForceCommand /bin/sh "+s.dir+"/login",
		"SetEnv HOME="+s.dir,
		"PermitUserRC no", "StrictModes no", "PasswordAuthentication no", "KbdInteractiveAuthentication no", "",
	), "\n"))
	checkConfig(t, sshd, s.dir+"/config")

	accept(t, listener, func(ctx context.Context, conn *net.TCPConn) {
		s.logins.Add(1)
		socket, err := conn.File()
		if err != nil {
			return
		}
		defer socket.Close()
		args := []string{sshd, "-i", "-f", s.dir + "/config", "-E", s.dir + "/log"}
		if wrapper := s.wrapper.Load(); wrapper != nil {
			args = slices.Concat(*wrapper, args)
		}
		cmd := exec.CommandContext(ctx, args[0], args[1:]...)
		cmd.Stdin, cmd.Stdout = socket, socket
		_ = cmd.Run()
		_ = conn.CloseRead() // sshd's children share the socket, and leave when it ends.
	})
	t.Cleanup(func() {
		if log, _ := os.ReadFile(s.dir + "/log"); t.Failed() {
			t.Logf("sshd on %s:\n%s", s.address(), log)
		}
	})
	return s
}

func checkConfig(t *testing.T, sshd, config string) {
	t.Helper()
	out, err := exec.Command(sshd, "-t", "-f", config).CombinedOutput()
	// Run by root, sshd needs an empty folder that its service would have made.
	if _, dir, missing := strings.Cut(string(out), "Missing privilege separation directory: "); missing {
		err = os.MkdirAll(strings.TrimSpace(dir), 0o755)
	}
	if err != nil {
		t.Fatalf("sshd -t: %v: %s", err, out)
	}
}

func (s *server) address() string { return net.JoinHostPort(s.host, s.port) }

// listed is the server's name in known_hosts.
func (s *server) listed() string { return fmt.Sprintf("[%s]:%s", s.host, s.port) }

// entry is an SSH configuration's block for the server.
func (s *server) entry(alias string) string {
	return fmt.Sprintf("Host %s\n HostName %s\n Port %s", alias, s.host, s.port)
}

// authorize makes key the only one that the server accepts.
func (s *server) authorize(t *testing.T, key string) {
	t.Helper()
	write(t, s.dir+"/authorized_keys", read(t, key+".pub"))
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// accept handles each connection until the test ends, and then waits for the handlers.
func accept(t *testing.T, listener net.Listener, handle func(context.Context, *net.TCPConn)) {
	var group sync.WaitGroup
	group.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			group.Go(func() {
				defer conn.Close()
				handle(t.Context(), conn.(*net.TCPConn))
			})
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		group.Wait()
	})
}
