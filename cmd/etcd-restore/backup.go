package main

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/metrics"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/seal"
	"github.com/etcd-restore/etcd-restore/internal/store"
	"github.com/etcd-restore/etcd-restore/internal/ui"
)

var takeOptions = []option{
	{name: "recipient", kind: repeated, usage: "encrypt to an age or SSH public `KEY`, or to those in a file; it can be repeated"},
	{name: "unencrypted", kind: toggle, usage: "allow an upload to a bucket with no --recipient, although it holds every Secret and the CA keys"},
	{name: "drill", kind: toggle, usage: "start etcd on the backup, and read the stored files back, before pruning"},
	{name: "stall-timeout", usage: "give up on a snapshot if etcd sends nothing for `DURATION`", standard: "30s", check: isDuration},
	storeTimeoutOption, waiveOption, dryRunOption,
}

func backupCommand() command {
	return command{
		name: "backup", summary: "take a backup, and print where it is", needs: "--to STORE",
		help: "Stores a verified snapshot from a healthy member, with each master's manifests, certificates and " +
			"configuration. With --endpoints alone it stores the snapshot only. A backup holds every Secret and " +
			"the cluster's CA keys, so a bucket needs --recipient, or else --unencrypted. If any copy fails, the exit code is not 0.",
		examples: []string{
			"backup --node master-0 --to ./backups",
			"backup --local --to s3://backups/prod --to /mnt/second --recipient key.pub --drill --keep-last 24 --keep-daily 14",
			"backup --endpoints https://10.0.0.1:2379 --cacert ca.crt --cert client.crt --key client.key --to ./backups",
		},
		options: slices.Concat([]option{
			{name: "to", kind: repeated, usage: "put the backup in a folder of its own under `STORE`; repeat it for a second copy"},
		}, takeOptions, keepOptions, metricsOptions, accessOptions, endpointOptions),
		run: withMetrics(runBackup),
	}
}

func (in *invocation) takeOptions(ctx context.Context) (o backup.TakeOptions, err error) {
	o = backup.TakeOptions{
		Stores: in.list("to"), Store: in.storeOptions(), Stall: in.duration("stall-timeout"),
		Waive: in.list("waive"), Drill: in.on("drill"), Policy: in.policy(), Tool: currentVersion(),
	}
	if len(o.Stores) == 0 {
		return o, in.misuse("say where the backup goes with --to STORE")
	}
	if o.Recipients, err = seal.ParseRecipients(in.list("recipient")); err != nil {
		return o, in.misuse("--recipient: %w", err)
	}
	if i := slices.IndexFunc(o.Stores, store.IsBucket); i >= 0 && len(o.Recipients.Names) == 0 && !in.on("unencrypted") {
		return o, refuseUnencrypted(o.Stores[i])
	}
	o.Access, o.Endpoints, err = in.mastersOrEndpoints(ctx, "")
	return o, err
}

func refuseUnencrypted(bucket string) error {
	return outcome.New(outcome.Usage, "a backup holds every Secret and the cluster's CA keys, and would go to %s unencrypted; nothing was uploaded", store.Label(bucket)).
		Hint("add --recipient with an age or SSH public key; to make a key pair, run: age-keygen -o key.txt").
		Hint("or add --unencrypted, if everyone who can read the bucket may take over the cluster")
}

func planBackup(ctx context.Context, in *invocation, o backup.TakeOptions) error {
	prepared, err := backup.Prepare(ctx, o, in.out)
	if err != nil {
		return err
	}
	defer prepared.Close()
	in.out.Result(prepared, ui.BackupPlan(prepared))
	return cmp.Or(prepared.Unreachable(), prepared.Failure())
}

func runBackup(ctx context.Context, in *invocation, values metrics.Values) (err error) {
	began := time.Now()
	defer func() {
		values[metrics.BackupAttempt], values[metrics.BackupSucceeded] = metrics.Now(), metrics.Bool(err == nil)
	}()
	o, err := in.takeOptions(ctx)
	if err != nil {
		return err
	}
	if in.on("dry-run") {
		return planBackup(ctx, in, o)
	}
	prepared, err := backup.Prepare(ctx, o, in.out)
	if err != nil {
		return withState(err, "no backup was stored")
	}
	defer prepared.Close()
	taken, err := prepared.Take(ctx)
	// It must not pass for the drill command, which alone shows that a key opens the backups.
	if taken.Drill != nil {
		values[metrics.BackupDrill] = metrics.Now()
	}
	if taken.Manifest == nil {
		return err
	}
	var locations []string
	whole := !taken.DrillFailed
	for _, stored := range taken.Copies {
		if whole = whole && stored.Error == ""; stored.Error == "" {
			locations = append(locations, stored.Location)
		}
	}
	in.out.Aside(ui.Aftermath(taken))
	in.out.Result(taken, ui.Paths(locations))
	if values[metrics.BackupSuspect] = metrics.Bool(!taken.Good()); whole && taken.Dependable() {
		values[metrics.BackupSuccess], values[metrics.BackupDuration] = metrics.Now(), time.Since(began).Seconds()
		values[metrics.BackupSize], values[metrics.BackupRevision] = float64(taken.Size()), float64(taken.Etcd.Revision)
	}
	return err
}
