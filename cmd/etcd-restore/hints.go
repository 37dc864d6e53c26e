package main

import (
	"slices"
	"strconv"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/shell"
)

// shellText returns the settings that were on the command line, as they would be typed again.
func (all settings) shellText() string {
	var words []string
	for _, s := range all.typed() {
		name := dashed(s.name())
		switch {
		case s.name() == flagUser:
			user, _, _ := strings.Cut(s.typed[0], ":") // A password is never printed.
			words = append(words, name, shell.Quote(user))
		case s.repeats():
			for _, value := range s.typed {
				words = append(words, name, shell.Quote(value))
			}
		case s.TakesValue():
			words = append(words, name, shell.Quote(strings.Join(s.typed, ",")))
		case s.Get() == true:
			words = append(words, name)
		default:
			words = append(words, name+"=false")
		}
	}
	return strings.Join(words, " ")
}

// commandLine is this command with the given arguments, followed by words that are already shell text.
func (in *invocation) commandLine(arguments []string, rest ...string) string {
	return commandLine(in.command.name, arguments, rest...)
}

// otherCommand is another command on the same store, with the flags that it takes to read that.
func (in *invocation) otherCommand(name, rest string) string {
	return commandLine(name, []string{in.argument}, rest, slices.Concat(in.settings.group(storeGroup), in.settings.only(flagConfig, flagProfile)).shellText())
}

func commandLine(name string, arguments []string, rest ...string) string {
	words := []string{"etcd-restore", name}
	for _, argument := range arguments {
		if strings.HasPrefix(argument, "-") && argument != "-" {
			argument = "./" + argument
		}
		if argument != "" {
			words = append(words, shell.Quote(argument))
		}
	}
	return strings.TrimSpace(strings.Join(append(words, rest...), " "))
}

func (in *invocation) arguments() []string { return append([]string{in.argument}, in.more...) }

// accessFlags is how the operator named the masters.
func (in *invocation) accessFlags() string {
	return slices.Concat(in.settings.group(sshGroup), in.settings.only(flagWithout, flagConfig, flagProfile)).shellText()
}

// commandAsTyped has no --yes, so that whoever follows a hint sees the new plan and is asked.
func (in *invocation) commandAsTyped() string {
	return in.commandLine(in.arguments(), in.settings.except(flagDryRun, flagYes, flagOutput).shellText())
}

// sameCommand names the backup and the revision that a dry run chose, if any, since a store and the clock move on.
func (in *invocation) sameCommand(chosen *backup.Brief) string {
	return in.commandOn(chosen, in.more, in.settings)
}

// commandOn is sameCommand with other arguments after the backup, and with only some of the flags.
func (in *invocation) commandOn(chosen *backup.Brief, more []string, flags settings) string {
	location := in.argument
	if chosen != nil {
		location = chosen.Location
	}
	var words []string
	if chosen != nil && chosen.Replayed != nil {
		words = append(words, dashed(flagRevision), strconv.FormatInt(chosen.Revision, 10))
	}
	words = append(words, flags.except(flagDryRun, flagYes, flagOutput, flagAt, flagRevision).shellText())
	return in.commandLine(append([]string{location}, more...), words...)
}

// commandFor is the command as it was typed, with one backup in place of a store. It has no --yes,
// so that whoever follows it sees the plan for that backup and is asked.
func (in *invocation) commandFor(named, location string) string {
	arguments := in.arguments()
	arguments[max(slices.Index(arguments, named), 0)] = location
	// The URLs may hold a secret, and a drill of an older backup must not end the alert on the newest.
	return in.commandLine(arguments, in.settings.except(flagYes, flagPushgateway, flagMetricsFile, flagHeartbeat).shellText())
}

// etcdFlags is how the operator named the masters and the endpoints.
func (in *invocation) etcdFlags() string {
	return slices.Concat(in.settings.group(sshGroup), in.settings.group(etcdGroup), in.settings.only(flagConfig, flagProfile)).shellText()
}
