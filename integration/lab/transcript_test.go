//go:build lab

package lab

import (
	"flag"
	"os"
	"regexp"
	"strings"
	"testing"
)

var updateREADME = flag.Bool("update", false, "write the README's transcript")

const readme = "../../README.md"

var (
	transcriptBlock = regexp.MustCompile("(?s)```text\n\\$ (etcd-restore [^\n]*)\n(.*?)```")
	// A terminal overwrites a line of progress, from the start of the line.
	overwritten = regexp.MustCompile(`(?m)^.*\r|\x1b\[[0-9;?]*[A-Za-z]`)
	varying     = regexp.MustCompile(`\d+T\d+Z-\w+|[\d.]+( seconds?| [KM]iB)?`)
)

// transcriptScript types the answer once the question is on the screen, as a person would.
const transcriptScript = `cd "$0"; PATH=$(dirname "$1"):$PATH
{ until grep -qs 'Type yes' typescript || [ -e ended ]; do sleep 0.2; done; echo yes; until [ -e ended ]; do sleep 0.2; done; } |
  TERM=xterm NO_COLOR=1 script -qfec "stty cols 80; $2; touch ended" typescript`

// transcriptIsCurrent runs the README's command in a terminal. Only numbers and names of runs may differ.
func transcriptIsCurrent(t *testing.T, l *lab) {
	page, err := os.ReadFile(readme)
	check(t, err)
	block, dir := transcriptBlock.FindStringSubmatch(string(page)), t.TempDir()
	l.apply(t, `{apiVersion: v1, kind: Namespace, metadata: {name: shop}}`)
	l.kubectl(t, "-n", "shop", "create", "configmap", "settings")
	l.kubectl(t, "-n", "shop", "create", "secret", "generic", "database")
	l.settle(t)
	l.etcdRestore(t, "backup", "--node", "master-0", "--to", dir+"/backups")
	l.kubectl(t, "delete", "namespace", "shop", "--request-timeout=0")

	screen := l.must(t, "run", "sh", "-c", transcriptScript, dir, l.product, block[1])
	screen = overwritten.ReplaceAllString(strings.ReplaceAll(screen, "\r\n", "\n"), "")
	screen = strings.TrimSpace(screen) + "\n"
	l.kubectl(t, "-n", "shop", "get", "configmap", "settings")
	l.kubectl(t, "delete", "namespace", "shop", "--request-timeout=0")
	if *updateREADME {
		check(t, os.WriteFile(readme, []byte(strings.Replace(string(page), block[2], screen, 1)), 0o644))
	} else if varying.ReplaceAllString(screen, "N") != varying.ReplaceAllString(block[2], "N") {
		t.Errorf("the README's transcript differs; if that is meant, run with -update:\n%s", screen)
	}
}
