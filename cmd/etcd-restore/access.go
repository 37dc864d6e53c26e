package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/platform/all"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

const sshGroup = "Reaching the masters"

var accessOptions = []option{
	{group: sshGroup, name: "node", kind: list, usage: "a master, as `[USER@]HOST[:PORT]`; the others are discovered", check: nodes.CheckAddress},
	{group: sshGroup, name: "local", kind: toggle, usage: "use the master that this runs on, without SSH"},
	{group: sshGroup, name: "ssh-user", usage: "log in as `USER`"},
	{group: sshGroup, name: "ssh-key", usage: "log in with the private key in `FILE`"},
	{group: sshGroup, name: "ssh-config", usage: "read `FILE` in place of ~/.ssh/config"},
	{group: sshGroup, name: "ssh-timeout", usage: "give up on a link that is silent for `DURATION`", standard: "10s", check: isDuration},
	{group: sshGroup, name: "jump", usage: "go through the jump host `[USER@]HOST[:PORT]`"},
	{group: sshGroup, name: "known-hosts", usage: "check host keys against `FILE`"},
	{group: sshGroup, name: "sudo-password-file", usage: "read sudo's password from the first line of `FILE`"},
	{group: sshGroup, name: "host-root", usage: "`DIR` where the node's files are mounted, if the login lands in a container"},
}

func (in *invocation) namesMasters() bool { return in.has("node") || in.on("local") }

// accessFlags is how the operator named the masters, for the commands that hints give.
func (in *invocation) accessFlags() string {
	return in.retype(slices.Concat(accessOptions, []option{withoutOption}, commonOptions), "output")
}

// mastersOrEndpoints is the way to etcd for a command that only reads it. lead starts the error if there is none.
func (in *invocation) mastersOrEndpoints(ctx context.Context, lead string) (access cluster.Access, endpoints []etcd.Endpoint, err error) {
	switch endpoints, err = in.endpoints(ctx); {
	case err != nil:
	case in.namesMasters():
		access, err = in.access(ctx)
	case len(endpoints) == 0:
		err = in.misuse("%sname a master with --node, or use --local or --endpoints", lead)
	}
	return access, endpoints, err
}

func (in *invocation) access(ctx context.Context) (cluster.Access, error) {
	if !in.namesMasters() {
		return cluster.Access{}, in.misuse("name a master with --node, or use --local")
	}
	o := nodes.Options{
		User: in.text("ssh-user"), KeyFile: in.text("ssh-key"), ConfigFile: in.text("ssh-config"), Timeout: in.duration("ssh-timeout"),
		Jump: in.text("jump"), KnownHosts: in.text("known-hosts"), HostRoot: in.text("host-root"),
		Warn: func(message string) { in.out.Warn("%s", message) },
	}
	if in.command.name == "doctor" {
		o.ShellTimeout = o.Timeout
	}
	if terminal := in.out.Terminal(in.readsStdin()); terminal != nil {
		o.SudoPassword = func() (string, error) { return terminal.Secret(ctx, "Password for sudo on the masters") }
		o.Passphrase = func(file string) (string, error) { return terminal.Secret(ctx, "Passphrase for "+file) }
		o.TrustHost = func(host, fingerprint string) bool {
			return terminal.Confirm(ctx, fmt.Sprintf("%s is not a known host. Is its key %s?", host, fingerprint))
		}
	}
	if in.has("sudo-password-file") {
		text, err := os.ReadFile(in.text("sudo-password-file"))
		if err != nil {
			return cluster.Access{}, in.misuse("--sudo-password-file: %w", err)
		}
		line, _, _ := strings.Cut(strings.TrimPrefix(string(text), "\ufeff"), "\n")
		o.SudoPassword = func() (string, error) { return strings.TrimSuffix(line, "\r"), nil }
	}
	dialer, err := nodes.NewDialer(o)
	if err != nil {
		return cluster.Access{}, in.misuse("%w", err)
	}
	in.closers = append(in.closers, dialer.Close)
	return cluster.Access{
		Dialer: dialer, Platforms: all.Detectors(), Addresses: in.list("node"), Local: in.on("local"), Without: in.list("without"),
		Flags: in.retype(slices.Concat(accessOptions, commonOptions), "output"),
	}, nil
}
