package main

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/outcome"
)

// dryRunLines has a line for each command that takes --dry-run. A flag is joined to its value by a plus.
var dryRunLines = []string{
	"backup --node+HOST --to+a --metrics-file+metrics.prom",
	"follow --node+HOST --to+a",
	"restore x.db --node+HOST",
	"restore - --node+HOST",
	"resume x.db --node+HOST",
	"rollback --node+HOST",
	"cleanup --node+HOST",
	"replace-member m --node+HOST",
	"recover-quorum --node+HOST",
	"defrag --node+HOST",
	"put-back x.db cm a -nshop --node+HOST",
	"undo a cm b --revisions+1..2 --node+HOST",
	"extract x.db --to+a",
	"prune a --keep-last+1",
	"accept a",
	"pin a",
}

func TestEveryCommandWithADryRunIsTested(t *testing.T) {
	for _, c := range commands() {
		tested := slices.ContainsFunc(dryRunLines, func(line string) bool { return strings.HasPrefix(line, c.name+" ") })
		if has := len(c.settings().only(flagDryRun)) > 0; has != tested {
			t.Errorf("%s: has --dry-run: %v; is in dryRunLines: %v", c.name, has, tested)
		}
	}
}

func TestDryRunIsNeverDropped(t *testing.T) {
	isolate(t)
	config := writeFile(t, "config", "dry-run: true")
	for _, line := range dryRunLines {
		check := func(words []string, want bool) {
			t.Helper()
			line := strings.ReplaceAll(strings.Join(words, " "), "+", " ")
			if got := value[bool](mustParse(t, line), flagDryRun); got != want {
				t.Errorf("%s: dry run is %v, with the variable at %q", line, got, os.Getenv("ETCD_RESTORE_DRY_RUN"))
			}
		}
		words := strings.Fields(line)
		t.Setenv("ETCD_RESTORE_DRY_RUN", "true")
		check(words, true)
		// An empty variable must not override the file.
		t.Setenv("ETCD_RESTORE_DRY_RUN", "")
		check(words, false)
		for i := range len(words) + 1 {
			for _, given := range []string{"--dry-run", "-dry-run", "--dry-run=true", "--config+" + config} {
				check(slices.Insert(slices.Clone(words), i, given), true)
			}
		}
		t.Setenv("ETCD_RESTORE_CONFIG", config)
		check(words, true)
		t.Setenv("ETCD_RESTORE_CONFIG", "")
	}
}

func TestDryRunInTheWrongPlaceIsRefused(t *testing.T) {
	isolate(t)
	empty := writeFile(t, "config", `dry-run: ""`)
	for _, line := range dryRunLines {
		lines := []string{line + " --config " + empty, line + " --config --dry-run"}
		if strings.Contains(line, "+") {
			lines = append(lines, strings.Replace(line, "+", " --dry-run ", 1))
		}
		for _, line := range append(lines, line+" -- --dry-run") {
			if _, err := parse(t, strings.ReplaceAll(line, "+", " ")); err == nil {
				t.Errorf("%s was accepted", line)
			}
		}
	}
}

// With no terminal and no --yes, only a dry run gets past the question. A real backup would write its metrics.
func TestDryRunReachesTheCommand(t *testing.T) {
	home := isolate(t)
	address, _ := countingServer(t)
	for _, line := range dryRunLines {
		line = strings.NewReplacer("+", " ", "HOST", address).Replace(line) + " --dry-run"
		got := run(t, line)
		if written, _ := os.ReadDir(home); got.code == outcome.Usage || len(written) > 0 {
			t.Errorf("%s: got %+v, and the files %v", line, got, written)
		}
	}
}
