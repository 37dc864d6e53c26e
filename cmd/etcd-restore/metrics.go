package main

import (
	"context"
	"errors"

	"github.com/etcd-restore/etcd-restore/internal/metrics"
)

const metricsGroup = "Reporting to Prometheus"

var metricsOptions = []option{
	{group: metricsGroup, name: "metrics-file", usage: "keep the metrics in `FILE`, for the node exporter's textfile collector"},
	{group: metricsGroup, name: "pushgateway", usage: "push the metrics to the Pushgateway at `URL`", check: metrics.CheckPushgateway},
}

// withMetrics reports what a command has noted, whether it failed or not. Metrics that go nowhere fail it, since no alert would.
func withMetrics(run func(context.Context, *invocation, metrics.Values) error) func(context.Context, *invocation) error {
	return func(ctx context.Context, in *invocation) error {
		values := metrics.Values{}
		err := run(ctx, in, values)
		if in.on("dry-run") {
			return err
		}
		return errors.Join(err, metrics.Sinks{File: in.text("metrics-file"), Pushgateway: in.text("pushgateway")}.Report(ctx, values))
	}
}
