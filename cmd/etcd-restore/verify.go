package main

import (
	"context"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/changelog"
	"github.com/etcd-restore/etcd-restore/internal/ui"
)

func verifyCommand() command {
	return command{
		name: "verify", summary: "check a backup's checksums and database structure", argument: "BACKUP",
		help: "Reads every page of the database. Of a STORE it reads the newest backup, or with --all each one, and the whole change log. " +
			"It exits 3 at a fault. Without --identity, an encrypted backup's files are only checked against the digests in its manifest.",
		examples: []string{"verify ./backups", "verify ./backups --all", "verify snapshot.db.gz"},
		options:  slices.Concat([]option{{name: "all", kind: toggle, usage: "check every backup in the store, and go on past a damaged one"}}, openOptions),
		run: func(ctx context.Context, in *invocation) error {
			if in.on("all") {
				return verifyStore(ctx, in)
			}
			return withBackup(verifyBackup)(ctx, in)
		},
	}
}

func verifyBackup(ctx context.Context, in *invocation, b *backup.Backup) error {
	log, err := b.VerifyLog(ctx, in.out)
	in.out.Result(struct {
		backup.Brief
		Log *changelog.Check `json:"log,omitempty"`
	}{b.Brief(), log}, append(ui.Verified(b.Brief(), time.Now()), ui.LogCheck(log)...))
	return err
}

func verifyStore(ctx context.Context, in *invocation) error {
	o, err := in.openOptions(ctx)
	switch {
	case err != nil:
		return err
	case o.At.IsSet():
		return in.misuse("--all checks every backup, and --at or --revision one point of the change log; give one of them")
	case in.readsStdin():
		return in.misuse("--all goes with a store, which cannot come from standard input")
	}
	checked, err := backup.VerifyAll(ctx, o, in.out)
	if len(checked.Backups) > 0 {
		in.out.Result(checked, ui.StoreCheck(checked, time.Now()))
	}
	return err
}
