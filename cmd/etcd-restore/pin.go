package main

import (
	"context"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/store"
	"github.com/etcd-restore/etcd-restore/internal/ui"
)

type pinOptions struct {
	remove, dryRun bool
	store          store.Options
	key            keyOptions
}

func pinCommand() command {
	o := &pinOptions{}
	return command{
		name: "pin", summary: "keep a backup from every prune", argument: "BACKUP", needsBackup: true,
		help:     "The backup stays until its pin is removed. " + aboutRecords + " Removing a pin needs no key.",
		examples: []string{"pin ./backups/20260301T020000Z-k7ib --node master-0", "pin ./backups/20260301T020000Z-k7ib --remove"},
		flags: slices.Concat([]flag{
			&cli.BoolFlag{Name: "remove", Destination: &o.remove, Usage: "remove the pin, so that the keep rules decide again"},
			dryRunFlag(&o.dryRun), o.key.signKeyFlag(), storeTimeoutFlag(&o.store),
		}, o.key.etcd.flags()),
		run: o.run,
	}
}

func (o *pinOptions) run(ctx context.Context, in *invocation) error {
	return in.withPath(ctx, o.store, func(path store.Path) (err error) {
		report := ui.Pin{DryRun: o.dryRun, Remove: o.remove}
		if o.remove {
			report.Entry, report.WasPinned, err = backup.Unpin(ctx, path, o.dryRun)
		} else {
			report.Entry, err = backup.Pin(ctx, path, o.key.keys(in), o.dryRun)
		}
		if err == nil {
			in.out.Result(report, report.Text())
		}
		return err
	})
}
