package main

import (
	"context"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/cleanup"
	"github.com/etcd-restore/etcd-restore/internal/job"
)

type cleanupOptions struct{ job jobOptions }

func cleanupCommand() command {
	o := &cleanupOptions{}
	return command{
		name: "cleanup", summary: "delete the data that earlier runs kept",
		help:     "Frees the disk space that the old data uses on the masters. No earlier run can be rolled back afterwards.",
		examples: []string{"cleanup --node master-0"},
		flags:    slices.Concat(o.job.change.flags(), o.job.masters.flags(), []flag{o.job.masters.withoutFlag()}),
		run:      o.run,
	}
}

func (o *cleanupOptions) run(ctx context.Context, in *invocation) error {
	return o.job.run(ctx, in, "Permanently delete the kept data?", func(common job.Options) (*job.Job, error) {
		return cleanup.Plan(ctx, common, in.out)
	})
}
