package nodes

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// TestMain keeps the tests away from the user's own keys, agent and known hosts.
func TestMain(m *testing.M) {
	home, err := os.MkdirTemp("", "home")
	if err = errors.Join(err, os.Setenv("HOME", home), os.Unsetenv("SSH_AUTH_SOCK")); err != nil {
		panic(err)
	}
	defer os.RemoveAll(home)
	m.Run()
}

// operator is the SSH set-up of the machine that connects.
type operator struct {
	Options
	t               *testing.T
	key, knownHosts string
	warnings        []string
}

func newOperator(t *testing.T) *operator {
	t.Helper()
	dir := t.TempDir()
	o := &operator{t: t, key: newKey(t), knownHosts: dir + "/known_hosts"}
	o.Options = Options{
		KeyFile:    o.key,
		ConfigFile: dir + "/config",
		KnownHosts: o.knownHosts,
		Timeout:    time.Minute,
		Warn:       func(message string) { o.warnings = append(o.warnings, message) },
	}
	o.configure()
	return o
}

func (o *operator) configure(lines ...string) {
	o.t.Helper()
	write(o.t, o.ConfigFile, strings.Join(append(lines, "Host *", "GlobalKnownHostsFile /dev/null", ""), "\n"))
}

// record adds a key to known_hosts.
func (o *operator) record(name, key string) {
	o.t.Helper()
	must(o.t, appendLine(o.knownHosts, name+" "+strings.TrimSpace(read(o.t, key+".pub"))))
}

// known starts a server that is in known_hosts.
func (o *operator) known(settings ...string) *server {
	o.t.Helper()
	s := o.serve(settings...)
	o.record(s.listed(), s.hostKey)
	return s
}

func (o *operator) dialer() *Dialer {
	o.t.Helper()
	d, err := NewDialer(o.Options)
	must(o.t, err)
	o.t.Cleanup(func() { _ = d.Close() })
	return d
}

func (o *operator) try(address string) (*Node, error) {
	o.t.Helper()
	node, err := o.dialer().Connect(o.t.Context(), address)
	if err == nil {
		o.t.Cleanup(func() { _ = node.Close() })
	}
	return node, err
}

// reaches logs in, and checks that the address led to the server.
func (o *operator) reaches(address string, s *server) *Node {
	o.t.Helper()
	node, err := o.try(address)
	must(o.t, err)
	wantOn(o.t, node, s)
	return node
}

func (o *operator) refused(address string, words ...string) {
	o.t.Helper()
	_, err := o.try(address)
	wantError(o.t, err, words...)
}

func (o *operator) refusedAs(kind error, address string, words ...string) {
	o.t.Helper()
	_, err := o.try(address)
	wantError(o.t, err, words...)
	wantIs(o.t, err, kind)
}

func wantOn(t *testing.T, node *Node, s *server) {
	t.Helper()
	equal(t, run(t, node, `printf %s "$HOME"`), s.dir)
}

// onEach runs a test over SSH, both ways, and locally, since they must behave alike.
func onEach(t *testing.T, test func(*testing.T, *Node)) {
	t.Run("ssh", func(t *testing.T) {
		o := newOperator(t)
		s := o.known()
		test(t, o.reaches(s.address(), s))
	})
	t.Run("ControlMaster", func(t *testing.T) {
		o := newOperator(t)
		s := o.known()
		o.openMaster(s.address())
		test(t, o.reaches(s.address(), s))
	})
	t.Run("local", func(t *testing.T) { test(t, localNode(t, "")) })
}

func localNode(t *testing.T, root string) *Node {
	t.Helper()
	bin := t.TempDir()
	write(t, bin+"/sudo", freeSudo)
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	d, err := NewDialer(Options{ConfigFile: os.DevNull, HostRoot: root})
	must(t, err)
	node, err := d.Local(t.Context())
	must(t, err)
	return node
}

func run(t *testing.T, node *Node, script string, args ...string) string {
	t.Helper()
	out, err := node.Run(t.Context(), Command{Script: script, Args: args})
	must(t, err)
	return string(out)
}

func write(t *testing.T, file, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(file), 0o700))
	must(t, os.WriteFile(file, []byte(text), 0o700))
}

func read(t *testing.T, file string) string {
	t.Helper()
	text, err := os.ReadFile(file)
	must(t, err)
	return string(text)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %#v, want %#v", got, want)
	}
}

func wantIs(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got the error %v, want %v", err, want)
	}
}

func wantError(t *testing.T, err error, words ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("got no error, want one with %q", words)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Fatalf("the error %q lacks %q", err, word)
		}
	}
}
