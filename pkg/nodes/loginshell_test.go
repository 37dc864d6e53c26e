package nodes

import (
	"bytes"
	"errors"
	"os/exec"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/shell"
)

func TestLoginShells(t *testing.T) {
	t.Parallel()
	for name, wrapped := range map[string]bool{"tcsh": true, "bsd-csh": true, "fish": true, "bash": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := newOperator(t)
			o.SudoPassword = func() (string, error) { return accountPassword, nil }
			s := o.withAccount(name)
			write(t, s.dir+"/etc/sudoers", "Defaults !fqdn, !syslog\ncore ALL=(ALL) ALL\n")
			node := o.asCore(s)
			equal(t, node.wrap, wrapped)

			args := append([]string{"", "!!", "a!b", `\\`, `\'`, `end\`, `\0101\c`, "\xff\x01", "~", "{a,b}", strings.Repeat("long 'word'\n", 2000)}, awkwardNames...)
			equal(t, run(t, node, `printf '%s\0' "$@"`, args...), strings.Join(args, "\x00")+"\x00")
			data := randomBytes(1 << 20)
			var out bytes.Buffer
			_, err := node.Run(t.Context(), Command{Script: "cat\necho why >&2\nexit 7", Stdin: bytes.NewReader(data), Stdout: &out})
			exit, ok := errors.AsType[*ExitError](err)
			equal(t, ok && *exit == ExitError{Status: 7, Stderr: "why"}, true)
			equal(t, bytes.Equal(out.Bytes(), data), true)
		})
	}
}

func FuzzForAnyShell(f *testing.F) {
	for _, seed := range append([]string{"!", `\c`, "\xff1"}, awkwardNames...) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, word string) {
		if strings.Contains(word, "\x00") || len(word) > 1000 {
			return
		}
		out, err := exec.Command("sh", "-c", forAnyShell(shell.Quote("printf", "%s", word))).Output()
		must(t, err)
		equal(t, string(out), word)
	})
}
