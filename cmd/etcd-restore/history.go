package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/changelog"
	"github.com/etcd-restore/etcd-restore/internal/ui"
)

const pointGroup = "A point in the change log, in place of a backup"

var pointOptions = []option{
	{group: pointGroup, name: "at", usage: "the data as it was at `TIME`, such as \"2026-03-01 14:05\", \"10m ago\" or latest", check: func(value string) error {
		if isLatest(value) {
			return nil
		}
		return isMoment(value)
	}},
	{group: pointGroup, name: "revision", usage: "the data as it was at etcd's revision `N`", check: func(value string) error {
		if n, err := strconv.ParseInt(value, 10, 64); err != nil || n < 1 {
			return fmt.Errorf("%q is not a revision", value)
		}
		return nil
	}},
	{group: pointGroup, name: "lineage", usage: "look only in the lineage `ID`, if the point is in several"},
}

func isLatest(value string) bool { return value == "latest" || value == "now" }

// parseMoment also takes a bare "10m", as kubectl's --since does.
func parseMoment(value string) (time.Time, error) {
	if t, err := changelog.ParseTime(value+" ago", time.Now()); err == nil {
		return t, nil
	}
	return changelog.ParseTime(value, time.Now())
}

func isMoment(value string) error {
	_, err := parseMoment(value)
	return err
}

// moment is the zero time for an option that is not set.
func (in *invocation) moment(name string) time.Time {
	t, err := parseMoment(in.text(name))
	if err != nil {
		return time.Time{}
	}
	return t
}

func (in *invocation) target() (changelog.Target, error) {
	t := changelog.Target{Time: in.moment("at"), Latest: isLatest(in.text("at")), Lineage: in.text("lineage")}
	t.Revision, _ = strconv.ParseInt(in.text("revision"), 10, 64) // It was checked when it was set.
	switch {
	case in.has("at") && in.has("revision"):
		return t, in.misuse("give --at or --revision, not both")
	case in.has("lineage") && !t.IsSet():
		return t, in.misuse("--lineage goes with --at or --revision")
	case t.IsSet() && in.argument == "-":
		return t, in.misuse("a change log is in a store, and cannot come from standard input")
	case !t.Time.IsZero():
		in.out.Note("--at %s is %s", in.text("at"), changelog.Time(t.Time))
	}
	return t, nil
}

func historyCommand() command {
	return command{
		name: "history", summary: "list when an object was created, changed and deleted", argument: "STORE TYPE NAME",
		help: "Reads the change log that follow keeps. The revision before a mistake is the one to give to --revision. " +
			"The object can also be given as TYPE/NAME. It shows which fields changed, and no values.",
		examples: []string{"history ./backups namespace shop", `history s3://backups/prod deploy web -n shop --since "2h ago"`},
		options: slices.Concat(withDefault([]option{namespaceOption, allNamespacesOption}, "namespace", "default"), []option{
			encryptionConfigOption,
			{name: "since", usage: "read only the log from `TIME` on, which is quicker", check: isMoment},
		}, readOptions),
		run: runHistory,
	}
}

func runHistory(ctx context.Context, in *invocation) error {
	q, err := in.query()
	if err != nil {
		return err
	}
	keys, err := in.keyring()
	if err != nil {
		return err
	}
	o, err := in.openOptions(ctx)
	if err != nil {
		return err
	}
	timeline, err := backup.ReadTimeline(ctx, o, q, in.moment("since"), keys, in.out)
	if err == nil {
		in.out.Result(timeline, ui.Timeline(timeline))
	}
	return err
}
