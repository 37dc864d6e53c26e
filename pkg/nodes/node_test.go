package nodes

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"testing/iotest"
	"time"
)

var awkwardNames = []string{"two words", "it's", `"quoted"`, "line\nbreak\n", "-rf", "$(echo x)", "`echo x`", "*", `back\slash`, "%s", "é;&|"}

func randomBytes(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func TestArgumentsStayData(t *testing.T) {
	onEach(t, func(t *testing.T, node *Node) {
		args := append([]string{""}, awkwardNames...)
		equal(t, run(t, node, `printf '%s\0' "$@"`, args...), strings.Join(args, "\x00")+"\x00")
		_, err := node.Run(t.Context(), Command{Script: ":", Args: []string{"a\x00b"}})
		wantError(t, err, "NUL")
	})
}

func TestScriptStopsAtItsFirstFailure(t *testing.T) {
	onEach(t, func(t *testing.T, node *Node) {
		_, err := node.Run(t.Context(), Command{Script: "echo why >&2; (exit 7); echo went on >&2"})
		exit, ok := errors.AsType[*ExitError](err)
		equal(t, ok, true)
		equal(t, *exit, ExitError{Status: 7, Stderr: "why"})
		equal(t, run(t, node, `umask; echo "$LC_ALL"`), "0077\nC\n")
	})
}

func TestStreams(t *testing.T) {
	onEach(t, func(t *testing.T, node *Node) {
		data := randomBytes(3 << 20)
		var out bytes.Buffer
		_, err := node.Run(t.Context(), Command{Script: "cat", Stdin: bytes.NewReader(data), Stdout: &out})
		must(t, err)
		equal(t, bytes.Equal(out.Bytes(), data), true)

		// A script need not read its input.
		_, err = node.Run(t.Context(), Command{Script: ":", Stdin: bytes.NewReader(data)})
		must(t, err)

		// The script sees only an early end, so it succeeds; the caller must hear of it.
		broken := errors.New("disk failure")
		_, err = node.Run(t.Context(), Command{Script: "cat", Stdin: io.MultiReader(strings.NewReader("half"), iotest.ErrReader(broken))})
		wantIs(t, err, broken)

		full := writerFunc(func([]byte) (int, error) { return 0, broken })
		_, err = node.Run(t.Context(), Command{Script: "cat", Stdin: bytes.NewReader(data), Stdout: full})
		wantIs(t, err, broken)
	})
}

func TestGivingUp(t *testing.T) {
	onEach(t, func(t *testing.T, node *Node) {
		// It lasts until the test ends and takes its folder away.
		stuck := Command{Script: `echo; exec >/dev/null 2>&1; while [ -d "$1" ]; do sleep 0.1; done`, Args: []string{t.TempDir()}}
		ctx, cancel := context.WithCancel(t.Context())
		stuck.Stdout = writerFunc(func(p []byte) (int, error) { cancel(); return len(p), nil })
		_, err := node.Run(ctx, stuck)
		wantIs(t, err, context.Canceled)

		stuck.Patience = 200 * time.Millisecond
		_, err = node.Run(t.Context(), stuck)
		wantError(t, err, "no progress")
		equal(t, run(t, node, "echo alive"), "alive\n")
	})
}

func TestLoginNoise(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	banner := t.TempDir() + "/banner"
	write(t, banner, "Authorised use only\n")
	s := o.known("Banner " + banner)
	write(t, s.dir+"/profile", `printf 'Welcome\n\0no end of line'; printf 'a warning' >&2`)
	node := o.reaches(s.address(), s)
	equal(t, run(t, node, "echo out; echo err >&2"), "out\n")
	_, err := node.Run(t.Context(), Command{Script: "echo why >&2; false"})
	wantError(t, err)
	equal(t, err.Error(), "why")

	// A status that is not the script's must not pass for it, not even 0.
	for _, status := range []string{"0", "1"} {
		write(t, s.dir+"/profile", "echo 'Your password has expired' >&2; exit "+status)
		_, err = node.Run(t.Context(), Command{Script: ":"})
		wantError(t, err, "did not start", "password has expired")
		equal(t, errors.As(err, new(*ExitError)), false)
	}
}

func TestLoginThatIsTurnedAwayOnStdout(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	s := o.known()
	write(t, s.dir+"/profile", `echo 'Please login as the user "ubuntu"'; exit 142`) // as cloud images do
	o.refused(s.address(), `login as the user "ubuntu"`)
}

func TestViews(t *testing.T) {
	onEach(t, func(t *testing.T, node *Node) {
		file := t.TempDir() + "/changed"
		change, look := Command{Script: `: >"$1"`, Args: []string{file}}, Command{Script: "echo seen", ReadOnly: true}
		guard := "exit 75"
		guarded := node.Guarded(func() string { return guard })

		_, err := guarded.Run(t.Context(), change)
		wantError(t, err, "status 75")
		second := func() string { return "exit 76" }
		_, err = guarded.Guarded(second).Run(t.Context(), change)
		wantError(t, err, "status 75")
		_, err = node.Guarded(func() string { return ":" }).Guarded(second).Run(t.Context(), change)
		wantError(t, err, "status 76")
		for _, view := range []*Node{node.ReadOnly(), guarded.ReadOnly(), node.ReadOnly().Guarded(func() string { return "" })} {
			_, err = view.Run(t.Context(), change)
			wantIs(t, err, ErrReadOnly)
		}
		for _, view := range []*Node{node.ReadOnly(), guarded} {
			out, err := view.Run(t.Context(), look)
			must(t, err)
			equal(t, string(out), "seen\n")
		}
		_, err = os.Stat(file)
		wantIs(t, err, os.ErrNotExist)

		// The guard is asked for anew each time, and shares the script's shell.
		guard = "epoch=2"
		equal(t, run(t, guarded, `echo "$epoch $1"`, "argument"), "2 argument\n")
		equal(t, run(t, node, `echo "${epoch:-unguarded}"`), "unguarded\n")
	})
}

func TestPath(t *testing.T) {
	for _, c := range []struct{ root, path, want string }{
		{"", "/etc//kubernetes/", "/etc/kubernetes"},
		{"", "-rf", "/-rf"},
		{"/host", "/../../etc", "/host/etc"},
		{"-host", "/etc", "./-host/etc"},
		{".", "/-rf", "./-rf"},
	} {
		equal(t, (&Node{root: c.root}).Path(c.path), c.want)
	}
}
