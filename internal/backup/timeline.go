package backup

import (
	"context"
	"io"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/changelog"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
)

// Timeline is what the change log has of one object.
type Timeline struct {
	Events []objects.Event `json:"events"`
	// Ranges are what can be restored. An event may lie outside them.
	Ranges []changelog.Range `json:"ranges"`
	// Since is the zero time if the whole log was read.
	Since time.Time `json:"since,omitzero"`
	// Elsewhere names other namespaces in which the name was written.
	Elsewhere []string `json:"-"`
}

// ReadTimeline opens the log's newest base too, for its types and its keys.
func ReadTimeline(ctx context.Context, o OpenOptions, q objects.Query, since time.Time, keys kube.Keyring, report progress.Reporter) (t Timeline, err error) {
	path, err := Locate(ctx, o.Location, o.Store)
	if err != nil {
		return t, err
	}
	log, found, err := readLog(ctx, path, o.Cluster, report)
	if err != nil {
		return t, new(Backup).advise(err)
	}
	entries := found.entries
	log = logOf(log, entries)
	if t.Ranges = log.Ranges(Bases(entries)); len(t.Ranges) == 0 {
		return t, outcome.New(outcome.Refused, "%s has no change log with a backup to start from", path.Label()).Hint("etcd-restore follow records a change log")
	}
	b, err := openNewestBase(ctx, log, Bases(entries), o, report)
	if err != nil {
		return t, err
	}
	defer b.Close()
	base, err := b.Objects(ctx, keys, report)
	if err != nil {
		return t, err
	}
	types, err := base.Types(ctx)
	if err != nil {
		return t, err
	}
	timeline := base.Timeline(q, types)
	var next int64
	err = progress.Do(report, "Reading the change log", 0, func(io.Writer) error {
		return log.Scan(ctx, since, o.Identities, func(lineage string, r changelog.Revision) error {
			if r.Number != next {
				timeline.Skip()
			}
			next = r.Number + 1
			for _, write := range r.Writes {
				pair, err := write.Pair()
				if err != nil {
					return err
				}
				timeline.Add(objects.Event{Time: r.Seen, Earliest: r.Seen.Add(-r.Doubt), Revision: r.Number, Lineage: lineage}, pair.Key, pair.Value, pair.Version)
			}
			return nil
		}, func(damage error) { report.Warn("%v; those writes are not listed", damage) })
	})
	if err != nil {
		return t, b.advise(err)
	}
	t.Since = since
	t.Events, t.Elsewhere, err = timeline.Events()
	return t, err
}

// openNewestBase skips a damaged base, since any base has the types and the keys. The log must have a range.
func openNewestBase(ctx context.Context, log changelog.Log, bases []changelog.Base, o OpenOptions, report progress.Reporter) (*Backup, error) {
	for {
		base := slices.MaxFunc(log.Ranges(bases), func(a, b changelog.Range) int { return a.To.Time.Compare(b.To.Time) }).NewestBase()
		o.Location = base.Location
		b, err := Open(ctx, o, report)
		bases = slices.DeleteFunc(bases, func(other changelog.Base) bool { return other.Location == base.Location })
		if !isDamage(err) || len(log.Ranges(bases)) == 0 {
			return b, err
		}
		report.Warn("%v; an earlier backup is read in its place", err)
	}
}
