package main

import (
	"context"
	"os"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/changelog"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/internal/timeline"
	"github.com/etcd-restore/etcd-restore/internal/ui"
)

type historyOptions struct {
	window           windowOptions
	query            queryOptions
	show             ui.ActivityOptions
	showSecrets      bool
	encryptionConfig string
	prefix           string
	waive            []string
	read             readOptions
}

func historyCommand() command {
	o := &historyOptions{}
	return command{
		name: "history", summary: "show what has happened in the cluster, or to one object", argument: "STORE [TYPE [NAME]]",
		help: "Reads the change log that follow keeps. Without a NAME, groups the writes of all namespaces into bursts, each with the command that undoes it. " +
			"What controllers did in turn is only counted. With a NAME, lists every write to that object. " +
			"With --prefix in place of TYPE and NAME, lists the writes to plain keys.",
		examples: []string{
			"history ./backups --since 6h",
			"history ./backups deploy,cm -n shop -n bank --since 1h --fields",
			"history s3://backups/prod deploy web -n shop",
			"history ./backups --prefix /apisix/routes/",
		},
		flags: slices.Concat(o.window.flags(), o.query.flags(), []flag{
			objectsFlag(&o.show.Objects), fieldsFlag(&o.show.Fields), showSecretsFlag(&o.showSecrets),
			&parsedFlag[int]{Name: "limit", Destination: &o.show.Limit, Value: 12, Config: parseCount, Usage: "show at most `N` bursts, or all with 0"},
			prefixFlag(&o.prefix), encryptionConfigFlag(&o.encryptionConfig), waiveFlag(&o.waive),
		}, o.read.flags()),
		readsObjects: true,
		run:          o.run,
	}
}

func (o *historyOptions) run(ctx context.Context, in *invocation) (err error) {
	read := backup.ActivityOptions{ShowSecrets: o.showSecrets}
	if read.Window, err = o.window.window(in); err != nil {
		return err
	}
	if read.Query, err = o.query.query(in, in.more, ""); err != nil {
		return err
	}
	if read.Query.HasNames() {
		read.Query, _ = o.query.query(in, in.more, "default") // It has just been checked.
	}
	if read.Keys, err = in.keyring(o.encryptionConfig); err != nil {
		return err
	}
	open, err := o.read.openOptions(ctx, in, o.waive)
	if err != nil {
		return err
	}
	switch {
	case o.prefix != "":
		keys, err := backup.ReadKeyTimeline(ctx, open, o.prefix, read.Window, in.out)
		if err == nil {
			in.out.Result(keys, ui.KeyTimeline(keys))
		}
		return err
	case len(read.Query.Targets) > 1:
		return in.misuse("history takes one object's name; for several objects, leave the names out, and add --objects")
	case read.Query.HasNames() && !o.show.Fields:
		one, err := backup.ReadTimeline(ctx, open, read.Query, read.Window, read.Keys, in.out)
		if err == nil {
			in.out.Result(one, ui.Timeline(one))
		}
		return err
	}
	read.Versions = o.show.Fields || in.out.JSON
	activity, err := backup.ReadActivity(ctx, open, read, in.out)
	if err != nil {
		return err
	}
	for i, b := range activity.Bursts {
		activity.Bursts[i].Command = undoOf(in, b, read.Query, activity.Ranges)
	}
	o.show.NeedsAccess = os.Getenv("KUBECONFIG") == ""
	in.out.Result(activity, ui.Activity(activity, o.show))
	return nil
}

// undoOf keeps the filters, so that the command undoes just what is shown.
func undoOf(in *invocation, b timeline.Burst, q objects.Query, ranges []changelog.Range) string {
	var words []string
	for _, word := range in.more {
		words = append(words, shell.Quote(word))
	}
	words = append(words, revisionsFlag(b.FirstRevision, b.LastRevision))
	if slices.ContainsFunc(ranges, func(r changelog.Range) bool {
		return r.Lineage != b.Lineage && r.From.Revision < b.FirstRevision && b.FirstRevision <= r.To.Revision+1
	}) {
		words = append(words, dashed(flagLineage), b.Lineage)
	}
	if b.Interleaved {
		words = append(words, dashed(flagFirstBurst))
	}
	for _, namespace := range q.Namespaces {
		words = append(words, "-n", shell.Quote(namespace))
	}
	if b.Count(objects.Created) > 0 {
		words = append(words, dashed(flagDeleteCreated))
	}
	words = append(words, in.settings.only(flagAllNamespaces, flagSelector, flagEncryptionConfig, flagWaive).shellText())
	return in.otherCommand("undo", strings.TrimSpace(strings.Join(words, " ")))
}
