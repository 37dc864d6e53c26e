package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/store"
)

const storeGroup = "Using a store"

func storeTimeoutFlag(o *store.Options) flag {
	return &durationFlag{
		Category: storeGroup, Name: "store-timeout", Destination: &o.Timeout, Value: 2 * time.Minute, Config: parseDuration,
		Usage: "retry a request to a bucket that transfers no data for `DURATION`",
	}
}

func clusterFlag(id *string) flag {
	return &cli.StringFlag{Category: storeGroup, Name: flagCluster, Destination: id, Usage: "in a store of several clusters, use the one with this `NAME`, or whose ID starts with it"}
}

func keepFlags(p *backup.Policy) []flag {
	return inGroup("What to keep; a backup stays if any rule wants it",
		&parsedFlag[int]{Name: "keep-last", Destination: &p.Last, Config: parseCount, Usage: "the `N` newest backups"},
		&durationFlag{Name: "keep-within", Destination: &p.Within, Config: parseRetention, Usage: "all backups from the `DURATION` before the newest, such as 48h or 30d"},
		&parsedFlag[int]{Name: "keep-hourly", Destination: &p.Hourly, Config: parseCount, Usage: "the newest backup of each of the last `N` hours that have one"},
		&parsedFlag[int]{Name: "keep-daily", Destination: &p.Daily, Config: parseCount, Usage: "the same for `N` days, in UTC"},
		&parsedFlag[int]{Name: "keep-weekly", Destination: &p.Weekly, Config: parseCount, Usage: "the same for `N` weeks"},
		&parsedFlag[int]{Name: "keep-monthly", Destination: &p.Monthly, Config: parseCount, Usage: "the same for `N` months"},
		&durationFlag{Name: "keep-log", Destination: &p.Log, Config: parseRetention, Usage: "the last `DURATION` of the change log (default: since the oldest backup that stays, up to 7d)"},
	)
}

var ambiguousTime = regexp.MustCompile(`^[\d.]+$|(^|[^h\d.])[\d.]+m([^s]|$)`)

// parseRetention refuses what would delete far more than was meant: in other tools 30 is days, and 6m is months.
func parseRetention(value string) (time.Duration, error) {
	if ambiguousTime.MatchString(value) {
		return 0, fmt.Errorf("%q could be read in several ways; give hours, days or weeks, such as 12h, 30d or 26w", value)
	}
	return parseDuration(value)
}

// withPath finds the store or backup that the argument names.
func (in *invocation) withPath(ctx context.Context, o store.Options, use func(store.Path) error) error {
	path, err := backup.Locate(ctx, in.argument, o)
	if err != nil {
		return err
	}
	err = use(path)
	// A path that does not exist is refused, as by the commands that open a backup.
	if failure, ok := errors.AsType[*fs.PathError](err); ok && errors.Is(err, fs.ErrNotExist) && failure.Path == path.OnDisk() {
		refusal := outcome.Of(err)
		refusal.Code = outcome.Refused
		return &refusal
	}
	return err
}
