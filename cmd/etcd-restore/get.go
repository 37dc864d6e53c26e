package main

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/plainkeys"
	"github.com/etcd-restore/etcd-restore/internal/ui"
)

type getOptions struct {
	query  queryOptions
	show   objects.ShowOptions
	from   objectOptions
	prefix string
}

func getCommand() command {
	o := &getOptions{}
	return command{
		name: "get", summary: "read Kubernetes objects from a backup, as kubectl would", argument: "BACKUP [TYPE [NAME...]]",
		help: "Needs no cluster. TYPE is any name that kubectl accepts, or a comma-separated list. With no TYPE, -n or -A gives every object there. The namespace is default unless you give one. " +
			"An object that cannot be decoded or decrypted is still listed, and the exit code is then 3. " +
			"With --prefix in place of TYPE, lists plain keys, for an etcd that other programs use.",
		examples: []string{
			"get ./backups deploy -A",
			"get ./backups configmap settings -n shop -o yaml",
			"get snapshot.db secrets -n shop -l app=web -o json --show-secrets --encryption-config encryption.yaml",
			"get ./backups --prefix /apisix/routes/ --show-secrets",
		},
		flags: slices.Concat(o.query.flags(), []flag{
			prefixFlag(&o.prefix), showSecretsFlag(&o.show.Secrets),
			&cli.BoolFlag{Name: "show-managed-fields", Destination: &o.show.ManagedFields, Usage: "keep metadata.managedFields in YAML and JSON"},
		}, o.from.flags()),
		formats: []string{"text", "yaml", "json", "name"}, readsObjects: true,
		run: o.run,
	}
}

func (o *getOptions) run(ctx context.Context, in *invocation) error {
	if o.prefix != "" {
		return o.getKeys(ctx, in)
	}
	q, err := o.query.query(in, in.more, "default")
	if err != nil {
		return err
	}
	if len(q.Targets) == 0 && len(o.query.namespaces) == 0 && !o.query.allNamespaces {
		return in.misuse("get needs a TYPE, -n or -A (or --prefix, for plain keys), as in: %w", outcome.Command("etcd-restore %s", in.command.examples[0]))
	}
	o.show.Selector = q.Selector
	format := in.common.output
	return o.from.withObjects(ctx, in, func(b *backup.Backup, snapshot *objects.Snapshot) error {
		types, err := snapshot.Types(ctx)
		if err != nil {
			return err
		}
		chosen, err := snapshot.Select(ctx, types, q)
		if err != nil {
			return err
		}
		listing := in.out.List(ui.ListOptions{
			Format: format, Single: q.HasNames() && len(q.Targets) == 1 && len(chosen.Entries) == 1, Namespaces: len(q.Namespaces) != 1,
			SeveralTypes: len(chosen.Types) > 1, AsOf: cmp.Or(b.Time, time.Now()),
		})
		shown, err := snapshot.Show(ctx, chosen, o.show, listing.Add)
		if err = cmp.Or(err, listing.Close()); err != nil {
			return err
		}
		if shown.Objects == 0 {
			in.out.Note("The backup holds no such objects%s.", elsewhere(chosen))
		} else if shown.HidSecrets && (format == "yaml" || format == "json") {
			in.out.Note("Secret values are hidden; --show-secrets prints them.")
		}
		return shown.Unread.Err()
	})
}

func (o *getOptions) getKeys(ctx context.Context, in *invocation) error {
	format := in.common.output
	if format == "yaml" {
		return in.misuse("plain keys are printed with -o text, json or name")
	}
	b, err := o.from.source.open(ctx, in)
	if err != nil {
		return err
	}
	defer b.Close()
	keys, err := plainkeys.Query{Prefix: o.prefix, WithValues: o.show.Secrets}.Read(ctx, b.File)
	switch {
	case err != nil:
		return err
	case len(keys) == 0:
		return b.NoSuchKeys(o.prefix)
	case format == "name":
		in.out.Result(nil, ui.KeyNames(keys))
		return nil
	}
	in.out.Result(struct {
		Backup backup.Brief    `json:"backup"`
		Keys   []plainkeys.Key `json:"keys"`
	}{b.Brief(), keys}, ui.Keys(keys))
	if !o.show.Secrets {
		in.noteHiddenValues()
	}
	return nil
}

func elsewhere(chosen objects.Selection) string {
	if len(chosen.Entries) > 0 || len(chosen.Elsewhere) == 0 {
		return ""
	}
	return " in that namespace; try -A, or -n with another, such as " + strings.Join(chosen.Elsewhere, ", ")
}
