package main

import (
	"context"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/ui"
)

type historyOptions struct {
	query            queryOptions
	encryptionConfig string
	prefix           string
	since            time.Time
	read             readOptions
}

func historyCommand() command {
	o := &historyOptions{}
	return command{
		name: "history", summary: "list when an object was created, changed and deleted", argument: "STORE TYPE NAME",
		help: "Reads the change log that follow keeps. To undo a mistake, give the revision before it to --revision. " +
			"The object can also be given as TYPE/NAME. Shows which fields changed, but not their values. " +
			"With --prefix in place of TYPE and NAME, lists the writes to plain keys.",
		examples: []string{"history ./backups namespace shop", `history s3://backups/prod deploy web -n shop --since "2h ago"`, "history ./backups --prefix /apisix/routes/"},
		flags: slices.Concat(o.query.namespaceFlags("default"), []flag{
			prefixFlag(&o.prefix), encryptionConfigFlag(&o.encryptionConfig),
			&parsedFlag[time.Time]{Name: "since", Destination: &o.since, Config: parseTime, Usage: "read only the changes after `TIME`, which is faster"},
		}, o.read.flags()),
		readsObjects: true,
		run:          o.run,
	}
}

func (o *historyOptions) run(ctx context.Context, in *invocation) error {
	q, err := o.query.query(in)
	if err != nil {
		return err
	}
	keys, err := in.keyring(o.encryptionConfig)
	if err != nil {
		return err
	}
	open, err := o.read.openOptions(ctx, in, nil)
	if err != nil {
		return err
	}
	if o.prefix != "" {
		timeline, err := backup.ReadKeyTimeline(ctx, open, o.prefix, o.since, in.out)
		if err == nil {
			in.out.Result(timeline, ui.KeyTimeline(timeline))
		}
		return err
	}
	timeline, err := backup.ReadTimeline(ctx, open, q, o.since, keys, in.out)
	if err == nil {
		in.out.Result(timeline, ui.Timeline(timeline))
	}
	return err
}
