package main

import (
	"cmp"
	"context"
	"crypto/x509"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/ui"
	"github.com/etcd-restore/etcd-restore/internal/verbose"
)

// invocation is one use of a command: its arguments, and what all commands need. The command's own options are in its struct.
type invocation struct {
	command command
	// argument is the first, and more are the rest.
	argument string
	more     []string
	common   commonOptions
	settings settings
	out      *ui.UI
	// anchors are the CAs of the etcd that the command will change.
	anchors []*x509.Certificate
	// acting is set once the cluster may be changed.
	acting  bool
	closers []func() error
}

func newInvocation(c command, out *ui.UI) *invocation {
	in := &invocation{command: c, out: out}
	if c.run == nil {
		return in
	}
	for _, f := range slices.Concat(c.flags, in.common.flags(c.formats)) {
		s := &setting{flag: f}
		s.sources = in.sources(s)
		in.settings = append(in.settings, s)
	}
	in.settings.only(flagProfile)[0].settled = in.common.settleConfig
	return in
}

// define gives the command to the library, which fills in the options and then calls chosen.
func (in *invocation) define(chosen func()) *cli.Command {
	defined := &cli.Command{
		Name: in.command.name, Usage: in.command.summary, CustomHelpTemplate: asTemplate(in.command.helpText()),
		// Otherwise a backup named "help" would not be one.
		HideHelpCommand: true,
		OnUsageError: func(_ context.Context, _ *cli.Command, err error, _ bool) error {
			for _, s := range in.settings {
				err = cmp.Or(s.refused, err)
			}
			return err
		},
		Action: func(_ context.Context, parsed *cli.Command) error {
			args := in.withStore(parsed.Args().Slice())
			if err := in.form().checkArguments(args); err != nil {
				return in.withProfileAdvice(err, args)
			}
			if len(args) > 0 {
				in.argument, in.more = args[0], args[1:]
			}
			chosen()
			return nil
		},
	}
	// The library fills in the flags in this order, and the configuration file is a source for all the others.
	// The output format is next, since it applies to an error in any of them.
	for _, s := range slices.Concat(in.settings.only(flagConfig), in.settings.only(flagProfile), in.settings.only(flagOutput), in.settings.except(flagConfig, flagProfile, flagOutput)) {
		defined.Flags = append(defined.Flags, s)
	}
	return defined
}

func (in *invocation) run(ctx context.Context) error {
	defer func() {
		for _, closer := range in.closers {
			_ = closer()
		}
	}()
	if in.common.verbose {
		ctx = in.out.Verbose(ctx)
		verbose.Start(ctx, "program", "local", "version").Log(currentVersion() + " " + runtime.GOOS + "/" + runtime.GOARCH)
	}
	if in.common.profile != "" && in.changesCluster() {
		in.out.Note("Using the profile %s, from %s", in.common.profile, in.common.config.path)
	}
	if err := in.checkPlainKeys(); err != nil {
		return err
	}
	return in.advise(in.command.run(ctx, in))
}

// form is the command with the arguments that it takes now: with --prefix, there is no TYPE and no NAME.
func (in *invocation) form() command {
	c := in.command
	if in.hasPrefix() {
		c.argument, c.needs = strings.Join(strings.Fields(c.argument)[:c.backups()], " "), "--prefix PREFIX"
	}
	if in.isOn(flagAllProfiles) {
		c.argument, c.needs = "", dashed(flagAllProfiles)
	}
	return c
}

// backups is how many of the arguments, from the first, name a backup or a store.
func (c command) backups() int { return max(1, strings.Count(c.argument, "BACKUP")) }

func (c command) checkArguments(args []string) error {
	names := strings.Fields(c.argument)
	// A flag after -- must not pass for one more name.
	for strings.Contains(c.argument, "...") && len(names) < len(args) && !strings.HasPrefix(args[len(names)], "-") {
		names = append(names, names[len(names)-1])
	}
	if len(args) > len(names) && c.needs != "" {
		return fmt.Errorf("unexpected argument %q; the form is: %w", args[len(names)], outcome.Hint{Command: c.synopsis()})
	}
	if len(args) > len(names) {
		return fmt.Errorf("unexpected argument %q", args[len(names)])
	}
	for i, name := range names {
		// An unset variable must not pass for an argument that was left out.
		if given := i < len(args); given && args[i] == "" || !given && !strings.HasPrefix(name, "[") {
			return fmt.Errorf("%s needs a %s, as in: %w", c.name, strings.Trim(name, "[.]"), outcome.Command("etcd-restore %s", c.examples[0]))
		}
	}
	return nil
}

// typed reports whether any of the flags was on the command line.
func (in *invocation) typed(names ...string) bool { return len(in.settings.only(names...).typed()) > 0 }

// namesMasters reports whether --node or --local is in effect, from any source.
func (in *invocation) namesMasters() bool { return in.isOn(flagNode, flagLocal) }

// isOn reports whether any of the flags is in effect, from any source.
func (in *invocation) isOn(names ...string) bool {
	return slices.ContainsFunc(in.settings.only(names...), func(s *setting) bool { return s.IsSet() && s.Get() != false })
}

func (in *invocation) readsStdin() bool { return in.argument == "-" || slices.Contains(in.more, "-") }

func (in *invocation) misuse(format string, args ...any) error {
	return outcome.New(outcome.Usage, format, args...).Hint("see: %s", outcome.Command("etcd-restore %s --help", in.command.name))
}
