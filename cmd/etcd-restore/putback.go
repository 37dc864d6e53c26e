package main

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/urfave/cli/v3"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/plainkeys"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/putback"
	"github.com/etcd-restore/etcd-restore/internal/ui"
)

type putBackOptions struct {
	query       queryOptions
	change      changeOptions
	overwrite   bool
	toNamespace string
	kubeconfig  kubeconfigOptions
	from        objectOptions
	prefix      string
	etcd        etcdOptions
}

func putBackCommand() command {
	o := &putBackOptions{}
	return command{
		name: "put-back", summary: "re-create a namespace or chosen objects in the live cluster", argument: "BACKUP [TYPE [NAME...]]",
		help: "Creates the objects through the API, with no outage. Objects that exist are not changed, and objects that a controller creates are skipped. " +
			"A PersistentVolumeClaim is bound to its old volume, whose reclaim policy becomes Retain. " +
			"Unless you name them, a Job is created suspended and a finished custom resource is skipped. " +
			"The command shows its plan and asks first, and is safe to repeat. " +
			"With --prefix, writes plain keys straight to etcd, except those that had a lease.",
		examples: []string{
			"put-back ./backups -n shop --node master-0 --dry-run",
			"put-back ./backups -n shop --kubeconfig admin.conf",
			"put-back ./backups configmap settings -n shop --overwrite --node master-0",
			"put-back ./backups -n shop --to-namespace shop-copy --node master-0",
			"put-back ./backups --prefix /apisix/ --endpoints http://10.0.0.1:2379",
		},
		flags: slices.Concat(o.query.flags(), o.change.flags(), []flag{
			prefixFlag(&o.prefix),
			&cli.BoolFlag{Name: "overwrite", Destination: &o.overwrite, Usage: "replace the objects or keys that exist, except volumes, claims, pods and Jobs"},
			&cli.StringFlag{Name: "to-namespace", Destination: &o.toNamespace, Validator: isNamespace, Usage: "make a copy in `NAMESPACE`, with volumes of its own"},
		}, o.kubeconfig.flags(), o.from.flags(), o.etcd.flags()),
		readsObjects: true,
		run:          o.run,
	}
}

func isNamespace(name string) error {
	if faults := validation.IsDNS1123Label(name); len(faults) > 0 {
		return errors.New(faults[0])
	}
	return nil
}

func (o *putBackOptions) options(in *invocation) (putback.Options, error) {
	q, err := o.query.query(in, in.more, "")
	all := o.query.allNamespaces && len(q.Namespaces) == 0
	isNamed := func(t objects.Target) bool { return t.Name == o.toNamespace && len(q.Namespaces) == 0 }
	switch {
	case err != nil:
	case len(q.Targets) == 0 && len(q.Namespaces) == 0 && !all:
		err = in.misuse("say what to put back: a namespace with -n, all of them with -A, a TYPE, or plain keys with --prefix")
	case o.toNamespace != "" && (all || len(q.Namespaces) > 1):
		err = in.misuse("--to-namespace copies one namespace; name just that one with -n")
	case o.toNamespace != "" && (slices.Contains(q.Namespaces, o.toNamespace) || slices.ContainsFunc(q.Targets, isNamed)):
		err = in.misuse("--to-namespace names the namespace itself; to put that namespace back, remove the flag")
	}
	return putback.Options{Query: q, AllNamespaces: all, ToNamespace: o.toNamespace, Overwrite: o.overwrite}, err
}

func (o *putBackOptions) run(ctx context.Context, in *invocation) error {
	if o.prefix != "" {
		return o.putBackKeys(ctx, in)
	}
	if stray := in.settings.group(etcdGroup).typed(); len(stray) > 0 {
		// The backup shows whether --prefix was forgotten, or the API was meant.
		return o.from.withObjects(ctx, in, func(*backup.Backup, *objects.Snapshot) error {
			return in.misuse("--%s works only with --prefix; Kubernetes objects go through the API, by --kubeconfig, --node or --local", stray[0].name())
		})
	}
	options, err := o.options(in)
	if err != nil {
		return err
	}
	confirm, err := o.change.confirmation(ctx, in)
	if err != nil {
		return err
	}
	connect, err := o.kubeconfig.orMasters(ctx, in, &o.etcd.masters)
	if err != nil {
		return err
	}
	return o.from.withObjects(ctx, in, func(b *backup.Backup, snapshot *objects.Snapshot) error {
		chosen := b.Brief()
		// The plan adds one object's name to this command, so it must not select any.
		options.Command = in.commandOn(&chosen, nil, in.settings.except(flagNamespace, flagAllNamespaces, flagSelector))
		job, err := putback.Choose(ctx, snapshot, options, in.out)
		if err != nil {
			return err
		}
		client, err := connect()
		if err == nil && !slices.Contains(o.from.source.waive, checks.SameCluster) {
			err = job.CheckCluster(ctx, client, b.Summary.Identity)
		}
		if err != nil {
			return err
		}
		report := ui.PutBack{Backup: chosen, Server: client.Server(), DryRun: true, Overwrite: o.overwrite}
		if report.Objects, err = job.DryRun(ctx, client); err != nil {
			return err
		}
		changes := report.Objects.Count(putback.Status.Changes)
		if o.change.dryRun || changes == 0 {
			report.DryRun = o.change.dryRun
			if changes > 0 {
				report.Command = in.sameCommand(&report.Backup)
			}
			in.out.Result(report, report.Text(time.Now()))
			return report.Objects.Err()
		}
		in.out.Aside(ui.SetOff(report.Text(time.Now())))
		if err := confirm(report.Backup.ClusterName, "Put these objects back?"); err != nil {
			return err
		}
		in.beginActing()
		report.Objects, err = job.Run(ctx, client)
		report.DryRun = false
		in.out.Result(report, report.Text(time.Now()))
		return err
	})
}

func (o *putBackOptions) putBackKeys(ctx context.Context, in *invocation) error {
	confirm, err := o.change.confirmation(ctx, in)
	if err != nil {
		return err
	}
	options := backup.PutBackKeysOptions{Prefix: o.prefix, Overwrite: o.overwrite, Waive: o.from.source.waive}
	return o.etcd.withBackup(ctx, in, &o.from.source, "say how to reach etcd: ", func(b *backup.Backup, endpoints []etcd.Endpoint, facts *cluster.Facts) error {
		job, err := b.PlanPutBackKeys(ctx, endpoints, facts, options, in.out)
		if err != nil {
			return err
		}
		report := ui.KeyPutBack{Backup: b.Brief(), Endpoint: job.Member.URL, Prefix: plainkeys.Bytes(o.prefix), DryRun: true, Keys: job.Plan, Overwrite: o.overwrite}
		if changes := job.Plan.Count(plainkeys.Created, plainkeys.Overwritten); o.change.dryRun || changes == 0 {
			if report.DryRun = o.change.dryRun; changes > 0 {
				report.Command = in.sameCommand(&report.Backup)
			}
			in.out.Result(report, report.Text(time.Now()))
			return nil
		}
		in.out.Aside(ui.SetOff(report.Text(time.Now())))
		if err := confirm(report.Backup.ClusterName, "Put these keys back?"); err != nil {
			return err
		}
		in.beginActing()
		err = progress.Do(in.out, "Putting the keys back", 0, func(io.Writer) (err error) {
			report.Keys, err = job.Run(ctx)
			return err
		})
		report.DryRun = false
		in.out.Result(report, report.Text(time.Now()))
		return err
	})
}
