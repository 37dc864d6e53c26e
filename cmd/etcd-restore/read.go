package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/ui"
)

var waiveOption = option{
	name: "waive", kind: list, usage: "go on although the check `NAME` finds a fault",
	check: func(name string) error {
		if !slices.Contains(checks.Waivable(), name) {
			return fmt.Errorf("%q cannot be waived; these can: %s", name, strings.Join(checks.Waivable(), ", "))
		}
		return nil
	},
}

func listCommand() command {
	return command{
		name: "list", summary: "list a store's backups, newest first", argument: "STORE",
		help:     "Reads only the manifests. A suspect backup is never chosen unasked.",
		examples: []string{"list ./backups"},
		run: func(_ context.Context, in *invocation) error {
			entries, err := backup.List(in.argument, in.out)
			if err == nil {
				in.out.Result(map[string]any{"backups": entries}, ui.Backups(entries, time.Now()))
			}
			return err
		},
	}
}

func inspectCommand() command {
	return command{
		name: "inspect", summary: "show what a backup holds", argument: "BACKUP", options: []option{waiveOption},
		help:     "Verifies the backup, and shows its time, revision, versions, members, nodes and objects by type.",
		examples: []string{"inspect ./backups", "inspect snapshot.db -o json"},
		run: withBackup(func(_ context.Context, in *invocation, b *backup.Backup) error {
			in.out.Result(b.Describe(), ui.Description(b.Describe(), time.Now()))
			return nil
		}),
	}
}

func verifyCommand() command {
	return command{
		name: "verify", summary: "check a backup's checksums and database structure", argument: "BACKUP", options: []option{waiveOption},
		help:     "Reads every page of the database. It exits 3 if the backup is at fault.",
		examples: []string{"verify ./backups", "verify snapshot.db.gz"},
		run: withBackup(func(_ context.Context, in *invocation, b *backup.Backup) error {
			in.out.Result(b.Brief(), ui.Verified(b.Brief(), time.Now()))
			return nil
		}),
	}
}

func extractCommand() command {
	extract := withBackup(func(ctx context.Context, in *invocation, b *backup.Backup) error {
		extraction, err := b.Extract(ctx, backup.ExtractOptions{Dir: in.text("to"), Format: in.text("format"), Master: in.text("master"), DryRun: in.on("dry-run")}, in.out)
		if err == nil {
			in.out.Result(extraction, ui.Extraction(extraction))
		}
		return err
	})
	return command{
		name: "extract", summary: "write a backup out as plain files, for stock tools", argument: "BACKUP",
		help: "Writes DIR/snapshot.db, and each master's files under DIR/files. It overwrites nothing.\n" +
			"With --format openshift it writes the two files that cluster-restore.sh reads.",
		examples: []string{"extract ./backups --to ./plain", "extract ./backups --to ./pair --format openshift --master master-0"},
		options: []option{
			{name: "to", usage: "write into `DIR`"},
			{name: "format", usage: "write the files as `plain|openshift`", standard: backup.FormatPlain, check: oneOf(backup.FormatPlain, backup.FormatOpenShift)},
			{name: "master", usage: "with --format openshift, take the static pod resources of `NAME`, where the script will run"},
			waiveOption, dryRunOption,
		},
		run: func(ctx context.Context, in *invocation) error {
			if !in.has("to") {
				return in.misuse("say where the files go with --to DIR")
			}
			return extract(ctx, in)
		},
	}
}

func withBackup(use func(context.Context, *invocation, *backup.Backup) error) func(context.Context, *invocation) error {
	return func(ctx context.Context, in *invocation) error {
		o := backup.OpenOptions{Location: in.argument, Stdin: in.out.Stdin, AllowNoChecksum: slices.Contains(in.list("waive"), checks.NoChecksum)}
		b, err := backup.Open(ctx, o, in.out)
		if err != nil {
			return err
		}
		defer b.Close()
		return use(ctx, in, b)
	}
}
