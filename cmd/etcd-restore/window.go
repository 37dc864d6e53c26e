package main

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/changelog"
)

// windowOptions choose a part of a change log.
type windowOptions struct {
	since, until time.Time
	revisions    [2]int64
	lineage      string
}

func (o *windowOptions) flags() []flag {
	return []flag{
		&parsedFlag[time.Time]{Name: flagSince, Destination: &o.since, Config: parseTime, Usage: "only the changes after `TIME`, such as 6h or \"2026-03-01 14:05\""},
		&parsedFlag[time.Time]{Name: flagUntil, Destination: &o.until, Config: parseTime, Usage: "only the changes up to `TIME`"},
		&parsedFlag[[2]int64]{Name: flagRevisions, Destination: &o.revisions, Config: parseRevisions, Usage: "only the changes of the revisions `FIRST..LAST`, both included"},
		lineageFlag(&o.lineage),
	}
}

func parseRevisions(value string) ([2]int64, error) {
	from, to, isRange := strings.Cut(value, "..")
	if !isRange {
		to = from
	}
	first, firstErr := parseRevision(from)
	last, lastErr := parseRevision(to)
	if err := cmp.Or(firstErr, lastErr); err != nil {
		return [2]int64{}, errors.New("give one revision, or two as in 48210..48262")
	}
	if first > last {
		return [2]int64{}, errors.New("the earlier revision comes first")
	}
	return [2]int64{first, last}, nil
}

// window lets what was typed override a variable or the configuration file.
func (o *windowOptions) window(in *invocation) (changelog.Window, error) {
	switch byTime := in.typed(flagSince, flagUntil); {
	case byTime && in.typed(flagRevisions):
		return changelog.Window{}, in.misuse("give --revisions, or --since and --until, not both")
	case o.revisions[0] > 0 && !byTime:
		return changelog.Window{First: o.revisions[0], Last: o.revisions[1], Lineage: o.lineage}, nil
	case !o.until.IsZero() && o.until.Before(o.since):
		return changelog.Window{}, in.misuse("--until %s is before --since %s", changelog.Time(o.until), changelog.Time(o.since))
	}
	return changelog.Window{Since: o.since, Until: o.until, Lineage: o.lineage}, nil
}
