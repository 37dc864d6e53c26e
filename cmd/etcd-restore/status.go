package main

import (
	"context"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/status"
	"github.com/etcd-restore/etcd-restore/internal/ui"
)

type statusOptions struct{ job jobOptions }

func statusCommand() command {
	o := &statusOptions{}
	return command{
		name: "status", summary: "show the state of the latest run",
		help: "A run is one restore, repair or rollback. Reads the runs' journals on the masters, checks the static pods, " +
			"and lists the runs whose data is kept. Changes nothing, and works when the API is down.",
		examples: []string{"status --node master-0"},
		flags:    o.job.masters.flags(),
		run:      o.run,
	}
}

func (o *statusOptions) run(ctx context.Context, in *invocation) error {
	common, err := o.job.options(ctx, in)
	if err != nil {
		return err
	}
	found, err := status.Read(ctx, common, in.out)
	if err == nil {
		in.out.Result(found, ui.Status(found, time.Now()))
	}
	return err
}
