package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/metrics"
	"github.com/etcd-restore/etcd-restore/internal/ui"
)

type backupOptions struct {
	takeOptions
	report reportOptions
}

func backupCommand() command {
	o := &backupOptions{}
	return command{
		name: "backup", summary: "take a backup, and print where it is", needs: "--to STORE",
		help: "Stores a verified and signed snapshot from a healthy member, with each master's manifests, certificates and " +
			"configuration. With --endpoints alone, only the snapshot is stored. A backup holds every Secret and " +
			"the cluster's CA keys, so a bucket needs --recipient, or else --unencrypted. If any copy fails, the exit code is not 0.",
		examples: []string{
			"backup --node master-0 --to ./backups",
			"backup --node master-0 --to ./backups --label pre-upgrade --pin",
			"backup --local --to s3://backups/prod --to /mnt/second --recipient key.pub --drill --keep-last 24 --keep-daily 14",
			"backup --endpoints https://10.0.0.1:2379 --cacert ca.crt --cert client.crt --key client.key --to ./backups",
		},
		flags: slices.Concat([]flag{
			&repeatedFlag{Name: flagTo, Destination: &o.take.Stores, Usage: "put the backup in a new folder under `STORE`; repeat the flag for a second copy"},
			labelFlag(&o.take.Label),
			&cli.BoolFlag{Name: "pin", Destination: &o.take.Pin, Usage: "keep the backup from every prune, until pin --remove"},
		}, o.flags(), o.report.flags(), o.etcd.flags()),
		run: o.run,
	}
}

func (o *backupOptions) run(ctx context.Context, in *invocation) error {
	if o.dryRun {
		return o.plan(ctx, in)
	}
	values := metrics.Values{}
	err := o.takeBackup(ctx, in, values)
	values[metrics.BackupAttempt] = metrics.Now()
	values[metrics.BackupSucceeded] = metrics.Bool(err == nil)
	if _, isGood := values[metrics.BackupSuccess]; isGood && err == nil {
		o.report.beat(ctx, in)
	}
	o.report.sinks.Cluster.GivenName = o.take.ClusterName
	return errors.Join(err, o.report.sinks.Report(ctx, values))
}

func (o *backupOptions) takeBackup(ctx context.Context, in *invocation, values metrics.Values) error {
	began := time.Now()
	take, err := o.options(ctx, in)
	if err != nil {
		return err
	}
	prepared, err := backup.Prepare(ctx, take, in.out)
	if err != nil {
		return withState(err, "no backup was stored")
	}
	defer prepared.Close()
	taken, err := prepared.Take(ctx)
	// This is not the metric of the drill command, which alone shows that a key decrypts the backups.
	if taken.Drill != nil {
		values[metrics.BackupDrill] = metrics.Now()
	}
	if taken.Manifest == nil {
		return err
	}
	o.report.sinks.Cluster = metrics.Cluster{ID: taken.ClusterID(), Name: taken.ClusterName}
	var locations []string
	for _, stored := range taken.Copies {
		if stored.Error == "" {
			locations = append(locations, stored.Location)
		}
	}
	in.out.Aside(ui.Aftermath(taken))
	in.out.Result(taken, ui.Paths(locations))
	values[metrics.BackupSuspect] = metrics.Bool(!taken.Good())
	if taken.Rebuild != nil {
		values[metrics.BackupGaps] = float64(len(taken.Rebuild.Gaps))
	}
	if len(locations) == len(taken.Copies) && !taken.DrillFailed && taken.Dependable() {
		values[metrics.BackupSuccess] = metrics.Now()
		values[metrics.BackupDuration] = time.Since(began).Seconds()
		values[metrics.BackupSize] = float64(taken.Size())
		values[metrics.BackupRevision] = float64(taken.Etcd.Revision)
	}
	return err
}
