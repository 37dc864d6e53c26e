package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/changelog"
	"github.com/etcd-restore/etcd-restore/internal/metrics"
	"github.com/etcd-restore/etcd-restore/internal/ui"
)

func followCommand() command {
	return command{
		name: "follow", summary: "record every change, for restores to a point in time", needs: "--to STORE",
		help: "Watches etcd and writes its changes to the store, until it is stopped. It takes a base backup when it needs one, " +
			"and then prunes if there are rules. --at and --revision reach any point of the log, and history finds the right one.",
		examples: []string{
			"follow --node master-0 --to ./backups",
			"follow --local --to s3://backups/prod --recipient key.pub --keep-daily 14 --keep-log 48h --listen :9779",
		},
		options: slices.Concat([]option{
			{name: "to", kind: repeated, usage: "keep the log and its backups in `STORE`"},
			{name: "max-lag", usage: "have each write in the store within `DURATION`", standard: "5s", check: isLag},
			{name: "base-every", usage: "take a base backup when the newest is `DURATION` old", standard: "6h", check: isDuration},
			{name: "base-after", usage: "also take one after `SIZE` of stored log, to keep replays short", standard: "64MiB", check: isSize},
			{name: "listen", usage: "serve /healthz and /metrics on `[HOST]:PORT`", check: func(value string) error {
				_, _, err := net.SplitHostPort(value)
				return err
			}},
		}, takeOptions, keepOptions, accessOptions, endpointOptions),
		run: runFollow,
	}
}

func isLag(value string) error {
	lag, err := parseDuration(value)
	if err == nil && lag < 100*time.Millisecond {
		return errors.New("the least is 100ms")
	}
	return err
}

func isSize(value string) error {
	if size, err := humanize.ParseBytes(value); err != nil || size < 64<<10 || size > 1<<40 {
		return fmt.Errorf("%q is not a size from 64KiB on, such as 64MiB", value)
	}
	return nil
}

func runFollow(ctx context.Context, in *invocation) error {
	if len(in.list("to")) > 1 {
		return in.misuse("follow writes to one store; run another follower for a second")
	}
	take, err := in.takeOptions(ctx)
	if err != nil {
		return err
	}
	if in.on("dry-run") {
		return planBackup(ctx, in, take)
	}
	path, err := backup.Locate(ctx, in.text("to"), take.Store)
	if err != nil {
		return err
	}
	followed, lag := backup.NewFollowed(take, path, in.out), in.duration("max-lag")
	defer followed.Close()
	baseAfter, _ := humanize.ParseBytes(in.text("base-after")) // It was checked when it was set.
	follower := changelog.NewFollower(followed, changelog.Options{
		Store: path, Recipients: take.Recipients, MaxLag: lag, BaseEvery: in.duration("base-every"), BaseAfter: int64(baseAfter),
	}, in.out)
	if in.has("listen") {
		stop, err := metrics.Serve(in.text("listen"), func() (metrics.Values, error) {
			values, err := observe(follower.Status(), lag)
			if incomplete := followed.Incomplete(); incomplete != nil {
				values[metrics.FollowSuspect] = metrics.Bool(true)
				return values, errors.Join(err, incomplete)
			}
			return values, err
		})
		if err != nil {
			return in.misuse("--listen: %w", err)
		}
		defer stop()
	}
	if err := follower.Run(ctx); err != nil {
		return err
	}
	in.out.Result(follower.Status(), ui.Followed(follower.Status()))
	return nil
}

// observe also says what is wrong, if anything is.
func observe(s changelog.Status, allowed time.Duration) (metrics.Values, error) {
	lag := time.Since(s.Complete)
	values := metrics.Values{
		metrics.FollowLag: max(lag, 0).Seconds(), metrics.FollowRevision: float64(s.Revision), metrics.FollowWaiting: float64(s.Waiting),
		metrics.FollowBreaks: float64(s.Breaks), metrics.FollowBase: float64(max(s.Base.Unix(), 0)), metrics.FollowSuspect: metrics.Bool(s.BaseSuspect),
	}
	switch {
	case s.Complete.IsZero():
		delete(values, metrics.FollowLag)
		return values, errors.New("it is starting")
	case lag < -time.Second:
		return values, errors.New("the log is dated in the future, so its lag is not known")
	case lag > 3*allowed+time.Second:
		return values, fmt.Errorf("the store is %s behind", lag.Round(time.Second))
	case s.Base.IsZero():
		return values, errors.New("the log has no base backup yet")
	case s.BaseSuspect:
		return values, errors.New("the log's newest base backup is suspect; etcd-restore list says why, and etcd-restore accept clears that if the backup is right")
	}
	return values, nil
}
