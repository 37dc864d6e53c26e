package nodes

import (
	"fmt"
	"strings"
)

// sshd gives a command line to the user's login shell, which need not be a POSIX shell. Within single quotes, csh and tcsh
// expand ! and refuse a newline, and fish takes a backslash as an escape. Any of them changes quotingProbe.
const quotingProbe = `\\ \!`

// forAnyShell wraps a POSIX command line in one that those shells all split alike. The command finds in $ETCD_RESTORE_QUOTED
// what the login shell made of quotingProbe.
func forAnyShell(line string) string {
	const longestWord = 500 // csh has a limit.
	var out strings.Builder
	fmt.Fprintf(&out, `sh -c 'export ETCD_RESTORE_QUOTED="$0"; eval "$(printf %%b "$@")"' '%s' '`, quotingProbe)
	wordStart := out.Len()
	for _, b := range []byte(line) {
		if out.Len()-wordStart > longestWord {
			out.WriteString("' '")
			wordStart = out.Len()
		}
		if b < ' ' || b > '~' || strings.IndexByte(`'\!`, b) >= 0 {
			fmt.Fprintf(&out, `\0%03o`, b)
		} else {
			out.WriteByte(b)
		}
	}
	return out.String() + "'"
}
