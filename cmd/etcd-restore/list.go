package main

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/changelog"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/internal/store"
	"github.com/etcd-restore/etcd-restore/internal/ui"
)

type listOptions struct {
	maxAge         time.Duration
	allProfiles    bool
	cluster, label string
	trust          trustOptions
	store          store.Options
}

func listCommand() command { return new(listOptions).command() }

func (o *listOptions) command() command {
	return command{
		name: "list", summary: "list a store's backups, and the ranges of its change log", argument: "STORE",
		help: "Reads only manifests and names, and needs no key. " + aboutSuspect + " Such a backup is never chosen automatically. " +
			"The list also shows which backups are kept because data was lost after them.",
		examples: []string{"list ./backups", "list s3://backups/prod --max-age 2h", "list --all-profiles --max-age 2h"},
		flags: slices.Concat([]flag{
			&durationFlag{Name: "max-age", Destination: &o.maxAge, Config: parseDuration, Usage: "exit 3 if a cluster's newest good backup is older than `DURATION`; with --all-profiles, also on any other fault"},
			&cli.BoolFlag{Name: flagAllProfiles, Destination: &o.allProfiles, Usage: "in place of STORE, show one line for each cluster of each profile"},
			labelFlag(&o.label), clusterFlag(&o.cluster), storeTimeoutFlag(&o.store),
		}, o.trust.flags()),
		run: o.run,
	}
}

func (o *listOptions) run(ctx context.Context, in *invocation) error {
	if o.allProfiles {
		return listFleet(ctx, in)
	}
	trust, err := o.trust.trust(in)
	if err != nil {
		return err
	}
	return in.withPath(ctx, o.store, func(path store.Path) error {
		entries, err := backup.List(ctx, path, trust, in.out)
		// A schedule that has never run has made no folder either.
		if (errors.Is(err, fs.ErrNotExist) || errors.Is(err, store.ErrNoBucket)) && o.maxAge > 0 {
			return errors.Join(backup.CheckAge(nil, trust, 0, time.Now()), err)
		}
		if err == nil {
			entries, err = backup.OfCluster(entries, o.cluster)
		}
		if err != nil {
			return err
		}
		log, err := changelog.Read(ctx, path, trust, in.out)
		if err != nil {
			return err
		}
		ranges := log.Ranges(backup.Bases(entries))
		if in.typed(flagLabel) {
			if entries, err = backup.WithLabel(entries, o.label); err != nil {
				return err
			}
		}
		in.out.Result(map[string]any{"backups": entries, "ranges": ranges}, append(ui.Backups(entries, time.Now()), ui.Ranges(ranges)...))
		if len(entries) == 0 {
			in.out.Note("The store holds no backup; take one with: %s", backupInto(path))
		}
		if o.maxAge > 0 {
			return backup.CheckAge(entries, trust, o.maxAge, time.Now())
		}
		return nil
	})
}

func backupInto(path store.Path) outcome.Hint {
	hint := outcome.Command("etcd-restore backup --to %s --node MASTER", shell.Quote(path.String()))
	if path.OnDisk() == "" {
		hint.Command += " --recipient KEY"
	}
	return hint
}
