package main

import (
	"context"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/store"
	"github.com/etcd-restore/etcd-restore/internal/ui"
)

type pruneOptions struct {
	prune backup.PruneOptions
	store store.Options
	trust trustOptions
}

func pruneCommand() command {
	o := &pruneOptions{}
	return command{
		name: "prune", summary: "delete the backups that no rule keeps", argument: "STORE",
		help: "Applies the rules to each cluster in the store, and deletes uploads that were abandoned over a day ago. Also merges the change log's closed hours. " +
			"A cluster's newest good backup always stays, and is read back before anything is deleted. " +
			"The last backup before a large loss of data stays for seven days. Needs no key, and deletes no file that a backup or a follower did not write.",
		examples: []string{"prune ./backups --keep-last 24 --keep-daily 14 --dry-run", "prune s3://backups/prod --keep-within 30d"},
		flags:    append([]flag{dryRunFlag(&o.prune.DryRun), clusterFlag(&o.prune.Cluster), o.trust.anchorFlag(), storeTimeoutFlag(&o.store)}, keepFlags(&o.prune.Policy)...),
		run:      o.run,
	}
}

func (o *pruneOptions) run(ctx context.Context, in *invocation) (err error) {
	if o.prune.Trust, err = o.trust.trust(in); err != nil {
		return err
	}
	return in.withPath(ctx, o.store, func(path store.Path) error {
		pruning, err := backup.Prune(ctx, path, o.prune, in.out)
		if err == nil || pruning.Unfinished != nil {
			in.out.Result(pruning, ui.Pruning(pruning))
		}
		return err
	})
}
