package nodes

import (
	"bufio"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// startAgent runs a real agent that holds the keys, until stop is called or the test ends.
func startAgent(t *testing.T, socket string, keys ...string) (stop func()) {
	t.Helper()
	return startAgentWith(t, nil, socket, keys...)
}

func startAgentWith(t *testing.T, variables []string, socket string, keys ...string) (stop func()) {
	t.Helper()
	agent := exec.Command(program(t, "ssh-agent"), "-D", "-s", "-a", socket)
	agent.Env = append(os.Environ(), variables...)
	out, err := agent.StdoutPipe()
	must(t, err)
	must(t, agent.Start())
	stop = func() {
		_ = agent.Process.Kill()
		_ = agent.Wait()
		_ = os.Remove(socket)
	}
	t.Cleanup(stop)
	_, err = bufio.NewReader(out).ReadString('\n') // It prints once it listens.
	must(t, err)
	add := exec.Command(program(t, "ssh-add"), keys...)
	add.Env = append(os.Environ(), "SSH_AUTH_SOCK="+socket)
	if out, err := add.CombinedOutput(); err != nil {
		t.Fatalf("ssh-add: %v: %s", err, out)
	}
	return stop
}

// agentSocket avoids t.TempDir, whose paths can be too long for a socket.
func agentSocket(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "agent")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir + "/socket"
}

func TestAgent(t *testing.T) {
	o := newOperator(t)
	s := o.known()
	socket := agentSocket(t)
	startAgent(t, socket, newKey(t), o.key)
	t.Setenv("SSH_AUTH_SOCK", socket)
	o.KeyFile = ""
	o.reaches(s.address(), s)

	o.configure("IdentityAgent none")
	o.refused(s.address(), "no SSH key")
	o.configure("IdentitiesOnly yes", "IdentityFile "+newKey(t))
	o.refused(s.address(), "does not accept any offered key")
	o.configure("IdentitiesOnly yes", "IdentityFile "+o.key+".pub")
	o.reaches(s.address(), s)

	// A locked file needs no passphrase while the agent holds its key.
	keygen(t, "-p", "-f", o.key, "-P", "", "-N", "open sesame", "-a", "1")
	o.configure("IdentitiesOnly yes", "IdentityFile "+o.key)
	o.reaches(s.address(), s)
}

func TestRestartedAgentIsUsedAgain(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	s := o.known()
	socket := agentSocket(t)
	o.KeyFile = ""
	o.configure("IdentityAgent " + socket)
	d := o.dialer()
	for range 2 {
		stop := startAgent(t, socket, o.key)
		node, err := d.Connect(t.Context(), s.address())
		must(t, err)
		must(t, node.Close())
		stop()
	}
}

func TestPassphrase(t *testing.T) {
	t.Parallel()
	for name, kind := range map[string][]string{
		"ed25519": nil,
		"rsa":     {"-t", "rsa", "-b", "2048"},
		"pem":     {"-t", "ecdsa", "-m", "PEM"},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOperator(t)
			s := o.known()
			o.KeyFile = newKey(t, append(kind, "-N", "open sesame")...)
			s.authorize(t, o.KeyFile)
			must(t, os.Remove(o.KeyFile+".pub"))
			o.refused(s.address(), "has a passphrase")

			asked := 0
			o.Passphrase = func(string) (string, error) {
				if asked++; asked <= 4 {
					return "a slip", nil
				}
				return "open sesame", nil
			}
			o.refused(s.address(), "unlock "+o.KeyFile)
			d := o.dialer()
			for range 2 {
				node, err := d.Connect(t.Context(), s.address())
				must(t, err)
				must(t, node.Close())
			}
			equal(t, asked, 5) // three slips, one more, and the answer that is then remembered
		})
	}
}

func TestNoPassphraseForAKeyThatTheServerRejects(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	s := o.known()
	o.KeyFile = newKey(t, "-N", "open sesame")
	o.configure("IdentityFile " + o.key)
	o.Passphrase = func(file string) (string, error) { t.Errorf("asked about %s", file); return "", nil }
	o.reaches(s.address(), s)
}

func TestUserCertificate(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	authority := newKey(t)
	s := o.known("TrustedUserCAKeys "+authority+".pub", "AuthorizedKeysFile none")
	o.refused(s.address(), "does not accept any offered key")

	keygen(t, "-s", authority, "-I", "operator", "-n", localUser(), o.key+".pub")
	o.reaches(s.address(), s)

	socket := agentSocket(t)
	startAgent(t, socket, o.key)
	must(t, os.Rename(o.key+"-cert.pub", o.key+".signed"))
	o.configure("CertificateFile " + o.key + ".signed")
	o.reaches(s.address(), s)

	o.KeyFile = ""
	o.configure("IdentityAgent " + socket)
	o.reaches(s.address(), s)
}

func TestBadKeyFiles(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	s := o.known()
	broken := t.TempDir() + "/key"
	o.KeyFile = broken
	o.refused(s.address(), broken, "no such file")

	// One that the configuration names is not in the way of the next.
	write(t, broken, "not a key")
	o.KeyFile = ""
	o.configure("IdentityFile "+broken, "IdentityFile "+o.key)
	o.reaches(s.address(), s)
	equal(t, strings.Contains(strings.Join(o.warnings, ""), broken), true)
}
