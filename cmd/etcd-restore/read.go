package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/seal"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/internal/store"
	"github.com/etcd-restore/etcd-restore/internal/ui"
)

const storeGroup = "Using a store"

var waiveOption = option{
	name: "waive", kind: list, usage: "go on although the check `NAME` finds a fault",
	check: func(name string) error {
		if !slices.Contains(checks.Waivable(), name) {
			return fmt.Errorf("%q cannot be waived; these can: %s", name, strings.Join(checks.Waivable(), ", "))
		}
		return nil
	},
}

var (
	storeTimeoutOption = option{group: storeGroup, name: "store-timeout", usage: "retry a request to a bucket that moves no data for `DURATION`", standard: "2m", check: isDuration}
	clusterOption      = option{group: storeGroup, name: "cluster", usage: "in a store of several clusters, take the one whose `ID` starts like this"}
	// readOptions go with every BACKUP.
	readOptions = []option{
		{group: storeGroup, name: "identity", aliases: []string{"i"}, kind: repeated, usage: "decrypt with the age or SSH private key in `FILE`; it can be repeated"},
		clusterOption, storeTimeoutOption,
	}
	openOptions = slices.Concat([]option{waiveOption}, readOptions, pointOptions)
)

func (in *invocation) storeOptions() store.Options {
	return store.Options{Timeout: in.duration("store-timeout")}
}

func (in *invocation) openOptions(ctx context.Context) (backup.OpenOptions, error) {
	var passphrase func(string) (string, error)
	if in.has("identity") {
		if terminal := in.out.Terminal(in.readsStdin()); terminal != nil {
			passphrase = func(file string) (string, error) { return terminal.Secret(ctx, "Passphrase for "+file) }
		}
	}
	identities, err := seal.ReadIdentities(in.list("identity"), passphrase)
	if err != nil {
		return backup.OpenOptions{}, in.misuse("--identity: %w", err)
	}
	at, err := in.target()
	return backup.OpenOptions{
		At: at, Location: in.argument, Stdin: in.out.Stdin, Store: in.storeOptions(), Cluster: in.text("cluster"), Identities: identities,
		CommandFor:      in.commandFor,
		AllowNoChecksum: slices.Contains(in.list("waive"), checks.NoChecksum), DigestsSuffice: in.command.name == "verify", ReadOnly: readsObjects(in.command.name),
	}, err
}

// commandFor is the command as it was typed, with one backup in place of a store. It has no --yes,
// so that whoever follows it sees the plan for that backup and is asked.
func (in *invocation) commandFor(named, location string) string {
	arguments := append([]string{in.argument}, in.more...)
	arguments[max(slices.Index(arguments, named), 0)] = location
	words := []string{"etcd-restore", in.command.name}
	for _, argument := range arguments {
		if strings.HasPrefix(argument, "-") && argument != "-" {
			argument = "./" + argument
		}
		words = append(words, shell.Quote(argument))
	}
	if in.typed["user"] {
		name, _, _ := strings.Cut(in.text("user"), ":") // A password is never printed.
		words = append(words, "--user", shell.Quote(name))
	}
	// A Pushgateway's URL may hold a password, and a drill of an older backup must not end the alert on the newest.
	words = append(words, in.retype(in.command.allOptions(), "yes", "user", "pushgateway", "metrics-file"))
	return strings.TrimSpace(strings.Join(words, " "))
}

func inspectCommand() command {
	return command{
		name: "inspect", summary: "show what a backup holds", argument: "BACKUP", options: openOptions,
		help:     "Verifies the backup, and shows its time, revision, versions, members, nodes and objects by type.",
		examples: []string{"inspect ./backups", "inspect snapshot.db -o json"},
		run: withBackup(func(_ context.Context, in *invocation, b *backup.Backup) error {
			in.out.Result(b.Describe(), ui.Description(b.Describe(), time.Now()))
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
		name: "extract", summary: "write a backup out as plain files, for stock tools", argument: "BACKUP", needs: "--to DIR",
		help: "Writes DIR/snapshot.db, and each master's files under DIR/files. It overwrites nothing. " +
			"With --format openshift it writes the two files that cluster-restore.sh reads.",
		examples: []string{"extract ./backups --to ./plain", "extract ./backups --to ./pair --format openshift --master master-0"},
		options: append([]option{
			{name: "to", usage: "write into `DIR`, on this machine", check: isFolder},
			{name: "format", usage: "write the files as `plain|openshift`", standard: backup.FormatPlain, check: oneOf(backup.FormatPlain, backup.FormatOpenShift)},
			{name: "master", usage: "with --format openshift, take the static pod resources of `NAME`, where the script will run"},
			dryRunOption,
		}, openOptions...),
		run: func(ctx context.Context, in *invocation) error {
			if !in.has("to") {
				return in.misuse("say where the files go with --to DIR")
			}
			// A variable or a file that is shared with backup must not put plain keys into the store.
			if !in.typed["to"] && holdsFolder(in.text("to"), in.argument) {
				return in.misuse("the setting for --to names the store that the backup is in; say where the files go with --to DIR")
			}
			return extract(ctx, in)
		},
	}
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
		return errors.New("it must be a folder on this machine, not a URL")
	}
	return nil
}

func withBackup(use func(context.Context, *invocation, *backup.Backup) error) func(context.Context, *invocation) error {
	return func(ctx context.Context, in *invocation) error {
		o, err := in.openOptions(ctx)
		if err != nil {
			return err
		}
		b, err := backup.Open(ctx, o, in.out)
		if err != nil {
			return err
		}
		defer b.Close()
		return use(ctx, in, b)
	}
}
