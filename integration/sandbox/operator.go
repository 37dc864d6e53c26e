package sandbox

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// user is who the operator logs in as. It is not root, so it needs sudo.
const user = "operator"

// Result is how a command ended.
type Result struct {
	ExitCode       int // -1 if a signal ended it
	Stdout, Stderr string
}

// String shows all of the result, for a test's failure message.
func (r Result) String() string {
	return fmt.Sprintf("exit %d\nstdout:\n%s\nstderr:\n%s", r.ExitCode, r.Stdout, r.Stderr)
}

// UseProgram makes Command and Run use another build of etcd-restore. With "" they use this checkout's again.
func (s *Sandbox) UseProgram(path string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.program = path
}

func (s *Sandbox) binary() (string, error) {
	s.mu.Lock()
	program := s.program
	s.mu.Unlock()
	if program == "" {
		return Binary()
	}
	return program, nil
}

// Command returns etcd-restore, not yet started, as the operator would run it
// from Home. It inherits only PATH, and is killed when ctx or the sandbox ends.
func (s *Sandbox) Command(ctx context.Context, args ...string) (*exec.Cmd, error) {
	binary, err := s.binary()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Dir = s.Home
	cmd.Env = []string{
		"HOME=" + s.Home,
		"PATH=" + os.Getenv("PATH"),
		"TMPDIR=" + s.Home + "/tmp",
		"ETCD_RESTORE_HOST_ROOT=.",
		"GORACE=atexit_sleep_ms=0",
	}
	s.operator.adopt(cmd)
	return cmd, nil
}

// Run runs Command to its end. An exit code other than 0 is not an error, but a data race is.
func (s *Sandbox) Run(ctx context.Context, args ...string) (Result, error) {
	cmd, err := s.Command(ctx, args...)
	if err != nil {
		return Result{}, err
	}
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		return Result{}, err
	}
	r := Result{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
	// The detector changes the exit code only when it would have been 0.
	if strings.Contains(r.Stderr, "WARNING: DATA RACE") {
		return r, fmt.Errorf("etcd-restore has a data race:\n%s", r.Stderr)
	}
	return r, nil
}

// Dial logs in to the node as the operator.
func (n *Node) Dial() (*ssh.Client, error) {
	return ssh.Dial("tcp", n.SSHAddress(), &ssh.ClientConfig{
		User:            user,
		Auth:            []ssh.AuthMethod{ssh.PublicKeys(n.sandbox.userKey)},
		HostKeyCallback: ssh.FixedHostKey(n.hostKey.PublicKey()),
	})
}

// Shell runs a command line over SSH. An exit code other than 0 is not an error.
func (n *Node) Shell(ctx context.Context, command string) (Result, error) {
	client, err := n.Dial()
	if err != nil {
		return Result{}, err
	}
	defer func() { _ = client.Close() }()
	defer context.AfterFunc(ctx, func() { _ = client.Close() })()
	session, err := client.NewSession()
	if err != nil {
		return Result{}, err
	}
	var stdout, stderr strings.Builder
	session.Stdout, session.Stderr = &stdout, &stderr
	err = session.Run(command)
	r := Result{Stdout: stdout.String(), Stderr: stderr.String()}
	if exit, ok := errors.AsType[*ssh.ExitError](err); ok {
		r.ExitCode, err = exit.ExitStatus(), nil
	}
	return r, err
}

func (s *Sandbox) writeHome() (err error) {
	var key, config, knownHosts []byte
	if s.userKey, key, err = newSSHKey(); err != nil {
		return err
	}
	for _, n := range s.machines {
		config = fmt.Appendf(config, "Host %s\n  HostName %s\n  Port %d\n  User %s\n\n", strings.Join(slices.Compact([]string{n.Name, n.MemberName()}), " "), n.IP, n.Ports.SSH, user)
		knownHosts = fmt.Appendln(knownHosts, knownhosts.Line([]string{n.SSHAddress()}, n.hostKey.PublicKey()))
	}
	if err := os.MkdirAll(s.Home+"/tmp", 0o700); err != nil {
		return err
	}
	return writeFiles(s.Home+"/.ssh", map[string][]byte{"config": config, "known_hosts": knownHosts, "id_ed25519": key})
}

// newSSHKey returns a key, and the same in OpenSSH's file format.
func newSSHKey() (ssh.Signer, []byte, error) {
	_, key, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	block, err := ssh.MarshalPrivateKey(key, "")
	if err != nil {
		return nil, nil, err
	}
	signer, err := ssh.NewSignerFromKey(key)
	return signer, pem.EncodeToMemory(block), err
}
