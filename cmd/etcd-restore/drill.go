package main

import (
	"context"
	"errors"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/drill"
	"github.com/etcd-restore/etcd-restore/internal/metrics"
	"github.com/etcd-restore/etcd-restore/internal/ui"
)

type drillOptions struct {
	source sourceOptions
	sinks  metrics.Sinks
}

func drillCommand() command {
	o := &drillOptions{}
	return command{
		name: "drill", summary: "test a backup by starting etcd on it", argument: "BACKUP",
		help: "Restores the backup into a temporary folder, starts a real etcd on it, reads every key and compares the keys with " +
			"the backup's manifest. Needs no cluster and no root, and leaves nothing behind. Exits 3 if the backup fails the test.",
		examples: []string{"drill ./backups", "drill s3://backups/prod --identity key.txt"},
		flags:    append(o.source.flags(), metricsFlags(&o.sinks)...),
		run:      o.run,
	}
}

func (o *drillOptions) run(ctx context.Context, in *invocation) error {
	values := metrics.Values{}
	err := o.drill(ctx, in, values)
	values[metrics.DrillSucceeded] = metrics.Bool(err == nil)
	return errors.Join(err, o.sinks.Report(ctx, values))
}

func (o *drillOptions) drill(ctx context.Context, in *invocation, values metrics.Values) error {
	began := time.Now()
	b, err := o.source.open(ctx, in)
	if err != nil {
		return err
	}
	defer b.Close()
	result, err := b.Drill(ctx, in.out)
	if err != nil {
		return err
	}
	result.Seconds = time.Since(began).Round(time.Millisecond).Seconds()
	values[metrics.DrillSuccess] = metrics.Now()
	values[metrics.DrillDuration] = result.Seconds
	in.out.Result(struct {
		backup.Brief
		Drill drill.Result `json:"drill"`
	}{b.Brief(), result}, ui.Drill(b.Brief(), result, time.Now()))
	return nil
}
