package main

import (
	"context"

	"github.com/urfave/cli/v3"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/metrics"
)

// reportOptions say who is told how a command went.
type reportOptions struct {
	sinks     metrics.Sinks
	heartbeat string
}

// flags leaves out --cluster-name. A command fails if its metrics cannot be reported, since no alert would show that.
func (o *reportOptions) flags() []flag {
	return inGroup("Reporting",
		&cli.StringFlag{Name: flagMetricsFile, Destination: &o.sinks.File, Usage: "write the metrics to `FILE`, for the node exporter's textfile collector"},
		&cli.StringFlag{Name: flagPushgateway, Destination: &o.sinks.Pushgateway, Validator: metrics.CheckPushgateway, Usage: "push the metrics to the Pushgateway at `URL`"},
		&cli.StringFlag{Name: flagHeartbeat, Destination: &o.heartbeat, Validator: metrics.CheckHeartbeat, Usage: "after a good result, call `URL`, for a dead man's switch"},
	)
}

// beat only warns of a failure, since the missing call raises the alarm by itself.
func (o *reportOptions) beat(ctx context.Context, in *invocation) {
	if o.heartbeat == "" {
		return
	}
	if err := metrics.Heartbeat(ctx, o.heartbeat); err != nil {
		in.out.Warn("the call to --heartbeat-url failed: %v", err)
	}
}

func clusterNameFlag(name *string) flag {
	return &cli.StringFlag{
		Name: "cluster-name", Destination: name, Validator: backup.CheckName,
		Usage: "call the cluster `NAME` in new backups and in metrics (default: its own name, if it has one)",
	}
}

func labelFlag(label *string) flag {
	return &cli.StringFlag{Name: flagLabel, Destination: label, Validator: backup.CheckName, Usage: "a backup's `LABEL`: backup gives it, and other commands choose by it"}
}
