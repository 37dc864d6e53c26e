package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// compareWithLive counts what a run would change. It works in the background during planning, since it mostly waits
// for etcd. finish takes the planning's error, and adds the result to the preview.
func compareWithLive(ctx context.Context, j *job.Job, b *backup.Backup) (finish func(error) error) {
	if isOnlyEtcd(j, b.Summary) {
		return func(planErr error) error { return planErr } // There are no objects, and the plan counts revisions instead.
	}
	// A slow link or an unhealthy member must not delay a restore only to complete this count.
	const bytesASecond = 50e6
	limit := time.Duration(30+b.File.Info().Size/bytesASecond) * time.Second
	timed, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("the comparison took longer than %s", limit))
	var comparing sync.WaitGroup
	var comparison backup.Comparison
	var err error
	comparing.Go(func() {
		// The checks have already said what is wrong with the members.
		comparison, err = b.CompareLive(timed, nil, j.Facts.Existing(), backup.CompareOptions{}, progress.Silent{})
	})
	return func(planErr error) error {
		defer cancel()
		if planErr != nil {
			cancel()
		}
		_ = progress.Do(j.Report, "Comparing with the live objects", 0, func(io.Writer) error { comparing.Wait(); return nil })
		j.Preview.Objects = comparison.Diff
		switch {
		case err == nil || errors.Is(err, backup.ErrNoMember):
		case b.Location == "":
			j.Findings.Warn(checks.Diff, "", "the live objects could not be compared with the kept data: %v", err)
		default:
			j.Findings.Advise(checks.Diff, "", outcome.Hintf("try: %s", j.Command("diff "+shell.Quote(b.Location))), "the live objects could not be compared with the backup: %v", err)
		}
		return cmp.Or(planErr, context.Cause(ctx))
	}
}

// revisionsLost is nil unless the live data is known to descend from the backup. Revisions of unrelated data cannot be compared.
func revisionsLost(facts *cluster.Facts, journals runs.Journals, b *backup.Backup) *int64 {
	var lost *int64
	for _, m := range facts.Masters {
		since, descends := descendsSince(m, journals, b)
		if count := m.Revision() - since; descends && count >= 0 && (lost == nil || count > *lost) {
			lost = &count
		}
	}
	return lost
}

// descendsSince returns the revision at which a master's data was the backup's.
func descendsSince(m *cluster.Master, journals runs.Journals, b *backup.Backup) (revision int64, descends bool) {
	info := b.File.Info()
	// A member that was emptied comes back with its old ID, and other data.
	if m.Status != nil && m.Status.ClusterUID != b.Summary.Identity.UID {
		return 0, false
	}
	for _, earlier := range slices.Backward(journals) {
		if m.Status != nil && earlier.Spec.ClusterID == m.Status.ClusterID && earlier.Spec.Source.Is(info, b.Replayed) {
			return earlier.Spec.Revision, true
		}
	}
	now := cluster.MemberIDs(m.Members())
	return info.Revision, slices.ContainsFunc(info.Members, func(past snapshot.Member) bool { return slices.Contains(now, past.ID) })
}
