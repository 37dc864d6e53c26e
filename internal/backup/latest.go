package backup

import (
	"context"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/changelog"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/store"
)

// chooseLatest finds the newest data among a store's backups and its change log. It returns a backup
// if that is where the data is, and otherwise a point in the log.
func (b *Backup) chooseLatest(ctx context.Context, path store.Path, log changelog.Log, entries []Entry, report progress.Reporter) (*Entry, changelog.Target, error) {
	var candidates []changelog.Base
	for _, e := range entries {
		candidates = append(candidates, e.base())
	}
	// A backup that is named is only where the replay starts, so other lineages are not considered.
	if len(entries) == 1 && entries[0].path.Same(path) {
		report = progress.Silent{}
		if log.Until().After(entries[0].Created) {
			candidates = nil
		}
	}
	if b.options.Cluster != "" {
		log = logOf(log, entries)
	}
	end, err := log.Latest(ctx, Bases(entries), candidates, b.options.At, b.options.Identities, report)
	if err != nil || len(end.Newer) == 0 {
		return nil, end.Target, err
	}
	newer := slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool { return !slices.Contains(end.Newer, e.base()) })
	if !end.Target.Latest && !slices.ContainsFunc(end.Newer, func(base changelog.Base) bool { return !base.Suspect }) {
		report.Warn("skipping %d suspect backup(s) that are newer than the change log, such as %s", len(newer), newer[0].ID)
		return nil, end.Target, nil
	}
	chosen, err := newest(newer, path, report)
	return &chosen, end.Target, err
}

// timeOfLatest is the latest time that the data chosen by chooseLatest is known to cover.
func timeOfLatest(newer *Entry, end changelog.Target, ranges []changelog.Range) (t time.Time) {
	if newer != nil {
		return newer.Created
	}
	for _, r := range ranges {
		if r.Lineage == end.Lineage {
			t = later(t, r.To.Time)
		}
	}
	return t
}
