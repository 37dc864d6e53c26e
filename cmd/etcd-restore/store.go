package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/changelog"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/internal/store"
	"github.com/etcd-restore/etcd-restore/internal/ui"
)

const keepGroup = "What to keep; a backup stays if any rule wants it"

var keepOptions = []option{
	{group: keepGroup, name: "keep-last", usage: "the `N` newest", check: isCount},
	{group: keepGroup, name: "keep-within", usage: "all from the `DURATION` before the newest, such as 48h or 30d", check: isRetention},
	{group: keepGroup, name: "keep-hourly", usage: "the newest of each of `N` hours that have one", check: isCount},
	{group: keepGroup, name: "keep-daily", usage: "the same for `N` days, in UTC", check: isCount},
	{group: keepGroup, name: "keep-weekly", usage: "the same for `N` weeks", check: isCount},
	{group: keepGroup, name: "keep-monthly", usage: "the same for `N` months", check: isCount},
	{group: keepGroup, name: "keep-log", usage: "the last `DURATION` of the change log (default: since the oldest backup that stays, up to 7d)", check: isRetention},
}

var ambiguousTime = regexp.MustCompile(`^[\d.]+$|(^|[^h\d.])[\d.]+m([^s]|$)`)

// isRetention refuses what would delete far more than was meant: elsewhere 30 is days, and 6m is months.
func isRetention(value string) error {
	if ambiguousTime.MatchString(value) {
		return fmt.Errorf("%q could be read in several ways; give hours, days or weeks, such as 12h, 30d or 26w", value)
	}
	return isDuration(value)
}

func (in *invocation) policy() backup.Policy {
	return backup.Policy{
		Last: in.count("keep-last"), Within: in.duration("keep-within"), Log: in.duration("keep-log"),
		Hourly: in.count("keep-hourly"), Daily: in.count("keep-daily"), Weekly: in.count("keep-weekly"), Monthly: in.count("keep-monthly"),
	}
}

func withPath(use func(context.Context, *invocation, store.Path) error) func(context.Context, *invocation) error {
	return func(ctx context.Context, in *invocation) error {
		path, err := backup.Locate(ctx, in.argument, in.storeOptions())
		if err != nil {
			return err
		}
		err = use(ctx, in, path)
		// A path that is not there is refused, as by the commands that open a backup.
		if failure, ok := errors.AsType[*fs.PathError](err); ok && errors.Is(err, fs.ErrNotExist) && failure.Path == path.OnDisk() {
			refusal := outcome.Of(err)
			refusal.Code = outcome.Refused
			return &refusal
		}
		return err
	}
}

func listCommand() command {
	return command{
		name: "list", summary: "list a store's backups, and the ranges of its change log", argument: "STORE",
		help:     "Reads only manifests and names, and needs no key. A suspect backup is never chosen automatically. It says which backups stay because of a loss.",
		examples: []string{"list ./backups", "list s3://backups/prod --max-age 2h"},
		options: []option{
			{name: "max-age", usage: "exit 3 if a cluster's newest good backup is older than `DURATION`", check: isDuration},
			clusterOption, storeTimeoutOption,
		},
		run: withPath(runList),
	}
}

func runList(ctx context.Context, in *invocation, path store.Path) error {
	entries, err := backup.List(ctx, path, in.out)
	// A schedule that has never run has made no folder either.
	if (errors.Is(err, fs.ErrNotExist) || errors.Is(err, store.ErrNoBucket)) && in.has("max-age") {
		return errors.Join(backup.CheckAge(nil, 0, time.Now()), err)
	}
	if err == nil {
		entries, err = backup.OfCluster(entries, in.text("cluster"))
	}
	if err != nil {
		return err
	}
	log, err := changelog.Read(ctx, path, in.out)
	if err != nil {
		return err
	}
	ranges := log.Ranges(backup.Bases(entries))
	in.out.Result(map[string]any{"backups": entries, "ranges": ranges}, append(ui.Backups(entries, time.Now()), ui.Ranges(ranges)...))
	if len(entries) == 0 {
		in.out.Note("The store holds no backup; take one with: %s", backupInto(path))
	}
	if in.has("max-age") {
		return backup.CheckAge(entries, in.duration("max-age"), time.Now())
	}
	return nil
}

func backupInto(path store.Path) string {
	command := "etcd-restore backup --to " + shell.Quote(path.String()) + " --node MASTER"
	if path.OnDisk() == "" {
		command += " --recipient KEY"
	}
	return command
}

func pruneCommand() command {
	return command{
		name: "prune", summary: "delete the backups that no rule keeps", argument: "STORE",
		help: "Applies the rules to each cluster in the store, and clears uploads that were abandoned over a day ago. " +
			"A cluster's newest good backup always stays, and is read back before anything is deleted. " +
			"The last backup before a large loss stays for seven days. It needs no key, and deletes no file that a backup did not write.",
		examples: []string{"prune ./backups --keep-last 24 --keep-daily 14 --dry-run", "prune s3://backups/prod --keep-within 30d"},
		options:  slices.Concat([]option{dryRunOption, clusterOption, storeTimeoutOption}, keepOptions),
		run: withPath(func(ctx context.Context, in *invocation, path store.Path) error {
			pruning, err := backup.Prune(ctx, path, backup.PruneOptions{Policy: in.policy(), Cluster: in.text("cluster"), DryRun: in.on("dry-run")}, in.out)
			if err == nil || pruning.Unfinished != nil {
				in.out.Result(pruning, ui.Pruning(pruning))
			}
			return err
		}),
	}
}

func acceptCommand() command {
	return command{
		name: "accept", summary: "let a suspect backup count as good", argument: "BACKUP",
		help:     "Use it when a cluster really has shrunk, or was emptied on purpose. Later backups are compared with this one.",
		examples: []string{"accept ./backups/20260301T020000Z-k7ib"},
		options:  []option{dryRunOption, storeTimeoutOption},
		run: withPath(func(ctx context.Context, in *invocation, path store.Path) error {
			entry, err := backup.Accept(ctx, path, in.on("dry-run"))
			if err == nil {
				in.out.Result(entry, ui.Accepted(entry, in.on("dry-run")))
			}
			return err
		}),
	}
}
