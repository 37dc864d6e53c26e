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
	// argument names the one argument, in brackets if it is optional.
	argument string
	help     string
	examples []string
	options  []option
	run      func(context.Context, *invocation) error
}

func commands() []command {
	return []command{
		backupCommand(), restoreCommand(),
		listCommand(), inspectCommand(), verifyCommand(), extractCommand(),
		statusCommand(), resumeCommand(), rollbackCommand(), cleanupCommand(),
	}
}

const overview = `BACKUP is a backup's folder, an etcd snapshot file (also compressed or archived, or - for
standard input), or a STORE, which means its newest backup that is not suspect.

Every flag can also come from a variable, such as ETCD_RESTORE_SSH_USER, or from --config.

Examples:
  etcd-restore backup --node master-0 --to ./backups
  etcd-restore restore ./backups --node master-0 --dry-run
  etcd-restore restore ./backups --node master-0

Exit codes:
  0  done
  1  failed; the cluster is as it was
  2  wrong usage
  3  a check refused, or found a fault; nothing was changed
  4  stopped part-way: run resume or rollback
  5  the data is restored, and a finishing step is not done: run resume`

// execute parses a command line and runs it.
func execute(ctx context.Context, out *ui.UI, args []string) error {
	started := false
	root := &cli.Command{
		Name: "etcd-restore", Usage: "back up a Kubernetes control plane, and bring it back", UsageText: "etcd-restore COMMAND [ARGUMENT] [FLAGS]",
		Description: overview, Version: currentVersion(), Writer: out.Stdout, ErrWriter: out.Stderr,
		EnableShellCompletion: true,
		ConfigureShellCompletionCommand: func(c *cli.Command) {
			c.Hidden, c.Usage = false, "print a completion script for bash, zsh, fish or pwsh"
		},
		OnUsageError:   passOn,
		ExitErrHandler: func(context.Context, *cli.Command, error) {},
		Action: func(_ context.Context, root *cli.Command) error {
			if !root.Args().Present() {
				return errors.New("no command was given")
			}
			return outcome.New(outcome.Usage, "%q is not a command", root.Args().First()).
				Hint("perhaps you meant %s; see them all with: etcd-restore --help", cli.SuggestCommand(root.Commands, root.Args().First()))
		},
	}
	for _, c := range commands() {
		root.Commands = append(root.Commands, c.define(func(ctx context.Context, parsed *cli.Command) error {
			in, err := newInvocation(c, parsed, out)
			if err != nil {
				return err
			}
			started = true
			defer in.close()
			return c.run(ctx, in)
		}))
	}
	args = commandFirst(args)
	err := root.Run(ctx, append([]string{"etcd-restore"}, args...))
	if err == nil || started || errors.As(err, new(*outcome.Error)) {
		return err
	}
	out.JSON = out.JSON || asksForJSON(args)
	help := "etcd-restore --help"
	if len(args) > 0 && root.Command(args[0]) != nil {
		help = "etcd-restore " + args[0] + " --help"
	}
	return (&outcome.Error{Code: outcome.Usage, Err: reword(err)}).Hint("see: %s", help)
}

// passOn keeps the library from printing a page of help over the error.
func passOn(_ context.Context, _ *cli.Command, err error, _ bool) error { return err }

func reword(err error) error {
	if name, ok := strings.CutPrefix(err.Error(), "flag provided but not defined: -"); ok {
		return errors.New("this command has no flag " + dashed(name))
	}
	return err
}

func (c command) define(action cli.ActionFunc) *cli.Command {
	defined := &cli.Command{
		Name: c.name, Usage: c.summary, Action: action, OnUsageError: passOn,
		UsageText:   strings.Join(strings.Fields("etcd-restore "+c.name+" "+c.argument+" [FLAGS]"), " "),
		Description: c.help + "\n\nExamples:\n  etcd-restore " + strings.Join(c.examples, "\n  etcd-restore "),
		// Otherwise a backup named "help" would not be one.
		HideHelpCommand: true,
	}
	for _, o := range c.allOptions() {
		defined.Flags = append(defined.Flags, o.flag())
	}
	return defined
}

func (c command) allOptions() []option { return slices.Concat(c.options, commonOptions) }

// commandFirst moves the command's name ahead of any flags, so that they work on either side of it.
func commandFirst(args []string) []string {
	known := knownOptions()
	for i := 0; i < len(args) && args[i] != "--"; i++ {
		if !strings.HasPrefix(args[i], "-") {
			return slices.Concat(args[i:i+1], args[:i], args[i+1:])
		}
		if o, ok := known[strings.TrimLeft(args[i], "-")]; ok && o.kind != toggle {
			i++
		}
	}
	return args
}

// asksForJSON looks for the output flag in a line that could not be parsed.
func asksForJSON(args []string) bool {
	for i, arg := range args {
		name, value, joined := strings.Cut(arg, "=")
		if !joined && i+1 < len(args) {
			value = args[i+1]
		}
		if value == "json" && strings.HasPrefix(name, "-") && knownOptions()[strings.TrimLeft(name, "-")].name == "output" {
			return true
		}
	}
	return false
}
