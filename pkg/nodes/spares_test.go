package nodes

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// withShells keeps shells ready, which a link as short as loopback does not get by itself.
func withShells(t *testing.T, node *Node) *Node {
	t.Cleanup(node.keepShellsReady(t.Context(), node.transport.(*sshTransport)))
	return node
}

// nextShell waits for a shell, since each is offered a moment after it is ready.
func nextShell(t *testing.T, node *Node, line, input string) (*spareShell, string) {
	for range 1000 {
		if spare, request := node.takeShell(line, strings.NewReader(input)); spare != nil {
			return spare, request
		}
		time.Sleep(10 * time.Millisecond)
	}
	t.Fatal("no shell is ready")
	return nil, ""
}

func TestASpareShellTakesAnyText(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	s := o.known()
	node := withShells(t, o.reaches(s.address(), s))
	for _, input := range []string{"", "-n", "a'b\"c\\n %s $(exit 1) `exit`; }\n\n", "\xff\x81\x01é", strings.Repeat("x'", largestInput/2)} {
		spare, request := nextShell(t, node, "cat", input)
		var out bytes.Buffer
		must(t, spare.run(t.Context(), request, &out, io.Discard))
		equal(t, out.String(), input)
	}
}

func TestCommandsBehaveAlikeWithSpareShells(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	s := o.known()
	node := withShells(t, o.reaches(s.address(), s))
	for _, input := range []string{"text", "a\x00b", strings.Repeat("x", largestInput+1), "more text"} {
		out, err := node.Run(t.Context(), Command{Script: `printf %s "$1"; cat`, Args: []string{"it's "}, Stdin: strings.NewReader(input)})
		must(t, err)
		equal(t, string(out), "it's "+input)
		_, err = node.Run(t.Context(), Command{Script: "echo why >&2; exit 7"})
		wantError(t, err, "why")
	}
	equal(t, s.logins.Load(), 1)
}

func TestARequestThatIsCutShortRunsNothing(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	s := o.known()
	node, file := withShells(t, o.reaches(s.address(), s)), filepath.Join(t.TempDir(), "made")
	for _, lost := range []string{"}\n", "; }\n", "-too; }\n"} {
		spare, request := nextShell(t, node, "touch "+file+" "+file+"-too", "")
		if err := spare.run(t.Context(), strings.TrimSuffix(request, lost), io.Discard, io.Discard); err == nil {
			t.Errorf("without %q, the shell reports no error", lost)
		}
		_, err := os.Stat(file)
		wantIs(t, err, os.ErrNotExist)
	}
}

func TestSpareShellsGiveWayWhereSessionsAreFew(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	s := o.known("MaxSessions 2")
	node := withShells(t, o.reaches(s.address(), s))
	_, err := node.Run(t.Context(), Command{Script: ":"})
	must(t, err)
	if spare, _ := node.takeShell(":", nil); spare != nil {
		t.Error("a shell still holds one of the two sessions")
	}
	equal(t, s.logins.Load(), 1)
}

func TestAShellThatSudoRefusesIsNotOffered(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	s := o.known()
	node := o.reaches(s.address(), s)
	refusing := *node
	refusing.sudo = "sh -c 'sleep 0.3; exit 1' "
	withShells(t, &refusing)
	_, err := node.Run(t.Context(), Command{Script: ":"})
	must(t, err)
}

func TestAShellThatWaitsForInputIsEnded(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	s := o.known()
	asking := *o.reaches(s.address(), s)
	asking.sudo = "sh -c 'cat >/dev/null' "
	life, stop := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer stop()
	err := asking.transport.(*sshTransport).offerShell(life, asking.forLoginShell("true"), "", func() { t.Error("the shell was offered") })
	if err == nil {
		t.Error("a command has taken the shell")
	}
}

func TestAShortLinkGetsNoSpareShell(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	s := o.known()
	node := o.reaches(s.address(), s)
	node.transport.(*sshTransport).spares.noteRoundTrip(time.Millisecond) // This machine may be busy.
	defer node.KeepShellsReady(t.Context())()
	time.Sleep(200 * time.Millisecond)
	if spare, _ := node.takeShell(":", nil); spare != nil {
		t.Error("a shell is waiting")
	}
}
