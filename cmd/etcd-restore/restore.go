package main

import (
	"context"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/rebuild"
	"github.com/etcd-restore/etcd-restore/internal/restore"
	"github.com/etcd-restore/etcd-restore/internal/settle"
)

type restoreOptions struct {
	runOptions
	read    readOptions
	point   pointOptions
	fresh   freshOptions
	cordons settle.CordonOptions
}

func restoreCommand() command {
	o := &restoreOptions{}
	return command{
		name: "restore", summary: "restore every master from a backup", argument: "BACKUP",
		help: "Uploads the backup to every master. Then it stops etcd, the API server, the controller manager and the scheduler, " +
			"replaces the data and starts them again. While a pod is stopped, its manifest is parked: moved out of the kubelet's folder. " +
			"Other static pods keep running, and the old data is kept. " +
			"On OpenShift the four operators then redeploy. The command shows its plan and asks first.",
		examples: []string{
			"restore ./backups --node master-0 --dry-run",
			"restore ./backups --node master-0",
			`restore ./backups --node master-0 --at "2026-03-01 14:05"`,
			"restore snapshot.db --node admin@10.0.0.1 --without master-2 --yes",
			"restore ./backups --node master-0 --fresh-hosts",
			"restore ./backups --fresh-hosts --map master-0=new-0,master-1=new-1,master-2=new-2 --api-address 10.2.0.100:8443",
			"restore ./backups --fresh-hosts --map master-0=spare-0 --as-copy",
			"restore ./assets/backup --node core@master-0 --strategy single",
		},
		flags: slices.Concat(o.flags(), o.read.flags(), o.point.flags(), o.fresh.flags(), o.fileFlags(), []flag{
			o.strategyFlag(),
			&cli.StringFlag{
				Name: "uncordon", Destination: &o.cordons.Uncordon, Value: settle.UncordonAll,
				Validator: oneOf(settle.UncordonAll, settle.UncordonMasters, settle.UncordonNone),
				Usage:     "which cordoned nodes to uncordon: `all|masters|none`",
			},
			&cli.StringSliceFlag{Name: "keep-cordoned", Destination: &o.cordons.KeepCordoned, Usage: "keep the node `NAME` cordoned"},
			o.pauseFlag(), noKubeletRestartFlag(&o.steps.NoKubeletRestart),
		}),
		run: o.run,
	}
}

func (o *restoreOptions) run(ctx context.Context, in *invocation) error {
	if err := o.fresh.apply(in, &o.job.masters); err != nil {
		return err
	}
	question := "Stop the control plane and replace its data?"
	if len(o.fresh.mappings) > 0 {
		question = "Make masters of those hosts?"
	}
	return o.job.run(ctx, in, question, func(common job.Options) (*job.Job, error) {
		source, err := o.read.openOptions(ctx, in, o.job.waive)
		if err != nil {
			return nil, err
		}
		if err := o.point.choose(in, &source); err != nil {
			return nil, err
		}
		options := restore.Options{Options: common, RunOptions: o.options(in), Backup: source, Cordons: o.cordons}
		if o.fresh.enabled {
			return rebuild.Rebuild(ctx, o.fresh.options(options), in.out)
		}
		return restore.Restore(ctx, options, in.out)
	})
}
