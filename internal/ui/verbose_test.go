package ui

import (
	"strings"
	"testing"
	"unicode"

	"github.com/etcd-restore/etcd-restore/internal/verbose"
)

func TestVerboseKeepsTextFromNodesOnOneLine(t *testing.T) {
	var stdout, stderr strings.Builder
	u := &UI{Stdout: &stdout, Stderr: &stderr}
	verbose.Start(u.Verbose(t.Context()), "command", "master\x7f", "read_files \x1b[2J\u202e").Log("one\nerror: two")
	line := strings.TrimSuffix(stderr.String(), "\n")
	if !strings.Contains(line, "read_files") || strings.ContainsFunc(line, func(r rune) bool { return !unicode.IsGraphic(r) }) || stdout.Len() > 0 {
		t.Errorf("stderr has %q, and stdout %q", &stderr, &stdout)
	}
}
