package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/changelog"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/plainkeys"
	"github.com/etcd-restore/etcd-restore/internal/ui"
)

type diffOptions struct {
	query  queryOptions
	types  []string
	diff   objects.DiffOptions
	from   objectOptions
	etcd   etcdOptions
	prefix string
}

func diffCommand() command {
	o := &diffOptions{}
	return command{
		name: "diff", summary: "show what restoring a backup would change", argument: "BACKUP [BACKUP]",
		help: "Counts the objects that would be deleted, re-created and changed back, by namespace and type. Reads the live cluster's " +
			"etcd, which needs no quorum and no API. A second BACKUP is used instead of the live cluster; --at applies to the first. Exits 0 even if there are differences. " +
			"With --prefix, lists the plain keys that differ.",
		examples: []string{
			"diff ./backups --node master-0",
			"diff ./backups --node master-0 -n shop --fields",
			"diff monday.db tuesday.db --type deploy,cm --objects",
			"diff ./backups --prefix /apisix/ --endpoints http://10.0.0.1:2379",
		},
		flags: slices.Concat(o.query.namespaceFlags(), []flag{
			&cli.StringSliceFlag{Name: "type", Destination: &o.types, Usage: "only objects of `TYPE`, named as for get"},
			objectsFlag(&o.diff.Objects), fieldsFlag(&o.diff.Fields),
			&cli.BoolFlag{Name: "show-churn", Destination: &o.diff.ShowChurn, Usage: "include leases, events, and objects in which only the status changed"},
			prefixFlag(&o.prefix), showSecretsFlag(&o.diff.ShowSecrets),
		}, o.from.flags(), o.etcd.flags()),
		readsObjects: true,
		run:          o.run,
	}
}

func (o *diffOptions) run(ctx context.Context, in *invocation) error {
	if o.prefix != "" {
		return o.compareKeys(ctx, in)
	}
	keys, err := in.keyring(o.from.encryptionConfig)
	if err != nil {
		return err
	}
	if o.diff.Namespaces, err = o.query.chosenNamespaces(in); err != nil {
		return err
	}
	compare := backup.CompareOptions{Keys: keys, TypeNames: strings.Join(o.types, ","), DiffOptions: o.diff, NeedsObjects: true}
	var c backup.Comparison
	if len(in.more) > 0 {
		err = o.withTwo(ctx, in, func(first, second backup.OpenOptions) (err error) {
			c, err = backup.CompareTwo(ctx, first, second, compare, in.out)
			return err
		})
	} else {
		err = o.etcd.withBackup(ctx, in, &o.from.source, sayWhatToCompare, func(b *backup.Backup, endpoints []etcd.Endpoint, facts *cluster.Facts) (err error) {
			c, err = b.CompareLive(ctx, endpoints, facts, compare, in.out)
			return err
		})
	}
	if err == nil {
		in.out.Result(c, ui.Comparison(c, time.Now()))
	}
	return err
}

const sayWhatToCompare = "say what to compare with: give a second BACKUP, or "

func (o *diffOptions) compareKeys(ctx context.Context, in *invocation) (err error) {
	q := plainkeys.Query{Prefix: o.prefix, WithValues: o.diff.ShowSecrets}
	var c backup.KeyComparison
	if len(in.more) > 0 {
		err = o.withTwo(ctx, in, func(first, second backup.OpenOptions) (err error) {
			c, err = backup.CompareKeysOfTwo(ctx, first, second, q, in.out)
			return err
		})
	} else {
		err = o.etcd.withBackup(ctx, in, &o.from.source, sayWhatToCompare, func(b *backup.Backup, endpoints []etcd.Endpoint, facts *cluster.Facts) (err error) {
			c, err = b.CompareLiveKeys(ctx, endpoints, facts, q, in.out)
			return err
		})
	}
	if err != nil {
		return err
	}
	in.out.Result(c, ui.KeyComparison(c, time.Now()))
	if c.Total() > 0 && !q.WithValues {
		in.noteHiddenValues()
	}
	return nil
}

func (o *diffOptions) withTwo(ctx context.Context, in *invocation, use func(first, second backup.OpenOptions) error) error {
	switch {
	case in.typed(flagNode, flagLocal, flagEndpoints):
		return in.misuse("compare with a second BACKUP or with a cluster, not both; to choose a type, use --type")
	case in.argument == "-" && in.more[0] == "-":
		return in.misuse("only one BACKUP can come from standard input")
	}
	first, err := o.from.source.openOptions(ctx, in)
	if err != nil {
		return err
	}
	second := first
	second.Location, second.At, second.Label = in.more[0], changelog.Target{}, ""
	return use(first, second)
}
