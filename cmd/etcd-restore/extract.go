package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/ui"
)

type extractOptions struct {
	extract backup.ExtractOptions
	source  sourceOptions
}

func extractCommand() command {
	o := &extractOptions{}
	return command{
		name: "extract", summary: "write a backup out as plain files, for other tools", argument: "BACKUP", needs: "--to DIR",
		help: "Writes DIR/snapshot.db, and each master's files under DIR/files. Overwrites nothing. " +
			"With --format openshift, writes the two files that cluster-restore.sh reads. " +
			"With --raise-revision, the snapshot is for a restore that does not raise the revision itself, such as that of k3s, RKE2, k0s or Talos.",
		examples: []string{
			"extract ./backups --to ./plain", "extract ./backups --to ./raised --raise-revision",
			"extract ./backups --to ./pair --format openshift --master master-0",
		},
		flags: append([]flag{
			&cli.StringFlag{Name: flagTo, Destination: &o.extract.Dir, Validator: isFolder, Usage: "write into `DIR`, on this machine"},
			&cli.StringFlag{
				Name: "format", Destination: &o.extract.Format, Value: backup.FormatPlain, Validator: oneOf(backup.FormatPlain, backup.FormatOpenShift),
				Usage: "write the files as `plain|openshift`",
			},
			&cli.StringFlag{Name: "master", Destination: &o.extract.Master, Usage: "with --format openshift, use the static pod resources of the master `NAME`, where the script will run"},
			&cli.BoolFlag{
				Name: "raise-revision", Destination: &o.extract.RaiseRevision,
				Usage: "raise the snapshot's revision above any that clients have seen, and mark it as compacted",
			},
			dryRunFlag(&o.extract.DryRun),
		}, o.source.flags()...),
		run: o.run,
	}
}

func (o *extractOptions) run(ctx context.Context, in *invocation) error {
	if o.extract.Dir == "" {
		return in.misuse("say where the files go with --to DIR")
	}
	// A variable or a file that is shared with backup must not put unencrypted keys into the store.
	if !in.typed(flagTo) && holdsFolder(o.extract.Dir, in.argument) {
		return in.misuse("the setting for --to names the store that the backup is in; say where the files go with --to DIR")
	}
	b, err := o.source.open(ctx, in)
	if err != nil {
		return err
	}
	defer b.Close()
	extraction, err := b.Extract(ctx, o.extract, in.out)
	if err == nil {
		in.out.Result(extraction, ui.Extraction(extraction))
	}
	return err
}

// holdsFolder reports whether inner is a folder in outer, or outer itself.
func holdsFolder(outer, inner string) bool {
	info, statErr := os.Stat(inner)
	outer, outerErr := filepath.Abs(outer)
	inner, innerErr := filepath.Abs(inner)
	path, relErr := filepath.Rel(outer, inner)
	return errors.Join(statErr, outerErr, innerErr, relErr) == nil && info.IsDir() && filepath.IsLocal(path)
}

func isFolder(value string) error {
	if strings.Contains(value, "://") {
		return errors.New("give a folder on this machine, not a URL")
	}
	return nil
}
