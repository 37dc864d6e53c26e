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
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/ui"
)

type diffOptions struct {
	query queryOptions
	types []string
	diff  objects.DiffOptions
	from  objectOptions
	etcd  etcdOptions
}

func diffCommand() command {
	o := &diffOptions{}
	return command{
		name: "diff", summary: "show what restoring a backup would change", argument: "BACKUP [BACKUP]",
		help: "Counts the objects that would be deleted, re-created and changed back, by namespace and type. Reads the live cluster's " +
			"etcd, which needs no quorum and no API. A second BACKUP is used instead of the live cluster; --at applies to the first. Exits 0 even if there are differences.",
		examples: []string{
			"diff ./backups --node master-0",
			"diff ./backups --node master-0 -n shop --fields",
			"diff monday.db tuesday.db --type deploy,cm --objects",
		},
		flags: slices.Concat(o.query.namespaceFlags(""), []flag{
			&cli.StringSliceFlag{Name: "type", Destination: &o.types, Usage: "only objects of `TYPE`, named as for get"},
			&cli.BoolFlag{Name: "objects", Destination: &o.diff.Objects, Usage: "list each object"},
			&cli.BoolFlag{Name: "fields", Destination: &o.diff.Fields, Usage: "list each object, and the fields that would be changed back"},
			&cli.BoolFlag{Name: "show-churn", Destination: &o.diff.ShowChurn, Usage: "include leases, events, and objects in which only the status changed"},
			showSecretsFlag(&o.diff.ShowSecrets),
		}, o.from.flags(), o.etcd.flags()),
		readsObjects: true,
		run:          o.run,
	}
}

func (o *diffOptions) run(ctx context.Context, in *invocation) error {
	keys, err := in.keyring(o.from.encryptionConfig)
	if err != nil {
		return err
	}
	if o.diff.Namespace, err = o.query.chosenNamespace(in); err != nil {
		return err
	}
	compare := o.compareLive
	if len(in.more) > 0 {
		compare = o.compareTwo
	}
	comparison, err := compare(ctx, in, backup.CompareOptions{Keys: keys, TypeNames: strings.Join(o.types, ","), DiffOptions: o.diff})
	if err == nil {
		in.out.Result(comparison, ui.Comparison(comparison, time.Now()))
	}
	return err
}

func (o *diffOptions) compareLive(ctx context.Context, in *invocation, compare backup.CompareOptions) (c backup.Comparison, err error) {
	access, endpoints, err := o.etcd.mastersOrEndpoints(ctx, in, "say what to compare with: give a second BACKUP, or ")
	if err != nil {
		return c, err
	}
	b, err := o.from.source.open(ctx, in)
	if err != nil {
		return c, err
	}
	defer b.Close()
	facts := cluster.Survey(ctx, access, cluster.ForBackup, cluster.Past{})
	defer facts.Close()
	return b.CompareLive(ctx, endpoints, facts, compare, in.out)
}

func (o *diffOptions) compareTwo(ctx context.Context, in *invocation, compare backup.CompareOptions) (c backup.Comparison, err error) {
	switch {
	case in.typed(flagNode, flagLocal, flagEndpoints):
		return c, in.misuse("compare with a second BACKUP or with a cluster, not both; to choose a type, use --type")
	case in.argument == "-" && in.more[0] == "-":
		return c, in.misuse("only one BACKUP can come from standard input")
	}
	first, err := o.from.source.openOptions(ctx, in)
	if err != nil {
		return c, err
	}
	second := first
	second.Location, second.At = in.more[0], changelog.Target{}
	return backup.CompareTwo(ctx, first, second, compare, in.out)
}
