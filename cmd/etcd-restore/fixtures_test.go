package main

import (
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/ui"
)

// isolate keeps the developer's own settings, keys and files out of a test.
func isolate(t *testing.T) (home string) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "ETCD") || name == "SSH_AUTH_SOCK" || name == "KUBECONFIG" || name == "XDG_CONFIG_HOME" {
			t.Setenv(name, "")
		}
	}
	home = t.TempDir()
	t.Setenv("HOME", home)
	t.Chdir(home)
	return home
}

func writeFile(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

type result struct {
	code           outcome.Code
	stdout, stderr string
}

// run does what main does, with no terminal.
func run(t *testing.T, line string) result {
	var stdout, stderr strings.Builder
	out := &ui.UI{Stdin: strings.NewReader(""), Stdout: &stdout, Stderr: &stderr}
	code := out.Finish(execute(t.Context(), out, strings.Fields(line)))
	return result{code, stdout.String(), stderr.String()}
}

// parse stops short of running the command.
func parse(t *testing.T, line string) (*invocation, error) {
	var words []string
	for _, word := range regexp.MustCompile(`"[^"]*"|\S+`).FindAllString(line, -1) {
		words = append(words, strings.Trim(word, `"`))
	}
	return parseLine(t.Context(), &ui.UI{}, words)
}

func mustParse(t *testing.T, line string) *invocation {
	t.Helper()
	in, err := parse(t, line)
	if err != nil {
		t.Fatalf("%s: %v", line, err)
	}
	return in
}

// value is what a flag has put into its command's options.
func value[T any](in *invocation, name string) T { return in.settings.only(name)[0].Get().(T) }

// namespaceOf applies the rules for -n and -A.
func namespaceOf(in *invocation) (string, error) {
	o := queryOptions{namespaces: value[[]string](in, flagNamespace), allNamespaces: value[bool](in, flagAllNamespaces)}
	q, err := o.query(in, in.more, map[string]string{"get": "default", "history": "default"}[in.command.name])
	return strings.Join(q.Namespaces, ","), err
}

// countingServer hangs up on each caller, once it has counted the call.
func countingServer(t *testing.T) (address string, calls *atomic.Int32) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	calls = new(atomic.Int32)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			calls.Add(1)
			_ = conn.Close()
		}
	}()
	return listener.Addr().String(), calls
}
