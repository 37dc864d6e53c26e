package main

import (
	"errors"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/etcd-restore/etcd-restore/internal/outcome"
)

var errNoCommand = errors.New("no command was given")

// usageError names an unknown command ahead of its flags, which are then unknown too.
func usageError(root *cli.Command, args []string, err error) error {
	switch {
	case len(args) == 0 || strings.HasPrefix(args[0], "-") || args[0] == "help":
		return outcome.New(outcome.Usage, "%w", reword(err)).Hint("see: %s", outcome.Command("etcd-restore --help"))
	case root.Command(args[0]) == nil:
		return outcome.New(outcome.Usage, "%q is not a command", args[0]).
			Hint("perhaps you meant %s; see them all with: %s", cli.SuggestCommand(root.Commands, args[0]), outcome.Command("etcd-restore --help"))
	}
	failure := outcome.New(outcome.Usage, "%w", reword(err))
	if near := nearFlag(root.Command(args[0]), err); near != "" {
		return failure.Hint("perhaps you meant %s; see: %s", near, outcome.Command("etcd-restore %s --help", args[0]))
	}
	return failure.Hint("see: %s", outcome.Command("etcd-restore %s --help", args[0]))
}

const unknownFlag = "flag provided but not defined: -"

// nearFlag returns the flag that an unknown one may be a typo for. The library always finds one, however different.
func nearFlag(command *cli.Command, err error) string {
	const alike = 3 // letters at the start
	name, unknown := strings.CutPrefix(err.Error(), unknownFlag)
	if near := cli.SuggestFlag(command.Flags, name, true); unknown && len(name) >= alike && strings.HasPrefix(near, "--"+name[:alike]) {
		return near
	}
	return ""
}

func reword(err error) error {
	if name, ok := strings.CutPrefix(err.Error(), unknownFlag); ok {
		return errors.New("this command has no flag " + dashed(name))
	}
	return err
}
