package main

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/putback"
	"github.com/etcd-restore/etcd-restore/internal/ui"
)

func putBackCommand() command {
	return command{
		name: "put-back", summary: "return a namespace, or chosen objects, to the live cluster", argument: "BACKUP [TYPE [NAME]]",
		help: "Creates the objects through the API, with no outage. What exists is left alone, and what a controller makes is skipped. " +
			"A claim is bound to its old volume, whose policy becomes Retain. Unless it is named, a Job comes back suspended and a finished custom resource is skipped. " +
			"It shows its plan and asks first, and is safe to repeat.",
		examples: []string{
			"put-back ./backups -n shop --node master-0 --dry-run",
			"put-back ./backups -n shop --kubeconfig admin.conf",
			"put-back ./backups configmap settings -n shop --overwrite --node master-0",
			"put-back ./backups -n shop --to-namespace shop-copy --node master-0",
		},
		options: slices.Concat(queryOptions, changeOptions, []option{
			{name: "overwrite", kind: toggle, usage: "replace the objects that exist, but for volumes, claims, pods and Jobs"},
			{name: "to-namespace", usage: "make a copy in `NAMESPACE`, with volumes of its own", check: func(name string) error {
				if faults := validation.IsDNS1123Label(name); len(faults) > 0 {
					return errors.New(faults[0])
				}
				return nil
			}},
			{name: "kubeconfig", usage: "reach the API as kubectl would with `FILE`, in place of --node (default: $KUBECONFIG)"},
			{name: "context", usage: "use the kubeconfig's context `NAME`"},
		}, objectOptions, accessOptions),
		run: runPutBack,
	}
}

func (in *invocation) putBackOptions() (putback.Options, error) {
	q, err := in.query()
	o := putback.Options{Query: q, AllNamespaces: in.on("all-namespaces") && q.Namespace == "", ToNamespace: in.text("to-namespace"), Overwrite: in.on("overwrite")}
	switch {
	case err != nil:
	case q.Types == "" && q.Namespace == "":
		err = in.misuse("say what to put back: a namespace with -n, or a TYPE")
	case o.ToNamespace != "" && o.AllNamespaces:
		err = in.misuse("--to-namespace copies one namespace; name it with -n")
	case o.ToNamespace != "" && o.ToNamespace == cmp.Or(q.Namespace, q.Name):
		err = in.misuse("--to-namespace names the namespace itself; leave it off to put that back")
	}
	return o, err
}

// connector reaches the API, once the backup has been read.
type connector func() (*kube.Client, error)

// apiAccess prefers what was typed, so that a shell's KUBECONFIG does not redirect a command that names a master.
func (in *invocation) apiAccess(ctx context.Context) (connector, error) {
	typedMaster, typedConfig := in.typed["node"] || in.typed["local"], in.typed["kubeconfig"] || in.typed["context"]
	files := cmp.Or(in.text("kubeconfig"), os.Getenv("KUBECONFIG"))
	switch {
	case typedMaster && typedConfig:
		return nil, in.misuse("reach the API through a master or a kubeconfig, not both")
	case in.namesMasters() && !typedConfig:
		access, err := in.access(ctx)
		return func() (*kube.Client, error) {
			client, closer, err := putback.ThroughMaster(ctx, access, in.out)
			in.closers = append(in.closers, closer)
			return client, err
		}, err
	case files == "":
		return nil, in.misuse("say how to reach the API: --kubeconfig, --node or --local")
	}
	client, err := kube.FromKubeconfig(files, in.text("context"))
	if err != nil {
		return nil, in.misuse("the kubeconfig %s: %w", files, err)
	}
	return func() (*kube.Client, error) { return client, nil }, nil
}

// commandWithoutQuery is sameCommand without the arguments and flags that select objects.
func (in *invocation) commandWithoutQuery(chosen backup.Brief) string {
	bare := *in
	bare.more = nil
	bare.typed = maps.Clone(in.typed)
	for _, o := range queryOptions {
		delete(bare.typed, o.name)
	}
	return bare.sameCommand(&chosen)
}

func runPutBack(ctx context.Context, in *invocation) error {
	o, err := in.putBackOptions()
	if err != nil {
		return err
	}
	connect, err := in.apiAccess(ctx)
	if err != nil {
		return err
	}
	confirm, err := in.confirmation(ctx)
	if err != nil {
		return err
	}
	return in.withObjects(ctx, func(b *backup.Backup, snapshot *objects.Snapshot) error {
		o.Command = in.commandWithoutQuery(b.Brief())
		job, err := putback.Choose(ctx, snapshot, o, in.out)
		if err != nil {
			return err
		}
		client, err := connect()
		if err == nil && !slices.Contains(in.list("waive"), checks.SameCluster) {
			err = job.CheckCluster(ctx, client, b.Summary.Identity)
		}
		if err != nil {
			return err
		}
		report := ui.PutBack{Backup: b.Brief(), Server: client.Server(), DryRun: true, Overwrite: o.Overwrite}
		if report.Objects, err = job.DryRun(ctx, client); err != nil {
			return err
		}
		if in.on("dry-run") || report.Objects.Count(putback.Status.Changes) == 0 {
			if report.DryRun = in.on("dry-run"); report.DryRun && report.Objects.Count(putback.Status.Changes) > 0 {
				report.Command = in.sameCommand(&report.Backup)
			}
			in.out.Result(report, report.Text(time.Now()))
			return report.Objects.Err()
		}
		in.out.Aside(ui.SetOff(report.Text(time.Now())))
		if err := confirm("Put these objects back?"); err != nil {
			return err
		}
		in.beginActing()
		report.Objects, err = job.Run(ctx, client)
		report.DryRun = false
		in.out.Result(report, report.Text(time.Now()))
		return err
	})
}
