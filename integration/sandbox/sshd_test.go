package sandbox_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
)

func dial(t *testing.T, n *sandbox.Node) *ssh.Client {
	t.Helper()
	client, err := n.Dial()
	must(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func wantRejection(t *testing.T, err error, reason ssh.RejectionReason) {
	t.Helper()
	if rejection, ok := errors.AsType[*ssh.OpenChannelError](err); !ok || rejection.Reason != reason {
		t.Errorf("got %v, want %q", err, reason)
	}
}

func TestHookVerdicts(t *testing.T) {
	t.Parallel()
	s := sandbox.New(t, sandbox.Options{Masters: 1})
	n := s.Nodes[0]
	for i, tc := range []struct {
		done     bool
		verdict  sandbox.Verdict
		runs     bool
		drops    bool
		exitCode int
	}{
		{verdict: sandbox.Proceed, runs: true, exitCode: 7},
		{verdict: sandbox.Fail, exitCode: 1},
		{verdict: sandbox.Drop, drops: true},
		{verdict: sandbox.Detach, runs: true, drops: true},
		{done: true, verdict: sandbox.Fail, runs: true, exitCode: 1},
		{done: true, verdict: sandbox.Drop, runs: true, drops: true},
	} {
		mark := fmt.Sprint("mark", i)
		s.OnExec(func(e sandbox.Exec) sandbox.Verdict {
			if e.Done == tc.done && strings.Contains(e.Command, mark) {
				return tc.verdict
			}
			return sandbox.Proceed
		})
		r, err := n.Shell(t.Context(), "touch "+mark+"; exit 7")
		if (err != nil) != tc.drops || r.ExitCode != tc.exitCode {
			t.Errorf("%+v: exit %d, %v", tc, r.ExitCode, err)
		}
		await(t, fmt.Sprintf("%+v: the command's effect is wrong", tc), func() bool { return exists(n.Path(mark)) == tc.runs })
	}
}

func TestCommandOutlivesItsConnection(t *testing.T) {
	t.Parallel()
	n := sandbox.New(t, sandbox.Options{Masters: 1}).Nodes[0]
	session, err := dial(t, n).NewSession()
	must(t, err)
	must(t, session.Start("touch started; until [ -e go ]; do sleep 0.02; done; touch finished"))
	await(t, "the command did not start", func() bool { return exists(n.Path("started")) })
	n.StopSSH()
	if session.Wait() == nil {
		t.Fatal("the connection stayed up")
	}
	must(t, n.StartSSH())
	shell(t, n, "touch go")
	await(t, "the command died", func() bool { return exists(n.Path("finished")) })
}

func TestLogin(t *testing.T) {
	t.Parallel()
	s := sandbox.New(t, sandbox.Options{Masters: 1})
	n := s.Nodes[0]
	client := dial(t, n)
	tunnel, err := client.Dial("tcp", s.APIAddress())
	must(t, err)
	must(t, tunnel.Close())
	n.StopKubelet()
	n.Kill(sandbox.Keepalived)
	_, err = client.Dial("tcp", s.APIAddress())
	wantRejection(t, err, ssh.ConnectionFailed)

	n.SetLogin(sandbox.Login{NoForwarding: true, MaxSessions: 1, Noise: "Welcome\n", SudoPassword: "open sesame"})
	_, err = client.Dial("tcp", n.SSHAddress())
	wantRejection(t, err, ssh.Prohibited)
	session, err := client.NewSession()
	must(t, err)
	_, err = client.NewSession()
	wantRejection(t, err, ssh.ConnectionFailed)
	session.Stdin = strings.NewReader("open sesame\npayload")
	out, err := session.Output("id -u; sudo -k -S -p '' sh -c 'id -u; cat'")
	if want := "Welcome\n1000\n0\npayload"; err != nil || string(out) != want {
		t.Errorf("got %q (%v), want %q", out, err, want)
	}
	shell(t, n, "! sudo -n true && ! echo wrong | sudo -k -S -p '' true")
}
