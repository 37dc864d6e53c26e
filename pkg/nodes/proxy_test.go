package nodes

import (
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/shell"
)

// viaBastion makes the real ssh the ProxyCommand of every host. The bastion wants a password.
func (o *operator) viaBastion() {
	bastion := o.withAccount("sh", "PasswordAuthentication yes", "PubkeyAuthentication no")
	o.configure(
		bastion.entry("bastion"), "User core", "UserKnownHostsFile "+o.knownHosts,
		"Host * !bastion", "ProxyCommand env SSH_ASKPASS_REQUIRE=never "+shell.Quote(program(o.t, "ssh"), "-F", o.ConfigFile)+" -W %h:%p bastion",
	)
}

type screen struct {
	io.Writer
	close func()
}

func (s screen) Close() error { s.close(); return nil }

func TestProxyCommandsAskInTurn(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	master := o.known()
	o.viaBastion()
	o.refusedAs(errUnreachable, master.address(), "no terminal to ask on", "Permission denied")

	var shown strings.Builder
	o.Attach = func(title string, keyboard io.Writer) (io.WriteCloser, error) {
		shown.WriteString("<" + title)
		return screen{writerFunc(func(p []byte) (int, error) {
			if shown.Write(p); strings.HasSuffix(shown.String(), "password: ") {
				_, _ = io.WriteString(keyboard, accountPassword+"\r")
			}
			return len(p), nil
		}), func() { shown.WriteString(">") }}, nil
	}
	d := o.dialer()
	var group sync.WaitGroup
	for range 2 {
		group.Go(func() {
			if node, err := d.Connect(t.Context(), master.address()); err != nil {
				t.Error(err)
			} else {
				_ = node.Close()
			}
		})
	}
	group.Wait()
	got := strings.NewReplacer("\r", "", "\n", "").Replace(shown.String())
	equal(t, got, strings.Repeat("<The ProxyCommand for 127.0.0.1 says:core@127.0.0.1's password: >", 2))
}

func TestSlowProxyCommand(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	s := o.serve()
	o.record("localhost", s.hostKey)
	o.Timeout = 3 * time.Second
	o.configure(`ProxyCommand sh -c 'sleep 4; exec "$@"' sh ` + shell.Quote(program(t, "sshd"), "-i", "-f", s.dir+"/config", "-E", s.dir+"/log"))
	o.reaches("localhost", s)
}

func TestProxyCommandThatNeverConnects(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.Timeout = time.Second
	o.configure(`ProxyCommand sh -c 'echo sign in first >&2; exec cat 3>&1 >/dev/null'`)
	o.refusedAs(errUnreachable, "localhost", "did not connect within 10s", "ConnectTimeout", "sign in first")
}
