package main

import (
	"context"

	"github.com/urfave/cli/v3"

	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/restore"
	"github.com/etcd-restore/etcd-restore/internal/resume"
)

type rollbackOptions struct {
	runOptions
	dataFrom, runID string
}

func rollbackCommand() command {
	o := &rollbackOptions{}
	return command{
		name: "rollback", summary: "undo the latest restore or repair, finished or not",
		help: "Brings back every write that etcd acknowledged before the restore. Writes made since then leave the cluster, but their data is kept on the masters. " +
			"Needs no backup, and works from any machine with SSH access. A member that has been removed cannot be brought back.",
		examples: []string{"rollback --node master-0 --dry-run", "rollback --node master-0", "rollback --node master-0 --run 1-20260301T020000Z"},
		flags: append(o.flags(),
			noKubeletRestartFlag(&o.steps.NoKubeletRestart), dataFromFlag(&o.dataFrom),
			&cli.StringFlag{Name: "run", Destination: &o.runID, Usage: "go back to the data from before the run `ID`; status lists the runs whose data is kept"},
		),
		run: o.run,
	}
}

func (o *rollbackOptions) run(ctx context.Context, in *invocation) error {
	return o.job.run(ctx, in, "Roll back to the state before the run?", func(common job.Options) (*job.Job, error) {
		follow := restore.FollowOptions{RunOptions: o.options(in), DataFrom: o.dataFrom}
		return resume.Rollback(ctx, resume.Options{Options: common, FollowOptions: follow}, o.runID, in.out)
	})
}
