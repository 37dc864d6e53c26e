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
	read       readOptions
	point      pointOptions
	freshHosts bool
	cordons    settle.CordonOptions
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
			"restore ./assets/backup --node core@master-0 --strategy single",
		},
		flags: slices.Concat(o.flags(), o.read.flags(), o.point.flags(), []flag{
			o.strategyFlag(),
			&cli.BoolFlag{Name: "fresh-hosts", Destination: &o.freshHosts, Usage: "on kubeadm, first set up new hosts as masters; they must have the old names and addresses"},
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
	return o.job.run(ctx, in, "Stop the control plane and replace its data?", func(common job.Options) (*job.Job, error) {
		source, err := o.read.openOptions(ctx, in, o.job.waive)
		if err != nil {
			return nil, err
		}
		if source.At, err = o.point.target(in); err != nil {
			return nil, err
		}
		options := restore.Options{Options: common, RunOptions: o.options(in), Backup: source, Cordons: o.cordons}
		if o.freshHosts {
			return rebuild.Rebuild(ctx, options, in.out)
		}
		return restore.Restore(ctx, options, in.out)
	})
}
