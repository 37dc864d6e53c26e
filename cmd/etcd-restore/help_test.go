package main

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/outcome"
)

func TestEveryHelpPageHasExamplesThatParse(t *testing.T) {
	isolate(t)
	pages := []string{""}
	for _, c := range commands() {
		pages = append(pages, c.name)
	}
	for _, page := range pages {
		got := run(t, page+" --help")
		_, rest, _ := strings.Cut(got.stdout, "Examples:\n")
		examples, _, _ := strings.Cut(rest, "\n\n")
		if got.code != outcome.Done || examples == "" {
			t.Errorf("%s --help has no example: %+v", page, got)
		}
		for example := range strings.Lines(strings.ReplaceAll(examples, "\\\n", "")) {
			line, ours := strings.CutPrefix(strings.TrimSpace(example), "etcd-restore ")
			if !ours || !strings.HasPrefix(line, page) {
				t.Fatalf("%q is not an example of %s", example, page)
			}
			if page != "completion" {
				mustParse(t, line)
			}
		}
	}
}

func TestEveryHelpPageFits80Columns(t *testing.T) {
	isolate(t)
	lines := []string{"--help", "help", "help --help", "completion bash --help"}
	for _, c := range commands() {
		lines = append(lines, c.name+" --help", "help "+c.name)
	}
	for _, line := range lines {
		got := run(t, line)
		if got.code != outcome.Done || !strings.Contains(got.stdout, "Usage: etcd-restore") {
			t.Errorf("%s: got %+v", line, got)
		}
		for row := range strings.SplitSeq(got.stdout, "\n") {
			if len(row) > 80 {
				t.Errorf("%s: too wide: %s", line, row)
			}
		}
	}
}

func TestHelpStartsWithBackupAndRestore(t *testing.T) {
	if got := run(t, "--help").stdout; !regexp.MustCompile(`--version\n\nBack up and restore:\n  backup .*\n  restore .*\n\n`).MatchString(got) {
		t.Errorf("got:\n%s", got)
	}
}

func TestHelpCanEndAHalfTypedLine(t *testing.T) {
	isolate(t)
	want := run(t, "restore --help")
	for _, line := range []string{"help restore", "-h restore", "restore x.db --help", "restore x.db --yes --nope -h"} {
		if got := run(t, line); got != want {
			t.Errorf("%s: got %+v", line, got)
		}
	}
}

func TestVersion(t *testing.T) {
	defer func(was string) { version = was }(version)
	version = "v1.2.3"
	if got, want := run(t, "--version"), (result{stdout: "etcd-restore version v1.2.3\n"}); got != want {
		t.Errorf("got %+v", got)
	}
}

func TestCompletionInPlainBash(t *testing.T) {
	isolate(t)
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("bash is not installed")
	}
	// This is what bash does at a tab: it sets the two variables and calls the registered function.
	script := run(t, "completion bash").stdout + `
COMP_WORDS=(etcd-restore "$@") COMP_CWORD=$#
registered=$(complete -p etcd-restore); registered=${registered##*-F }
${registered%% *}
echo "${COMPREPLY[*]}"`
	for line, want := range map[string]string{
		"res":                     "restore resume",
		"--v":                     "--version",
		"restore x.db --dr":       "--dry-run",
		"--node a backup --stall": "--stall-timeout",
		"list --dr":               "",
		"verify b":                "",
		"completion z":            "zsh",
		"restore $(echo>&2) --ye": "--yes",
	} {
		got, err := exec.Command("bash", append([]string{"--norc", "-c", script, "bash"}, strings.Fields(line)...)...).CombinedOutput()
		if err != nil || string(got) != want+"\n" {
			t.Errorf("%s: got %q (%v); want %q", line, got, err, want)
		}
	}
}

// The other shells' scripts ask the program.
func TestCompletionRequestsRunNothing(t *testing.T) {
	isolate(t)
	address, calls := countingServer(t)
	for _, shell := range []string{"zsh", "fish", "pwsh"} {
		if got := run(t, "completion "+shell); got.code != outcome.Done || !strings.Contains(got.stdout, "--generate-shell-completion") {
			t.Errorf("%s: got %+v", shell, got)
		}
	}
	if got := run(t, "rollback --yes --node "+address+" --generate-shell-completion"); got.code != outcome.Done || calls.Load() > 0 {
		t.Errorf("got %+v and %d connections", got, calls.Load())
	}
}
