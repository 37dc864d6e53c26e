package main

import (
	"context"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/drill"
	"github.com/etcd-restore/etcd-restore/internal/metrics"
	"github.com/etcd-restore/etcd-restore/internal/ui"
)

func drillCommand() command {
	return command{
		name: "drill", summary: "prove a backup by starting etcd on it", argument: "BACKUP",
		help: "Restores the backup into a scratch folder, starts a real etcd on it, reads every key and compares them with " +
			"the manifest. It needs no cluster and no root, and leaves nothing behind. It exits 3 if the backup is at fault.",
		examples: []string{"drill ./backups", "drill s3://backups/prod --identity key.txt"},
		options:  slices.Concat(openOptions, metricsOptions),
		run:      withMetrics(runDrill),
	}
}

func runDrill(ctx context.Context, in *invocation, values metrics.Values) error {
	began := time.Now()
	values[metrics.DrillSucceeded] = 0
	return withBackup(func(ctx context.Context, in *invocation, b *backup.Backup) error {
		result, err := b.Drill(ctx, in.out)
		if err != nil {
			return err
		}
		result.Seconds = time.Since(began).Round(time.Millisecond).Seconds()
		values[metrics.DrillSucceeded], values[metrics.DrillSuccess], values[metrics.DrillDuration] = 1, metrics.Now(), result.Seconds
		in.out.Result(struct {
			backup.Brief
			Drill drill.Result `json:"drill"`
		}{b.Brief(), result}, ui.Drill(b.Brief(), result, time.Now()))
		return nil
	})(ctx, in)
}
