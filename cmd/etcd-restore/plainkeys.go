package main

import (
	"errors"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/shell"
)

// objectFlags mean nothing for plain keys.
var objectFlags = []string{
	flagNamespace, flagAllNamespaces, flagSelector, flagKubeconfig, flagContext,
	"type", "show-churn", "show-managed-fields", "to-namespace", flagEncryptionConfig, "etcd-prefix",
}

func prefixFlag(prefix *string) flag {
	return &cli.StringFlag{Name: flagPrefix, Destination: prefix, Usage: "work on the plain keys that start with `PREFIX`, in place of Kubernetes objects"}
}

// hasPrefix reports whether --prefix is in effect, from any source.
func (in *invocation) hasPrefix() bool {
	return slices.ContainsFunc(in.settings.only(flagPrefix), (*setting).IsSet)
}

// checkPlainKeys refuses what would seem to narrow the keys, and would not.
func (in *invocation) checkPlainKeys() error {
	if stray := in.settings.only(objectFlags...).typed(); in.hasPrefix() && len(stray) > 0 {
		return in.misuse("%s is for Kubernetes objects, and --prefix is for plain keys; give only one of them", dashed(stray[0].name()))
	}
	if stray := in.settings.only(in.command.idleWithPrefix()...).typed(); in.hasPrefix() && len(stray) > 0 {
		return in.misuse("%s has no effect with --prefix, which lists every write and no value; leave it out", dashed(stray[0].name()))
	}
	return nil
}

// idleWithPrefix names the flags that only this command has no use for with plain keys.
func (c command) idleWithPrefix() []string {
	if c.name != "history" {
		return nil
	}
	return []string{"limit", "objects", "fields", "show-secrets"}
}

func (in *invocation) noteHiddenValues() {
	in.out.Note("Values may be secrets, so they are hidden; --show-secrets prints them.")
}

// suggestPrefix gives the error about a backup with no Kubernetes the same command for plain keys.
func (in *invocation) suggestPrefix(err error) []outcome.Hint {
	data, found := errors.AsType[backup.NoKubernetesError](err)
	if !found {
		return nil
	}
	for _, top := range data.Keys.Top(len(data.Keys)) {
		// A command with other prefixes could not be copied from a terminal, or would not be parsed.
		if prefix := string(top.Prefix); prefix == top.Prefix.String() && prefix[0] != '-' {
			words := []string{dashed(flagPrefix), shell.Quote(prefix)}
			if in.command.name == "put-back" && !in.namesMasters() && !in.settings.only(flagEndpoints)[0].IsSet() {
				words = append(words, dashed(flagEndpoints), "URL")
			}
			flags := in.settings.except(objectFlags...).except(in.command.idleWithPrefix()...).except(flagYes, flagOutput, "overwrite")
			command := in.commandLine(in.arguments()[:min(len(in.arguments()), in.command.backups())], append(words, flags.shellText())...)
			return []outcome.Hint{outcome.Hintf("for plain keys, name a prefix, as in: %s", outcome.Hint{Command: command})}
		}
	}
	return []outcome.Hint{outcome.Hintf("check that this is the right backup; --prefix reads plain keys")}
}
