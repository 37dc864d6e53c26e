package scenarios

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/etcd-restore/etcd-restore/integration/markdown"
	"github.com/etcd-restore/etcd-restore/integration/sandbox"
)

// manual is the commands that the pages give.
type manual struct {
	commands []documented
	// tried has the key of each one that a reader has typed.
	tried sync.Map
}

type documented struct{ section, text string }

var (
	comment = regexp.MustCompile(`\s+#.*`)
	// A capital, as in "etcd-restore COMMAND", is a synopsis.
	wholeCommand = regexp.MustCompile(`^etcd-restore [a-z]`)
	// The symptoms' table leaves out the program and the master, and its "Run" column is the third.
	symptomRun = regexp.MustCompile("^(?:\\|[^|]*){2}\\| \\[?(`[^|]*)")
	examples   = strings.NewReplacer("BACKUP", "./backups", "STORE", "./backups", "NAMESPACE", "shop", "NAME", "master-2", "DIR", "./extracted")
)

func readManual(t *testing.T) *manual {
	m := &manual{}
	for _, line := range markdown.Read(t) {
		add := func(text string) { m.commands = append(m.commands, documented{line.Section(), examples.Replace(text)}) }
		if line.Page == "docs/reference.md" {
			continue // It is made from the help, whose examples have a test of their own.
		}
		if line.Language == "sh" {
			add(comment.ReplaceAllString(strings.TrimSpace(line.Text), ""))
		}
		for _, code := range line.Code() {
			if wholeCommand.MatchString(code) {
				add(code)
			}
		}
		if cell := symptomRun.FindStringSubmatch(line.Text); cell != nil && line.Page == "docs/symptoms.md" {
			for _, code := range (markdown.Line{Text: cell[1]}).Code() {
				add("etcd-restore " + code + " --node master-0")
			}
		}
	}
	return m
}

// key is the same wherever a command is repeated, in whatever order of flags.
func (d documented) key() string {
	return strings.Join(slices.Sorted(slices.Values(strings.Fields(d.text))), " ")
}

// reader is an operator who copies commands from the pages into a shell.
type reader struct {
	*scene
	manual *manual
	// dir is the shell's folder, and env what has been exported there.
	dir string
	env []string
	// fill has pairs of an example value and the real one.
	fill []string
}

func (m *manual) newReader(t *testing.T, o sandbox.Options) *reader {
	s := newScene(t, o)
	return &reader{scene: s, manual: m, dir: s.Home, env: []string{"ETCD_RESTORE_YES=1"}}
}

// find returns the one command under a heading that matches a pattern.
func (r *reader) find(section, pattern string) documented {
	r.t.Helper()
	var found []documented
	for _, d := range r.manual.commands {
		if d.section == section && regexp.MustCompile(pattern).MatchString(d.text) && !slices.Contains(found, d) {
			found = append(found, d)
		}
	}
	if len(found) != 1 {
		r.t.Fatalf("%s has %d commands that match %q: %v", section, len(found), pattern, found)
	}
	return found[0]
}

// shell leaves the quoting to bash, as a terminal would.
func (r *reader) shell(d documented) *exec.Cmd {
	r.t.Helper()
	r.manual.tried.Store(d.key(), true)
	cmd, err := r.Command(r.t.Context())
	r.check(err)
	script := `PATH=$0:$PATH; ` + strings.NewReplacer(r.fill...).Replace(d.text)
	cmd.Args = []string{"bash", "-o", "pipefail", "-c", script, filepath.Dir(cmd.Path)}
	cmd.Path, err = exec.LookPath("bash")
	r.check(err)
	cmd.Dir, cmd.Env = r.dir, append(cmd.Env, r.env...)
	return cmd
}

func (r *reader) try(d documented) sandbox.Result {
	r.t.Helper()
	cmd := r.shell(d)
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		r.t.Fatal(err)
	}
	return sandbox.Result{ExitCode: cmd.ProcessState.ExitCode(), Stdout: stdout.String(), Stderr: stderr.String()}
}

// types runs a page's command, and returns its stdout.
func (r *reader) types(want int, section, pattern string) string {
	r.t.Helper()
	d := r.find(section, pattern)
	got := r.try(d)
	if got.ExitCode != want {
		r.t.Fatalf("%s: %s: want exit %d, got %s", section, d.text, want, got)
	}
	return got.Stdout
}

// looks runs a command that must succeed and leave the masters as they are.
func (r *reader) looks(section, pattern string) string {
	r.t.Helper()
	before := r.state()
	out := r.types(0, section, pattern)
	if r.state() != before {
		r.t.Errorf("%s: %s changed a master", section, r.find(section, pattern).text)
	}
	return out
}
