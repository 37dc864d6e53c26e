package main

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/ui"
)

// command is one verb of the program.
type command struct {
	name, summary string
	// argument names the arguments, in brackets if they are optional.
	argument string
	// needs is a flag that the command cannot do without.
	needs    string
	help     string
	examples []string
	options  []option
	// run is nil if the library supplies the command.
	run func(context.Context, *invocation) error
}

// commandGroup is the commands for one job.
type commandGroup struct {
	title    string
	commands []command
}

func commandGroups() []commandGroup {
	return []commandGroup{
		{"Back up and restore", []command{backupCommand(), restoreCommand()}},
		{"See, finish or undo a run", []command{statusCommand(), resumeCommand(), rollbackCommand(), cleanupCommand()}},
		{"Repair without a backup", []command{doctorCommand(), replaceMemberCommand(), recoverQuorumCommand()}},
		{"Work with single objects", []command{getCommand(), diffCommand(), putBackCommand()}},
		{"Look after backups", []command{listCommand(), inspectCommand(), verifyCommand(), drillCommand(), extractCommand(), pruneCommand(), acceptCommand()}},
		{"Keep a change log", []command{followCommand(), historyCommand()}},
		{"Set up", []command{completionCommand(), manualCommand()}},
	}
}

func commands() (all []command) {
	for _, g := range commandGroups() {
		all = append(all, g.commands...)
	}
	return all
}

// execute parses a command line and runs it.
func execute(ctx context.Context, out *ui.UI, args []string) error {
	started := false
	root := &cli.Command{
		Name: "etcd-restore", CustomRootCommandHelpTemplate: asTemplate(programHelp()),
		Version: currentVersion(), Writer: out.Stdout, ErrWriter: out.Stderr,
		EnableShellCompletion: true, ConfigureShellCompletionCommand: configureCompletion,
		OnUsageError:   passOn,
		ExitErrHandler: func(context.Context, *cli.Command, error) {},
		Action:         func(context.Context, *cli.Command) error { return errNoCommand },
	}
	for _, c := range commands() {
		if c.run == nil {
			continue
		}
		root.Commands = append(root.Commands, c.define(func(ctx context.Context, parsed *cli.Command) error {
			in, err := newInvocation(c, parsed, out)
			if err != nil {
				return err
			}
			started = true
			defer in.close()
			return in.advise(c.run(ctx, in))
		}))
	}
	args = helpAlone(commandFirst(detachValues(args)))
	err := checkToggles(args)
	if err == nil {
		err = root.Run(ctx, append([]string{"etcd-restore"}, args...))
	}
	if err == nil || started || errors.As(err, new(*outcome.Error)) {
		return err
	}
	out.JSON = out.JSON || asksForJSON(args)
	return usageError(root, args, err)
}

func (c command) define(action cli.ActionFunc) *cli.Command {
	defined := &cli.Command{
		Name: c.name, Usage: c.summary, Action: action, OnUsageError: passOn,
		CustomHelpTemplate: asTemplate(c.helpText()),
		// Otherwise a backup named "help" would not be one.
		HideHelpCommand: true,
		// An option splits its own values, if it is of a kind that does.
		DisableSliceFlagSeparator: true,
	}
	for _, o := range c.allOptions() {
		defined.Flags = append(defined.Flags, o.flag())
	}
	return defined
}

// allOptions lets a command's own option take the place of a common one.
func (c command) allOptions() []option {
	if c.run == nil {
		return nil
	}
	all := slices.Clone(c.options)
	for _, common := range commonOptions {
		if !slices.ContainsFunc(c.options, func(o option) bool { return o.name == common.name }) {
			all = append(all, common)
		}
	}
	return all
}

func (c command) synopsis() string {
	words := strings.Fields("etcd-restore " + c.name + " " + c.argument + " " + c.needs)
	if c.run != nil {
		words = append(words, "[FLAGS]")
	}
	return strings.Join(words, " ")
}
