package backups

import (
	"crypto/ed25519"
	"errors"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
)

// useProxy leads every connection through a ProxyCommand that first runs a script.
func useProxy(t *testing.T, s *sandbox.Sandbox, script string) (flag string) {
	const connect = `exec 3<>"/dev/tcp/$1/$2"; cat <&3 & exec cat >&3`
	dir := t.TempDir()
	check(t, os.WriteFile(dir+"/proxy", []byte("set -e\n"+script+"\n"+connect), 0o600))
	config := string(must(os.ReadFile(s.Home+"/.ssh/config"))) + "Host *\nProxyCommand bash " + dir + "/proxy %h %p\n"
	check(t, os.WriteFile(dir+"/config", []byte(config), 0o600))
	return "--ssh-config=" + dir + "/config"
}

func TestDoctorWaitsForASlowProxy(t *testing.T) {
	t.Parallel()
	run(t, healthy, 0, "doctor", "--node", healthy.Nodes[0].Name, useProxy(t, healthy, "sleep 4"))
}

func TestProxyCommandThatPrompts(t *testing.T) {
	t.Parallel()
	const code = "open-sesame"
	s := healthy
	args := []string{"backup", "--node", s.Nodes[0].Name, "--to", t.TempDir(), "--dry-run", "--verbose",
		useProxy(t, s, `read -rsp "Code for port $2: " code </dev/tty; [ "$code" = `+code+` ]`)}

	t.Run("each master's question has the terminal to itself", func(t *testing.T) {
		term := onTerminal(t, s, nil, args...)
		for asked := range len(s.Nodes) {
			term.awaitTimes("Code for port", asked+1)
			before := term.raw()
			time.Sleep(500 * time.Millisecond) // Time for the bar, the log and the other masters to get in the way.
			if raw := term.raw(); raw != before || !strings.HasSuffix(raw, ": ") {
				t.Fatalf("the question is not last in %q", raw)
			}
			must(term.keyboard.WriteString(code + "\r"))
		}
		screen := term.finish(0, "The ProxyCommand for")
		if strings.Count(screen, " says:\nCode for port") != len(s.Nodes) || strings.Contains(term.raw(), code) || !term.echoes() {
			t.Errorf("want each question on the screen, no code, and the echo back on; got %t and:\n%s", term.echoes(), screen)
		}
	})

	t.Run("Ctrl-C ends the command", func(t *testing.T) {
		term := onTerminal(t, s, nil, args...)
		term.answer("Code for port", ctrlC)
		if term.finish(1, "interrupted"); !term.echoes() {
			t.Error("the echo is off")
		}
	})

	t.Run("with no terminal it fails", func(t *testing.T) {
		if got := run(t, s, 1, args...); !strings.Contains(got.Stderr, "with no terminal to ask on") {
			t.Errorf("got %v", got)
		}
	})
}

func TestJumpHostsQuestionOnATerminal(t *testing.T) {
	t.Parallel()
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	answers := make(chan []string, 1)
	config := &ssh.ServerConfig{KeyboardInteractiveCallback: func(_ ssh.ConnMetadata, ask ssh.KeyboardInteractiveChallenge) (*ssh.Permissions, error) {
		given, _ := ask("", "1. Push\n2. Call\x1b[2J", []string{"Option: "}, []bool{true})
		answers <- given
		return nil, errors.New("wrong")
	}}
	config.AddHostKey(must(ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))))
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_, _, _, _ = ssh.NewServerConn(conn, config)
		}
	}()
	dir := t.TempDir()
	check(t, os.WriteFile(dir+"/config", []byte("NumberOfPasswordPrompts 1\nStrictHostKeyChecking no\n"), 0o600))
	term := onTerminal(t, healthy, nil, "doctor", "--node", healthy.Nodes[0].SSHAddress(), "--jump", "me@"+listener.Addr().String(),
		"--ssh-config", dir+"/config", "--known-hosts", dir+"/known_hosts")
	term.answer("Option: ", "2\n")
	screen := term.finish(3, "1. Push\n2. Call\\x1b[2J\n(me@127.0.0.1) Option: 2\n")
	checkNoDebris(t, screen)
	if got := <-answers; !slices.Equal(got, []string{"2"}) || !strings.Contains(strings.Join(strings.Fields(screen), " "), "does not accept the password or code") {
		t.Errorf("the server got %q, and the screen is:\n%s", got, screen)
	}
}
