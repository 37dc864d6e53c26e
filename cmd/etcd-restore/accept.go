package main

import (
	"context"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/store"
	"github.com/etcd-restore/etcd-restore/internal/ui"
)

type acceptOptions struct {
	dryRun bool
	store  store.Options
	key    keyOptions
}

func acceptCommand() command {
	o := &acceptOptions{}
	return command{
		name: "accept", summary: "mark a suspect backup (one that looks wrong) as good", argument: "BACKUP", needsBackup: true,
		help:     "Use this command when a cluster really has become much smaller, or was emptied on purpose. Later backups are compared with this one. " + aboutRecords,
		examples: []string{"accept ./backups/20260301T020000Z-k7ib --node master-0"},
		flags:    append([]flag{dryRunFlag(&o.dryRun), o.key.signKeyFlag(), storeTimeoutFlag(&o.store)}, o.key.etcd.flags()...),
		run:      o.run,
	}
}

func (o *acceptOptions) run(ctx context.Context, in *invocation) error {
	return in.withPath(ctx, o.store, func(path store.Path) error {
		entry, err := backup.Accept(ctx, path, o.key.keys(in), o.dryRun)
		if err == nil {
			in.out.Result(entry, ui.Accepted(entry, o.dryRun))
		}
		return err
	})
}
