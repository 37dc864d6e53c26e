package main

import (
	"github.com/urfave/cli/v3"

	"github.com/etcd-restore/etcd-restore/internal/metrics"
)

// metricsFlags say where a command's metrics go. A command fails if they cannot be reported, since no alert would show that.
func metricsFlags(sinks *metrics.Sinks) []flag {
	return inGroup("Reporting to Prometheus",
		&cli.StringFlag{Name: flagMetricsFile, Destination: &sinks.File, Usage: "write the metrics to `FILE`, for the node exporter's textfile collector"},
		&cli.StringFlag{Name: flagPushgateway, Destination: &sinks.Pushgateway, Validator: metrics.CheckPushgateway, Usage: "push the metrics to the Pushgateway at `URL`"},
	)
}
