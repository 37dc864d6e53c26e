package main

import (
	"context"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/ui"
)

func backupCommand() command {
	return command{
		name: "backup", summary: "take a backup, and print where it is",
		help: "Stores a verified snapshot from a healthy member, with each master's manifests, certificates and\n" +
			"configuration. With --endpoints alone it stores the snapshot only. A backup holds every Secret and\nthe cluster's CA keys.",
		examples: []string{
			"backup --node master-0 --to ./backups",
			"backup --local --to /var/backups/etcd",
			"backup --endpoints https://10.0.0.1:2379 --cacert ca.crt --cert client.crt --key client.key --to ./backups",
		},
		options: slices.Concat([]option{
			{name: "to", usage: "put the backup in a folder of its own under `STORE`"},
			{name: "stall-timeout", usage: "give up if etcd sends nothing for `TIME`", standard: "30s", check: isDuration},
			waiveOption, dryRunOption,
		}, accessOptions, endpointOptions),
		run: runBackup,
	}
}

func runBackup(ctx context.Context, in *invocation) (err error) {
	o := backup.TakeOptions{Store: in.text("to"), Stall: in.duration("stall-timeout"), Tool: currentVersion(), Waive: in.list("waive")}
	if o.Store == "" {
		return in.misuse("say where the backup goes with --to STORE")
	}
	if o.Endpoints, err = in.endpoints(ctx); err != nil {
		return err
	}
	if in.namesMasters() {
		if o.Access, err = in.access(ctx); err != nil {
			return err
		}
	} else if len(o.Endpoints) == 0 {
		return in.misuse("name a master with --node, or use --local or --endpoints")
	}
	prepared, err := backup.Prepare(ctx, o, in.out)
	if err != nil {
		return err
	}
	defer prepared.Close()
	if in.on("dry-run") {
		in.out.Result(prepared, ui.BackupPlan(prepared))
		return nil
	}
	entry, err := prepared.Take(ctx)
	if err == nil {
		in.out.Result(entry, in.out.Path(entry.Location))
	}
	return err
}
