package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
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
	help     string
	examples []string
	options  []option
	run      func(context.Context, *invocation) error
}

func commands() []command {
	return []command{
		backupCommand(), restoreCommand(), followCommand(), historyCommand(),
		doctorCommand(), replaceMemberCommand(), recoverQuorumCommand(),
		getCommand(), diffCommand(), putBackCommand(),
		listCommand(), inspectCommand(), verifyCommand(), extractCommand(), drillCommand(), pruneCommand(), acceptCommand(),
		statusCommand(), resumeCommand(), rollbackCommand(), cleanupCommand(), manualCommand(),
	}
}

const purpose = "back up a Kubernetes control plane, and bring it back"

const overview = `STORE is a folder, or a URL of s3://, gs:// or azblob://. BACKUP is one backup in it, an etcd
snapshot file (also compressed or archived, or - for standard input), or a STORE, which means
its newest backup that is not suspect.
With --at or --revision, it is a point in the STORE's change log.

Every flag can also come from a variable, such as ETCD_RESTORE_SSH_USER, or from --config.

Examples:
  etcd-restore backup --node master-0 --to ./backups
  etcd-restore doctor --node master-0
  etcd-restore put-back ./backups -n shop --node master-0
  etcd-restore restore ./backups --node master-0 --dry-run
  etcd-restore restore ./backups --node master-0

Exit codes:
  0  done
  1  failed; the cluster is as it was
  2  wrong usage
  3  a check refused, or found a fault; nothing was changed
  4  stopped part-way: run resume or rollback, or put-back again
  5  the data is restored, and a finishing step is not done: run resume`

// execute parses a command line and runs it.
func execute(ctx context.Context, out *ui.UI, args []string) error {
	started := false
	root := &cli.Command{
		Name: "etcd-restore", Usage: purpose, UsageText: "etcd-restore COMMAND [ARGUMENT] [FLAGS]",
		Description: overview, Version: currentVersion(), Writer: out.Stdout, ErrWriter: out.Stderr,
		EnableShellCompletion: true,
		ConfigureShellCompletionCommand: func(c *cli.Command) {
			c.Hidden, c.Usage = false, "print a completion script for bash, zsh, fish or pwsh"
			c.Command("bash").Action = func(context.Context, *cli.Command) error {
				_, err := io.WriteString(out.Stdout, bashCompletion())
				return err
			}
		},
		OnUsageError:   passOn,
		ExitErrHandler: func(context.Context, *cli.Command, error) {},
		Action:         func(context.Context, *cli.Command) error { return errNoCommand },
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

var errNoCommand = errors.New("no command was given")

// usageError names an unknown command ahead of its flags, which are then unknown too.
func usageError(root *cli.Command, args []string, err error) error {
	switch {
	case len(args) == 0 || strings.HasPrefix(args[0], "-") || args[0] == "help":
		return outcome.New(outcome.Usage, "%w", reword(err)).Hint("see: etcd-restore --help")
	case root.Command(args[0]) == nil:
		return outcome.New(outcome.Usage, "%q is not a command", args[0]).
			Hint("perhaps you meant %s; see them all with: etcd-restore --help", cli.SuggestCommand(root.Commands, args[0]))
	}
	return outcome.New(outcome.Usage, "%w", reword(err)).Hint("see: etcd-restore %s --help", args[0])
}

// passOn keeps the library from printing a page of help over the error.
func passOn(_ context.Context, _ *cli.Command, err error, _ bool) error { return err }

var (
	repeatedFlag    = regexp.MustCompile(`for flag -(\S+): can't duplicate this flag$`)
	toggleWithValue = regexp.MustCompile(`for flag -(\S+): parse error$`)
)

func reword(err error) error {
	if match := repeatedFlag.FindStringSubmatch(err.Error()); match != nil {
		return fmt.Errorf("%s is given more than once", dashed(match[1]))
	}
	if match := toggleWithValue.FindStringSubmatch(err.Error()); match != nil {
		return fmt.Errorf("%s takes no value", dashed(match[1]))
	}
	if name, ok := strings.CutPrefix(err.Error(), "flag provided but not defined: -"); ok {
		return errors.New("this command has no flag " + dashed(name))
	}
	return err
}

func (c command) define(action cli.ActionFunc) *cli.Command {
	defined := &cli.Command{
		Name: c.name, Usage: c.summary, Action: action, OnUsageError: passOn,
		UsageText:   c.synopsis(),
		Description: c.help + "\n\nExamples:\n  etcd-restore " + strings.Join(c.examples, "\n  etcd-restore "),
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
	all := slices.Clone(c.options)
	for _, common := range commonOptions {
		if !slices.ContainsFunc(c.options, func(o option) bool { return o.name == common.name }) {
			all = append(all, common)
		}
	}
	return all
}

func (c command) synopsis() string {
	return strings.Join(strings.Fields("etcd-restore "+c.name+" "+c.argument+" [FLAGS]"), " ")
}
