package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/platform/all"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/internal/units"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

const sshGroup = "Reaching the masters"

// accessOptions say how to reach the masters.
type accessOptions struct {
	nodes            []string
	local            bool
	ssh              nodes.Options
	sudoPasswordFile string
	without          []string
	etcdUnit         string
	login            loginOptions
	// instead are the machines that a run is on, in place of --node and --local. also is one more, which hints must name.
	instead []string
	also    string
}

const sshTimeout = 10 * time.Second

func (o *accessOptions) flags() []flag {
	return append(o.flagsWithTimeout(sshTimeout), inGroup(sshGroup, o.login.flag())...)
}

func (o *accessOptions) flagsWithTimeout(timeout time.Duration) []flag {
	return inGroup(sshGroup,
		&cli.StringSliceFlag{Name: flagNode, Destination: &o.nodes, Validator: each(nodes.CheckAddress), Usage: "a master, as `[USER@]HOST[:PORT]`; the others are discovered"},
		&cli.BoolFlag{Name: flagLocal, Destination: &o.local, Usage: "use the master that this command runs on, without SSH"},
		&cli.StringFlag{Name: "ssh-user", Destination: &o.ssh.User, Usage: "connect as the SSH user `USER`"},
		&cli.StringFlag{Name: "ssh-key", Destination: &o.ssh.KeyFile, Usage: "connect with the SSH private key in `FILE`"},
		&cli.StringFlag{Name: "ssh-config", Destination: &o.ssh.ConfigFile, Usage: "read `FILE` instead of ~/.ssh/config"},
		&durationFlag{Name: "ssh-timeout", Destination: &o.ssh.Timeout, Value: timeout, Config: parseDuration, Usage: "fail if a connection does not answer for `DURATION`"},
		&cli.StringFlag{Name: "jump", Destination: &o.ssh.Jump, Usage: "connect through the jump host `[USER@]HOST[:PORT]`"},
		&cli.StringFlag{Name: "known-hosts", Destination: &o.ssh.KnownHosts, Usage: "check host keys against `FILE`"},
		&cli.StringFlag{Name: "sudo-password-file", Destination: &o.sudoPasswordFile, Usage: "read sudo's password from the first line of `FILE`"},
		&cli.StringFlag{Name: "host-root", Destination: &o.ssh.HostRoot, Usage: "`DIR` where the node's files are mounted, if commands run in a container"},
		&cli.StringFlag{Name: "etcd-unit", Destination: &o.etcdUnit, Validator: isUnitName, Usage: "use the etcd of the systemd `UNIT`, on hosts that have several"},
	)
}

func isUnitName(name string) error {
	if !units.IsName(withSuffix(name)) {
		return fmt.Errorf("%q is not a unit's name, such as etcd.service", name)
	}
	return nil
}

// withSuffix completes a unit's name as systemctl does.
func withSuffix(name string) string {
	if name == "" {
		return ""
	}
	return strings.TrimSuffix(name, ".service") + ".service"
}

func (o *accessOptions) withoutFlag() flag {
	return &cli.StringSliceFlag{Name: flagWithout, Destination: &o.without, Usage: "leave out the master `NAME`, which is lost or powered off; replace-member can bring it back later"}
}

func (o *accessOptions) access(ctx context.Context, in *invocation) (cluster.Access, error) {
	if !in.namesMasters() && len(o.instead) == 0 {
		return cluster.Access{}, in.misuse("name a master with --node, or use --local")
	}
	ssh := o.ssh
	ssh.Warn = func(message string) { in.out.Warn("%s", message) }
	if terminal := in.out.Terminal(in.readsStdin()); terminal != nil {
		ssh.SudoPassword = func() (string, error) { return terminal.Secret(ctx, "Password for sudo on the masters") }
		ssh.Passphrase = func(file string) (string, error) { return terminal.Secret(ctx, "Passphrase for "+file) }
		ssh.Answer = func(question string, echo bool) (string, error) { return terminal.Answer(ctx, question, echo) }
		ssh.Attach = terminal.Attach
		ssh.TrustHost = func(host, fingerprint string) bool {
			return terminal.Confirm(ctx, fmt.Sprintf("%s is not a known host. Is its key %s?", host, fingerprint))
		}
	}
	if o.sudoPasswordFile != "" {
		text, err := readText(o.sudoPasswordFile)
		if err != nil {
			return cluster.Access{}, in.misuse("--sudo-password-file: %w", err)
		}
		line, _, _ := strings.Cut(string(text), "\n")
		ssh.SudoPassword = func() (string, error) { return strings.TrimSuffix(line, "\r"), nil }
	}
	dialer, err := nodes.NewDialer(ssh)
	if err != nil {
		return cluster.Access{}, in.misuse("%w", err)
	}
	in.closers = append(in.closers, dialer.Close)
	access := cluster.Access{Dialer: dialer, Platforms: all.Detectors(withSuffix(o.etcdUnit)), Addresses: o.nodes, Local: o.local, Without: o.without, Flags: o.hintFlags(in, flagConfig, flagProfile)}
	if access.EtcdUser, access.EtcdPassword, err = o.login.credentials(ctx, in); err != nil {
		return cluster.Access{}, in.misuse("%w", err)
	}
	if len(o.instead) > 0 {
		access.Addresses, access.Local = o.instead, false
	}
	return access, nil
}

// nodeFlags is how a hint names the masters to start from.
func (o *accessOptions) nodeFlags(in *invocation) string {
	if len(o.instead) == 0 {
		return in.settings.only(flagNode, flagLocal).shellText()
	}
	flags := "--node " + shell.Quote(strings.Join(o.instead, ","))
	if o.local {
		flags += " --local=false"
	}
	return flags
}

// hintFlags is how a hint reaches the masters, followed by those of some other flags that were typed.
func (o *accessOptions) hintFlags(in *invocation, others ...string) string {
	words := []string{o.nodeFlags(in)}
	if o.also != "" {
		words = append(words, "--node", shell.Quote(o.also))
	}
	if len(o.instead) > 0 {
		others = slices.DeleteFunc(others, func(name string) bool { return name == flagWithout }) // Those hosts are no part of the run.
	}
	words = append(words, slices.Concat(in.settings.group(sshGroup).except(flagNode, flagLocal, flagUser), in.settings.only(append(others, flagUser)...)).shellText())
	return strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), " ")
}
