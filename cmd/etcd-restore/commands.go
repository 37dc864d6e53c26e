package main

import (
	"context"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/etcd-restore/etcd-restore/internal/ui"
)

// command is one verb of the program. Its flags fill in the options struct of which run is a method.
type command struct {
	name, summary string
	// argument names the arguments, in brackets if they are optional.
	argument string
	// needsBackup is true of a command whose BACKUP cannot be a whole store.
	needsBackup bool
	// needs is a flag that the command cannot do without.
	needs    string
	help     string
	examples []string
	flags    []flag
	// formats are the values of --output, if there are more than text and json.
	formats []string
	// readsObjects is true of the commands that read Kubernetes objects from a backup, and take flags as kubectl does.
	readsObjects bool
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
		{"Repair without a backup", []command{doctorCommand(), replaceMemberCommand(), recoverQuorumCommand(), defragCommand()}},
		{"Work with single objects", []command{getCommand(), diffCommand(), putBackCommand(), serveCommand()}},
		{"Manage backups", []command{listCommand(), inspectCommand(), verifyCommand(), drillCommand(), extractCommand(), pruneCommand(), pinCommand(), acceptCommand()}},
		{"See what has happened, and undo it", []command{followCommand(), historyCommand(), undoCommand()}},
		{"Set up", []command{completionCommand(), manCommand()}},
	}
}

func commands() (all []command) {
	for _, g := range commandGroups() {
		all = append(all, g.commands...)
	}
	return all
}

// settings describes the command's flags, with the common ones.
func (c command) settings() settings { return newInvocation(c, nil).settings }

// knownSettings has every command's settings, by name and alias. One configuration file serves all commands.
func knownSettings() map[string]*setting {
	known := map[string]*setting{}
	for _, c := range commands() {
		for _, s := range c.settings() {
			for _, name := range s.Names() {
				known[name] = s
			}
		}
	}
	return known
}

// execute parses a command line and runs it.
func execute(ctx context.Context, out *ui.UI, args []string) error {
	in, err := parseLine(ctx, out, args)
	if in == nil {
		return err
	}
	return in.run(ctx)
}

// parseLine returns no invocation if the line is wrong, or if the library has answered it, as it does --help.
func parseLine(ctx context.Context, out *ui.UI, args []string) (*invocation, error) {
	root := &cli.Command{
		Name: "etcd-restore", CustomRootCommandHelpTemplate: asTemplate(programHelp()),
		Version: currentVersion(), Writer: out.Stdout, ErrWriter: out.Stderr,
		EnableShellCompletion: true, ConfigureShellCompletionCommand: configureCompletion,
		// Without these two, the library would print a page of help over an error, and exit by itself.
		OnUsageError:   func(_ context.Context, _ *cli.Command, err error, _ bool) error { return err },
		ExitErrHandler: func(context.Context, *cli.Command, error) {},
		Action:         func(context.Context, *cli.Command) error { return errNoCommand },
	}
	var all []*invocation
	var chosen *invocation
	for _, c := range commands() {
		if c.run != nil {
			in := newInvocation(c, out)
			all = append(all, in)
			root.Commands = append(root.Commands, in.define(func() { chosen = in }))
		}
	}
	args = helpAlone(commandFirst(detachValues(args)))
	err := checkEmptyBools(args)
	if err == nil {
		err = root.Run(ctx, append([]string{"etcd-restore"}, args...))
	}
	// Only the command on the line has had its options filled in.
	out.JSON = slices.ContainsFunc(all, func(in *invocation) bool { return in.common.output == "json" })
	if err != nil {
		out.JSON = out.JSON || asksForJSON(args)
		return nil, usageError(root, args, err)
	}
	return chosen, nil
}

func (c command) synopsis() string {
	words := strings.Fields("etcd-restore " + c.name + " " + c.argument + " " + c.needs)
	if c.run != nil {
		words = append(words, "[FLAGS]")
	}
	return strings.Join(words, " ")
}
