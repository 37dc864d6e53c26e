package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/drill"
	"github.com/etcd-restore/etcd-restore/internal/metrics"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/trial"
	"github.com/etcd-restore/etcd-restore/internal/ui"
)

type drillOptions struct {
	from      objectOptions
	apiServer string
	report    reportOptions
}

func drillCommand() command {
	o := &drillOptions{}
	return command{
		name: "drill", summary: "test a backup by starting etcd on it, and reading every object", argument: "BACKUP",
		help: "Restores the backup into a temporary folder, starts a real etcd on it, and compares every key with the backup. Then decrypts and decodes every object, " +
			"lists them all through a real kube-apiserver if there is one, and says whether the backup can rebuild blank hosts. " +
			"Needs no cluster and no root, and leaves nothing on this machine. Leaves a note of the result in the store, if it may write there. " +
			"Exits 3 if the backup fails the test. The JSON is a record for an auditor.",
		examples: []string{"drill ./backups", "drill s3://backups/prod --identity key.txt -o json"},
		flags:    slices.Concat([]flag{apiServerFlag(&o.apiServer), clusterNameFlag(&o.report.sinks.Cluster.GivenName)}, o.from.flags(), o.report.flags()),
		run:      o.run,
	}
}

// drillRecord has no Brief if the backup could not be opened.
type drillRecord struct {
	*backup.Brief
	Drill *drill.Result `json:"drill"`
}

func (o *drillOptions) run(ctx context.Context, in *invocation) error {
	record := drillRecord{Drill: drill.Begin(currentVersion())}
	err := record.Drill.End(o.drill(ctx, in, &record))
	if record.Brief != nil {
		in.out.Result(record, ui.Drill(*record.Brief, record.Drill, time.Now()))
	} else if len(record.Drill.Checks) > 0 {
		in.out.Result(record, nil)
	}
	values := metrics.Values{metrics.DrillSucceeded: metrics.Bool(err == nil)}
	if err == nil {
		values[metrics.DrillSuccess], values[metrics.DrillDuration] = metrics.Now(), record.Drill.Seconds
		o.report.beat(ctx, in)
	}
	if len(record.Drill.Checks) > 0 && ctx.Err() == nil {
		o.noteInStore(ctx, in, err == nil)
	}
	return errors.Join(err, o.report.sinks.Report(ctx, values))
}

// noteInStore is for list --all-profiles. A drill needs no right to write, so a refusal is no failure.
func (o *drillOptions) noteInStore(ctx context.Context, in *invocation, passed bool) {
	source := o.from.source
	if in.readsStdin() || in.typed(flagLabel) {
		return
	}
	path, err := backup.Locate(ctx, in.argument, source.read.store)
	if err == nil {
		err = backup.NoteDrill(ctx, path, source.read.cluster, passed)
	}
	if err != nil {
		in.out.Note("The store did not take a note of this drill, so list --all-profiles will not show it: %v", err)
	}
}

func (o *drillOptions) drill(ctx context.Context, in *invocation, record *drillRecord) error {
	keys, err := in.keyring(o.from.encryptionConfig)
	if err != nil {
		return err
	}
	options := drill.Options{Waive: o.from.source.waive, NoAPIServer: trial.ErrNoProgram.Error()}
	if options.APIServer, err = in.findAPIServer(ctx, o.apiServer); err != nil {
		return err
	}
	b, err := o.from.source.open(ctx, in)
	if err != nil {
		if failure := outcome.Of(err); failure.Code == outcome.Refused {
			record.Drill.Note(drill.CheckBackup, drill.Failed, "%v", err)
		}
		return new(outcome.Of(err))
	}
	defer b.Close()
	record.Brief = new(b.Brief())
	o.report.sinks.Cluster.ID, o.report.sinks.Cluster.Name = b.ClusterID, record.ClusterName
	if err := b.AddKeys(ctx, keys); err != nil {
		return err
	}
	// A program that merely happens to be installed must not fail a good backup.
	if program, version := options.APIServer, b.Summary.KubernetesVersion; program != nil && o.apiServer == "" && !program.Suits(version) {
		options.APIServer, options.NoAPIServer = nil, fmt.Sprintf("the kube-apiserver on PATH is %s, and the backup is from %s", program.Version, version)
	}
	return b.Drill(ctx, options, record.Drill, in.out)
}
