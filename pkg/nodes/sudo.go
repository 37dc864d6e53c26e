package nodes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// becomeRoot finds out whether commands need sudo, and whether sudo needs a password.
func (n *Node) becomeRoot(ctx context.Context, password func() (string, error), timeout time.Duration) error {
	whoami := Command{Script: scripts.Call("print_user_id"), ReadOnly: true, Patience: cmp.Or(timeout, 30*time.Second)}
	id, err := n.Run(ctx, whoami)
	if err != nil || strings.TrimSpace(string(id)) == "0" {
		return err
	}
	n.sudo = "sudo -n "
	_, err = n.Run(ctx, whoami)
	// sudo's messages may be translated, so this only rules out the failures that a password cannot fix.
	switch failure, refused := errors.AsType[*startError](err); {
	case !refused:
		return err
	case wantsTerminal(failure.stderr):
		return fmt.Errorf("%w: %w; a terminal would corrupt data, so set \"Defaults !requiretty\" for this user in sudoers, or log in as root", ErrSudo, err)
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

// wantsTerminal reads only the last line, which is sudo's: login scripts often complain of a missing tty too.
func wantsTerminal(stderr string) bool {
	last := stderr[strings.LastIndex(stderr, "\n")+1:]
	return slices.Contains(strings.Fields(last), "tty")
}
