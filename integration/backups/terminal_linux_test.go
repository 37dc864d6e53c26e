package backups

import (
	"context"
	"errors"
	"maps"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
)

const (
	question = "Type yes to go on: "
	ctrlC    = "\x03"
	ctrlD    = "\x04"
)

var debris = regexp.MustCompile(`[\x1b\r\x{2800}-\x{28ff}]|\[[= ]+\]|\dT\d\d:`)

func checkNoDebris(t *testing.T, screen string) {
	t.Helper()
	if found := debris.FindString(screen); found != "" {
		t.Errorf("%q is left in:\n%s", found, screen)
	}
}

func TestOnATerminal(t *testing.T) {
	s, store := sandbox.New(t, sandbox.Options{Masters: 1}), t.TempDir()
	node := s.Nodes[0]
	backup := []string{"backup", "--node", node.Name, "--to", store}
	restore := []string{"restore", store, "--node", node.Name}

	t.Run("progress shows and leaves no debris", func(t *testing.T) {
		// The work waits until its bar has been seen.
		seen := make(chan struct{})
		s.OnExec(func(sandbox.Exec) sandbox.Verdict {
			select {
			case <-seen:
			case <-t.Context().Done():
			}
			return sandbox.Proceed
		})
		defer s.OnExec(nil)
		term := onTerminal(t, s, nil, backup...)
		term.await("Finding a healthy member")
		close(seen)
		screen := term.finish(0, store)
		checkNoDebris(t, screen)
		if !strings.HasPrefix(screen, "Finding a healthy member: done in") || strings.Count(screen, "Finding") != 1 {
			t.Errorf("got:\n%s", screen)
		}
	})

	t.Run("a plan fits the width, and has colour only where it is wanted", func(t *testing.T) {
		dryRun, colour := append(restore, "--dry-run"), regexp.MustCompile(`\x1b\[[\d;]+m`)
		for variables, want := range map[string]bool{"TERM=xterm": true, "TERM=xterm NO_COLOR=1": false, "TERM=dumb": false} {
			screen := onTerminalWith(t, s, strings.Fields(variables), nil, dryRun...).finish(0, "Checks: passed")
			if colour.MatchString(screen) != want {
				t.Errorf("%s: want colour to be %t in %q", variables, want, screen)
			}
			screen = colour.ReplaceAllString(screen, "")
			for line := range strings.SplitSeq(screen, "\n") {
				if len(line) > terminalWidth && !strings.Contains(line, store) {
					t.Errorf("%s: too wide: %s", variables, line)
				}
			}
			joined := regexp.MustCompile(` \\\n +`).ReplaceAllString(screen, " ")
			if !regexp.MustCompile(`\n  etcd-restore restore \S+ --node master-0\n$`).MatchString(joined) {
				t.Errorf("%s: the command is not whole in:\n%s", variables, screen)
			}
		}
		piped := must(s.Command(t.Context(), dryRun...))
		piped.Env = append(piped.Env, "TERM=xterm")
		if got := string(must(piped.Output())); colour.MatchString(got) || !regexp.MustCompile(`Steps +stage > .* > verify\n`).MatchString(got) {
			t.Errorf("want no colour and no wrapping in a pipe; got %q", got)
		}
	})

	t.Run("anything but yes changes nothing", func(t *testing.T) {
		files, containers := must(node.Digest()), node.Running()
		for _, keys := range []string{"y\n", "\n", ctrlD, ctrlC} {
			term := onTerminal(t, s, nil, restore...)
			term.answer(question, keys)
			screen := term.finish(1, "\nerror: the answer was not yes\nstate: nothing was changed")
			checkNoDebris(t, screen)
		}
		if must(node.Digest()) != files || !maps.Equal(node.Running(), containers) {
			t.Error("the node changed")
		}
	})

	t.Run("a password does not echo", func(t *testing.T) {
		const prompt, password = "Password for sudo", "open-sesame"
		node.SetLogin(sandbox.Login{SudoPassword: password})
		defer node.SetLogin(sandbox.Login{})
		for keys, exit := range map[string]int{password + "\n": 0, password + ctrlC: 1} {
			term := onTerminal(t, s, nil, append(backup, "--dry-run")...)
			term.await(prompt)
			// The echo goes off just after the prompt, sooner than a person can type.
			check(t, sandbox.Eventually(t.Context(), func(context.Context) error {
				if term.echoes() {
					return errors.New("the echo is on")
				}
				return nil
			}))
			term.answer(prompt, keys)
			checkNoDebris(t, term.finish(exit, prompt))
			if strings.Contains(term.raw(), password) || !term.echoes() {
				t.Errorf("want no password, and the echo back on; got %t and:\n%s", term.echoes(), term.raw())
			}
		}
	})

	t.Run("yes restores a snapshot from standard input", func(t *testing.T) {
		dir := t.TempDir()
		run(t, s, 0, "extract", store, "--to", dir)
		check(t, s.Put(t.Context(), "later", "write"))
		term := onTerminal(t, s, must(os.ReadFile(dir+"/snapshot.db")), "restore", "-", "--node", node.Name)
		term.answer(question, "yes\n")
		checkNoDebris(t, term.finish(0, "Done:"))
		if data := must(node.Data(t.Context())); data["later"] != "" {
			t.Errorf("got %v", data)
		}
	})
}
