package nodes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

// becomeRoot finds out how the login shell quotes, whether commands need sudo, and whether sudo needs a password.
func (n *Node) becomeRoot(ctx context.Context, password func() (string, error), timeout time.Duration) error {
	whoami := Command{Script: scripts.Call("print_user_id"), ReadOnly: true, Patience: cmp.Or(timeout, 30*time.Second)}
	out, err := n.Run(ctx, whoami)
	if err != nil {
		return err
	}
	id, rest, _ := strings.Cut(string(out), "\n")
	name, quoted, _ := strings.Cut(rest, "\n")
	n.wrap = n.wrap && quoted != quotingProbe+"\n"
	if id == "0" {
		return nil
	}
	n.sudo = "LC_ALL=C sudo -n " // Its refusal must be in English.
	_, err = n.Run(ctx, whoami)
	n.sudo = "sudo -n "
	// There are several sudos, so this only rules out the failures that a password cannot fix.
	switch failure, refused := errors.AsType[*startError](err); {
	case !refused:
		return err
	case wantsTerminal(failure.stderr):
		return fmt.Errorf("%w: %s; a terminal would corrupt the data, so run visudo on that machine and add this line at the end: Defaults:%s !requiretty",
			ErrSudo, lastLine(failure.stderr), sudoersUser(name, id))
	case failure.status == 127 || password == nil:
		return fmt.Errorf("%w: %w", ErrSudo, err)
	}
	if n.password, err = password(); err != nil {
		return fmt.Errorf("%w: %w", ErrSudo, err)
	}
	if strings.ContainsAny(n.password, "\r\n") {
		return fmt.Errorf("%w: the password must be one line", ErrSudo)
	}
	// With -k sudo always reads the password. If it did not, the password would reach the script's input.
	n.sudo = "sudo -k -S -p '' "
	if _, err = n.Run(ctx, whoami); errors.As(err, new(*startError)) {
		return fmt.Errorf("%w with the given password: %w", ErrSudo, err)
	}
	return err
}

var plainUserName = regexp.MustCompile(`^[a-z_][a-z0-9_.-]*$`)

// sudoersUser names a user by ID if sudoers would take the name for an alias or need it escaped.
func sudoersUser(name, id string) string {
	if plainUserName.MatchString(name) {
		return name
	}
	return "#" + id
}

// wantsTerminal reads only the last line, which is sudo's: login scripts often complain of a missing tty too.
func wantsTerminal(stderr string) bool {
	return slices.Contains(strings.Fields(lastLine(stderr)), "tty")
}

func lastLine(text string) string { return text[strings.LastIndex(text, "\n")+1:] }
