package nodes

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// A test cannot configure the real sudo, so these stand in for it. They give no privileges.
const (
	freeSudo = `#!/bin/sh
[ "$1" = -n ] || exit 64
shift; ELEVATED=0 exec "$@"`

	// Like the real one, it reads no further than the password's line.
	passwordSudo = `#!/bin/sh
printf '%s\n' "$@" >>"$HOME/arguments"
echo "sudo: unable to resolve host master" >&2
[ "$1" != -n ] || { echo "sudo: a password is required" >&2; exit 1; }
[ "$1 $2 $3 $4" = "-k -S -p " ] || exit 64
IFS= read -r given
[ "$given" = "$(cat "$HOME/password")" ] || { echo "sudo: 1 incorrect password attempt" >&2; exit 1; }
shift 4; ELEVATED=0 exec "$@"`

	terminalSudo = `#!/bin/sh
echo "sudo: sorry, you must have a tty to run sudo" >&2; exit 1`

	password = ` it's a $ecret\ `
)

// withSudo starts a server whose login is never root, and counts the questions for the password.
func withSudo(t *testing.T, sudo string) (o *operator, s *server, asked *int) {
	t.Helper()
	o, asked = newOperator(t), new(int)
	o.SudoPassword = func() (string, error) { *asked++; return password, nil }
	s = o.known()
	write(t, s.dir+"/bin/id", "#!/bin/sh\necho ${ELEVATED:-1000}")
	write(t, s.dir+"/bin/sudo", sudo)
	write(t, s.dir+"/password", password)
	return o, s, asked
}

func TestSudoWithoutPassword(t *testing.T) {
	t.Parallel()
	o, s, asked := withSudo(t, freeSudo)
	equal(t, run(t, o.reaches(s.address(), s), "id -u"), "0\n")
	equal(t, *asked, 0)
}

func TestSudoWithPassword(t *testing.T) {
	t.Parallel()
	o, s, asked := withSudo(t, passwordSudo)
	// Stock profiles complain about terminals, which is not sudo asking for one.
	write(t, s.dir+"/profile", `echo "mesg: ttyname failed" >&2; echo "stdin: is not a tty" >&2`)
	d, data := o.dialer(), randomBytes(1<<20)
	for range 2 {
		node, err := d.Connect(t.Context(), s.address())
		must(t, err)
		equal(t, run(t, node, "id -u; cat"), "0\n")
		out, err := node.Run(t.Context(), Command{Script: "cat", Stdin: bytes.NewReader(data)})
		must(t, err)
		equal(t, bytes.Equal(out, data), true)
		must(t, node.Close())
	}
	equal(t, *asked, 1)
	equal(t, strings.Contains(read(t, s.dir+"/arguments"), "ecret"), false)
}

func TestSudoPasswordFailures(t *testing.T) {
	t.Parallel()
	o, s, _ := withSudo(t, passwordSudo)
	for want, answer := range map[string]func() (string, error){
		"a password is required": nil,
		"incorrect password":     func() (string, error) { return "wrong $ecret", nil },
		"no terminal":            func() (string, error) { return "", errors.New("no terminal") },
		// The second line would reach every script's input.
		"one line": func() (string, error) { return password + "\nmore", nil },
	} {
		o.SudoPassword = answer
		_, err := o.try(s.address())
		wantError(t, err, want)
		wantIs(t, err, ErrSudo)
		equal(t, strings.Contains(err.Error(), "ecret"), false)
	}
}

func TestSudoThatRequiresATerminal(t *testing.T) {
	t.Parallel()
	o, s, asked := withSudo(t, terminalSudo)
	o.refusedAs(ErrSudo, s.address(), "must have a tty", "!requiretty")
	equal(t, *asked, 0)
}

func TestNoSudo(t *testing.T) {
	t.Parallel()
	o, s, asked := withSudo(t, "")
	sh, err := exec.LookPath("sh")
	must(t, errors.Join(err, os.Remove(s.dir+"/bin/sudo"), os.Symlink(sh, s.dir+"/bin/sh")))
	write(t, s.dir+"/profile", `PATH=$dir/bin`)
	o.refusedAs(ErrSudo, s.address(), "sudo", "not found")
	equal(t, *asked, 0)
}

func TestTheLineForRequirettyFixesRealSudo(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	s := o.withAccount("sh")
	sudoers := "Defaults requiretty\n" + read(t, s.dir+"/etc/sudoers")
	write(t, s.dir+"/etc/sudoers", sudoers)
	_, err := o.try("core@" + s.address())
	wantIs(t, err, ErrSudo)
	_, line, _ := strings.Cut(err.Error(), "add this line at the end: ")
	equal(t, line, "Defaults:core !requiretty")
	for _, line := range []string{line, "Defaults:" + sudoersUser(`CORP\core`, "4242") + " !requiretty"} {
		write(t, s.dir+"/etc/sudoers", sudoers+line+"\n")
		o.asCore(s)
	}
}
