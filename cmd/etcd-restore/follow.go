package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v3"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/changelog"
	"github.com/etcd-restore/etcd-restore/internal/metrics"
	"github.com/etcd-restore/etcd-restore/internal/ui"
)

type followOptions struct {
	takeOptions
	log    changelog.Options
	listen string
}

func followCommand() command {
	o := &followOptions{}
	return command{
		name: "follow", summary: "record every change, for restores to a point in time", needs: "--to STORE",
		help: "Watches etcd and writes its changes to the store's change log, until you stop it. Takes a base backup when one is needed, " +
			"and then prunes if there are keep rules. --at and --revision reach any point of the change log, and the history command finds the right one.",
		examples: []string{
			"follow --node master-0 --to ./backups",
			"follow --local --to s3://backups/prod --recipient key.pub --keep-daily 14 --keep-log 48h --listen :9779",
		},
		flags: slices.Concat([]flag{
			&repeatedFlag{Name: flagTo, Destination: &o.take.Stores, Usage: "keep the change log and its backups in `STORE`"},
			&durationFlag{Name: "max-lag", Destination: &o.log.MaxLag, Value: 5 * time.Second, Config: parseLag, Usage: "store each write within `DURATION`"},
			&durationFlag{Name: "base-every", Destination: &o.log.BaseEvery, Value: 6 * time.Hour, Config: parseDuration, Usage: "take a base backup when the newest is `DURATION` old"},
			&parsedFlag[int64]{
				Name: "base-after", Destination: &o.log.BaseAfter, Value: 64 << 20, DefaultText: "64MiB", Config: parseSize,
				Usage: "also take a base backup after `SIZE` of stored changes, to keep replays short",
			},
			&cli.StringFlag{Name: "listen", Destination: &o.listen, Validator: isHostPort, Usage: "serve /healthz and /metrics on `[HOST]:PORT`"},
		}, o.flags(), o.etcd.flags()),
		run: o.run,
	}
}

func parseLag(value string) (time.Duration, error) {
	lag, err := parseDuration(value)
	if err == nil && lag < 100*time.Millisecond {
		return 0, errors.New("the minimum is 100ms")
	}
	return lag, err
}

func parseSize(value string) (int64, error) {
	size, err := humanize.ParseBytes(value)
	if err != nil || size < 64<<10 || size > 1<<40 {
		return 0, fmt.Errorf("%q is not a size between 64KiB and 1TiB, such as 64MiB", value)
	}
	return int64(size), nil
}

func isHostPort(value string) error {
	_, _, err := net.SplitHostPort(value)
	return err
}

func (o *followOptions) run(ctx context.Context, in *invocation) error {
	if len(o.take.Stores) > 1 {
		return in.misuse("follow writes to one store; for a second store, run a second follow command")
	}
	if o.dryRun {
		return o.plan(ctx, in)
	}
	take, err := o.options(ctx, in)
	if err != nil {
		return err
	}
	path, err := backup.Locate(ctx, take.Stores[0], take.Store)
	if err != nil {
		return err
	}
	followed := backup.NewFollowed(take, path, in.out)
	defer followed.Close()
	o.log.Store, o.log.Recipients = path, take.Recipients
	follower := changelog.NewFollower(followed, o.log, in.out)
	if o.listen != "" {
		cluster := func() metrics.Cluster {
			id, name := followed.Cluster()
			return metrics.Cluster{GivenName: take.ClusterName, ID: id, Name: name}
		}
		stop, err := metrics.Serve(o.listen, cluster, func() (metrics.Values, error) {
			values, err := observe(follower.Status(), o.log.MaxLag)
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
		return values, errors.New("follow is starting")
	case lag < -time.Second:
		return values, errors.New("the change log is dated in the future, so its lag is not known")
	case lag > 3*allowed+time.Second:
		return values, fmt.Errorf("the store is %s behind", lag.Round(time.Second))
	case s.Base.IsZero():
		return values, errors.New("the change log has no base backup yet")
	case s.BaseSuspect:
		return values, errors.New("the change log's newest base backup is suspect; etcd-restore list says why, and etcd-restore accept marks the backup as good if it is correct")
	}
	return values, nil
}
