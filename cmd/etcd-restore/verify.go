package main

import (
	"context"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/changelog"
	"github.com/etcd-restore/etcd-restore/internal/ui"
)

type verifyOptions struct {
	all    bool
	source sourceOptions
}

func verifyCommand() command {
	o := &verifyOptions{}
	return command{
		name: "verify", summary: "check a backup's checksums and database structure", argument: "BACKUP",
		help: "Reads every page of the database. Given a STORE, reads the newest backup (or every backup, with --all) and the complete change log. " +
			"Exits 3 if it finds damage. Without --identity, an encrypted backup's files are only checked against the digests in its manifest.",
		examples: []string{"verify ./backups", "verify ./backups --all", "verify snapshot.db.gz"},
		flags: append([]flag{
			&cli.BoolFlag{Name: "all", Destination: &o.all, Usage: "check every backup in the store, and continue after a damaged one"},
		}, o.source.flags()...),
		run: o.run,
	}
}

func (o *verifyOptions) run(ctx context.Context, in *invocation) error {
	open, err := o.source.openOptions(ctx, in)
	if err != nil {
		return err
	}
	open.DigestsSuffice = true
	if o.all {
		return verifyStore(ctx, in, open)
	}
	b, err := backup.Open(ctx, open, in.out)
	if err != nil {
		return err
	}
	defer b.Close()
	log, err := b.VerifyLog(ctx, in.out)
	in.out.Result(struct {
		backup.Brief
		Log *changelog.Check `json:"log,omitempty"`
	}{b.Brief(), log}, append(ui.Verified(b.Brief(), time.Now()), ui.LogCheck(log)...))
	return err
}

func verifyStore(ctx context.Context, in *invocation, open backup.OpenOptions) error {
	switch {
	case open.At.IsSet():
		return in.misuse("--all checks every backup, and --at or --revision checks one point of the change log; give one of them")
	case in.readsStdin():
		return in.misuse("--all needs a store, which cannot come from standard input")
	}
	checked, err := backup.VerifyAll(ctx, open, in.out)
	if len(checked.Backups) > 0 {
		in.out.Result(checked, ui.StoreCheck(checked, time.Now()))
	}
	return err
}
