//go:build lab

package lab

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/shell"
)

// runbookReader types the runbook's commands, so that what is tested is what people are told.
type runbookReader struct {
	lab *lab
	// backup stands for ./backups, and data tells it from the live data.
	backup string
	data   *data
	dir    string
	env    []string
}

func (l *lab) newRunbookReader(t *testing.T) *runbookReader {
	return &runbookReader{lab: l, dir: t.TempDir(), env: []string{"ETCD_RESTORE_YES=1"}}
}

// find returns the one command under a heading that matches a pattern.
func (r *runbookReader) find(t *testing.T, heading, pattern string) string {
	t.Helper()
	_, section, _ := strings.Cut(readFile(t, "../../docs/runbook.md"), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	var found []string
	for line := range strings.SplitSeq(section, "\n") {
		if strings.HasPrefix(line, "etcd-restore ") && regexp.MustCompile(pattern).MatchString(line) {
			found = append(found, strings.Replace(line, "./backups", shell.Quote(r.backup), 1))
		}
	}
	if len(found) != 1 {
		t.Fatalf("under %q, these commands match %q: %q", heading, pattern, found)
	}
	return found[0]
}

func (r *runbookReader) shellArgs(command string) []string {
	return slices.Concat([]string{"run", "env"}, r.env, []string{"bash", "-c", `cd "$0" && PATH=$1:$PATH && exec ` + command, r.dir, filepath.Dir(r.lab.product)})
}

func (r *runbookReader) runs(t *testing.T, code int, command string) string {
	t.Helper()
	began := time.Now()
	out, err := r.lab.try(r.shellArgs(command)...)
	t.Logf("%s took %s\n%s%s", command, time.Since(began).Round(time.Second), out.stderr, out.stdout)
	if code == 0 {
		check(t, err)
	} else if exitCode(err) != code {
		t.Fatalf("want exit code %d, got %d", code, exitCode(err))
	}
	return out.stderr + out.stdout
}

func (r *runbookReader) types(t *testing.T, code int, heading, pattern string) string {
	t.Helper()
	return r.runs(t, code, r.find(t, heading, pattern))
}
