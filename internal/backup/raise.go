package backup

import (
	"math"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/changelog"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/runs"
)

// raisedRevision returns a revision above any that the backup's cluster can have served by now (invariant 6).
func (b *Backup) raisedRevision(now time.Time, report progress.Reporter) (int64, error) {
	taken := b.Time
	// A file's date may be that of a copy, or of no event at all.
	if b.TimeFrom == "file" {
		taken = time.Time{}
	}
	if taken.After(now.Add(clockSlack)) {
		report.Warn("this machine's clock says %s, which is before the backup's time, %s, so the new revision comes from the backup's time. "+
			"That is too low if the cluster's revision has been raised since the backup. If the clock is wrong, set it and extract again",
			changelog.Time(now), changelog.Time(taken))
	}
	return revisionBound(b.File.Info().Revision, taken, now)
}

// revisionBound cannot ask the cluster, which may have been restored to a higher revision since the backup. So it relies
// on time, as a restore does when the highest revision is unknown: no cluster makes a million revisions a second.
// The time of the backup is zero if it is unknown.
func revisionBound(revision int64, taken, now time.Time) (int64, error) {
	now = later(now, taken)
	// The backup's revision is ahead of the clock if a fast clock has set it.
	step := int64(runs.RevisionMargin)
	if !taken.IsZero() {
		step += now.Sub(taken).Microseconds()
	}
	if revision > math.MaxInt64-step {
		return 0, outcome.New(outcome.Refused, "the backup's revision, %d, is too high to be raised", revision).Hint("use an earlier backup")
	}
	return max(revision+step, now.UnixMicro()), nil
}
