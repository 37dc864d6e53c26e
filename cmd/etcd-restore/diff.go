package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/changelog"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/ui"
)

func diffCommand() command {
	return command{
		name: "diff", summary: "show what restoring a backup would change", argument: "BACKUP [BACKUP]",
		help: "Counts the objects that would vanish, return and be reverted, by namespace and type. It reads the live cluster's " +
			"etcd, which needs no quorum and no API. A second BACKUP takes the live cluster's place; --at is for the first. It exits 0 whatever differs.",
		examples: []string{
			"diff ./backups --node master-0",
			"diff ./backups --node master-0 -n shop --fields",
			"diff monday.db tuesday.db --type deploy,cm --objects",
		},
		options: slices.Concat([]option{
			namespaceOption, allNamespacesOption,
			{name: "type", kind: list, usage: "only objects of `TYPE`, as get takes it"},
			{name: "objects", kind: toggle, usage: "list each object"},
			{name: "fields", kind: toggle, usage: "list each object, and the fields that would be reverted"},
			{name: "show-churn", kind: toggle, usage: "include leases, events and changes of status alone"},
			showSecretsOption,
		}, objectOptions, accessOptions, endpointOptions),
		run: runDiff,
	}
}

func runDiff(ctx context.Context, in *invocation) error {
	keys, err := in.keyring()
	if err != nil {
		return err
	}
	namespace, err := in.namespace()
	if err != nil {
		return err
	}
	compare := in.compareLive
	if len(in.more) > 0 {
		compare = in.compareTwo
	}
	comparison, err := compare(ctx, backup.CompareOptions{
		Keys: keys, TypeNames: strings.Join(in.list("type"), ","),
		DiffOptions: objects.DiffOptions{
			Namespace: namespace, Objects: in.on("objects"), Fields: in.on("fields"),
			ShowChurn: in.on("show-churn"), ShowSecrets: in.on("show-secrets"),
		},
	})
	if err == nil {
		in.out.Result(comparison, ui.Comparison(comparison, time.Now()))
	}
	return err
}

func (in *invocation) compareLive(ctx context.Context, o backup.CompareOptions) (c backup.Comparison, err error) {
	access, endpoints, err := in.mastersOrEndpoints(ctx, "say what to compare with: give a second BACKUP, or ")
	if err != nil {
		return c, err
	}
	err = withBackup(func(ctx context.Context, in *invocation, b *backup.Backup) (err error) {
		facts := cluster.Survey(ctx, access, cluster.ForBackup, cluster.Past{})
		defer facts.Close()
		c, err = b.CompareLive(ctx, endpoints, facts, o, in.out)
		return err
	})(ctx, in)
	return c, err
}

func (in *invocation) compareTwo(ctx context.Context, o backup.CompareOptions) (c backup.Comparison, err error) {
	switch {
	case in.typed["node"] || in.typed["local"] || in.typed["endpoints"]:
		return c, in.misuse("compare with a second BACKUP or with a cluster, not both; a type goes after --type")
	case in.argument == "-" && in.more[0] == "-":
		return c, in.misuse("only one BACKUP can come from standard input")
	}
	first, err := in.openOptions(ctx)
	if err != nil {
		return c, err
	}
	second := first
	second.Location, second.At = in.more[0], changelog.Target{}
	return backup.CompareTwo(ctx, first, second, o, in.out)
}
