package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strings"

	"github.com/urfave/cli/v3"
)

// loginOptions are for an etcd that has its own authentication on.
type loginOptions struct {
	user string
	// asked is the password that was typed at the prompt.
	asked string
}

func (o *loginOptions) flag() flag {
	return &cli.StringFlag{Name: flagUser, Destination: &o.user, Usage: "authenticate to etcd as `NAME[:PASSWORD]`; the password can be in ETCDCTL_PASSWORD"}
}

func (o *loginOptions) credentials(ctx context.Context, in *invocation) (user, password string, err error) {
	user, password, _ = strings.Cut(o.user, ":")
	if password = cmp.Or(password, os.Getenv("ETCDCTL_PASSWORD"), o.asked); user == "" || password != "" {
		return user, password, nil
	}
	terminal := in.out.Terminal(in.readsStdin())
	if terminal == nil {
		return "", "", errors.New("--user has no password, and there is no terminal to ask on; set ETCDCTL_PASSWORD")
	}
	o.asked, err = terminal.Secret(ctx, "Password of "+user+" in etcd")
	return user, o.asked, err
}
