package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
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
	if err := o.checkFolder(in); err != nil {
		return err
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

// checkFolder keeps a variable or a file that is shared with backup from putting unencrypted keys into a store.
func (o *extractOptions) checkFolder(in *invocation) error {
	var problem string
	switch _, inProfile := in.common.config.profiles[in.common.profile][flagTo]; {
	case in.typed(flagTo):
		return nil
	case inProfile:
		problem = "the profile's setting for --to names its store"
	case holdsFolder(o.extract.Dir, in.argument):
		problem = "the setting for --to names the store that the backup is in"
	case holdsBackups(o.extract.Dir):
		problem = "the setting for --to names a folder that holds backups"
	default:
		return nil
	}
	return outcome.New(outcome.Usage, "%s, and extract writes unencrypted keys", problem).Hint("say where the files go with --to DIR")
}

// holdsBackups is false of a folder that cannot be read.
func holdsBackups(dir string) bool {
	children, _ := os.ReadDir(dir)
	return slices.ContainsFunc(children, func(child os.DirEntry) bool {
		_, err := os.Stat(filepath.Join(dir, child.Name(), "manifest.json"))
		return err == nil || backup.IsID(child.Name())
	})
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
