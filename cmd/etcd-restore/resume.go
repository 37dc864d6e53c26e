package main

import (
	"context"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/restore"
	"github.com/etcd-restore/etcd-restore/internal/resume"
)

type resumeOptions struct {
	runOptions
	read     readOptions
	dataFrom string
}

func resumeCommand() command {
	o := &resumeOptions{}
	return command{
		name: "resume", summary: "finish the latest restore or repair", argument: "[BACKUP]",
		help: "Continues a restore, recover-quorum, replace-member or rollback from the step where it stopped. Works from any machine " +
			"with SSH access. BACKUP is needed only if the upload did not finish and the backup has moved.",
		examples: []string{"resume --node master-0"},
		flags:    slices.Concat(o.flags(), o.read.flagsWithoutTrust(), []flag{o.pauseFlag(), dataFromFlag(&o.dataFrom)}),
		run:      o.run,
	}
}

func (o *resumeOptions) run(ctx context.Context, in *invocation) error {
	return o.job.run(ctx, in, "Continue the run?", func(common job.Options) (*job.Job, error) {
		source, err := o.read.openOptions(ctx, in, o.job.waive)
		if err != nil {
			return nil, err
		}
		follow := restore.FollowOptions{RunOptions: o.options(in), Backup: source, DataFrom: o.dataFrom}
		return resume.Resume(ctx, resume.Options{Options: common, FollowOptions: follow}, in.out)
	})
}
