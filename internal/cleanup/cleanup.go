// Package cleanup deletes the data that runs have kept, once it is sure that the cluster no longer needs it.
package cleanup

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/datadir"
	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/wait"
)

// Plan plans the deletion of the data that runs have kept. The journals stay: they record the highest revision.
func Plan(ctx context.Context, o job.Options, report progress.Reporter) (*job.Job, error) {
	return job.Plan("cleanup", o, report, func(j *job.Job) error { return plan(ctx, j) })
}

func plan(ctx context.Context, j *job.Job) error {
	if err := j.SurveyRun(ctx); err != nil {
		return err
	}
	j.Findings.Idle(j.Facts)
	if current := j.Journals.Open(); current != nil {
		j.Findings.Fault(checks.Journal, "", outcome.Join(j.NextSteps(current, j.UnusableMasters())...), "the %s %s is unfinished, and needs its data", runs.Noun(current.Kind), current.ID)
	}
	kept, err := datadir.ListKept(ctx, j.Facts.Masters, j.Journals)
	if j.Preview.Deletes = kept; err != nil || len(kept) == 0 {
		return err
	}
	checkKeptDataIsSpare(j)
	j.Preview.Steps = []job.Step{{Name: "delete", Title: "Deleting the kept data", Nodes: []string{}, Irreversible: "after cleanup, no earlier run can be rolled back"}}
	j.Queue(func(ctx context.Context) error {
		if err := recheckMembers(ctx, j); err != nil {
			return err
		}
		return deleteKept(ctx, j)
	})
	return nil
}

// checkKeptDataIsSpare requires positive evidence that the cluster still has its own data. A quorum is not enough: a
// master that has lost its data bootstraps an empty cluster, which looks healthy.
func checkKeptDataIsSpare(j *job.Job) {
	const risk = "so the kept data may be the last good copy"
	started := runs.LastStartedRevision(j.Facts, j.Journals)
	groups := cluster.Groups(j.Facts.EtcdHosts())
	doctor := outcome.Hintf("see what is wrong: %s", j.Command("doctor"))
	if len(j.Facts.EtcdHosts()) == 0 {
		j.Findings.Fault(checks.KeptData, "", doctor, "no etcd member was found, %s", risk)
	}
	for _, m := range j.Facts.EtcdHosts() {
		switch {
		case !m.HasQuorum():
			j.Findings.Fault(checks.KeptData, m.Name, doctor, "etcd is not healthy on this master, %s", risk)
		case m.Status.Corrupt:
			j.Findings.Fault(checks.KeptData, m.Name, doctor, "etcd has a CORRUPT alarm, %s", risk)
		case !slices.Contains(groups[0], m):
			j.Findings.Fault(checks.KeptData, m.Name, doctor, "etcd on this master serves different data from %s, %s", groups[0][0].Name, risk)
		case m.Emptied || m.Unconfigured || m.Revision() < started:
			hint := outcome.Hintf("restore a backup: %s\nor see which runs have kept data to go back to: %s", j.Command("restore BACKUP"), j.Command("status"))
			j.Findings.Fault(checks.KeptData, m.Name, hint,
				"etcd on this master has been emptied or set back since the last run, and is at revision %d, %s", m.Revision(), risk)
		}
	}
}

// recheckMembers checks again just before the deletion, since the operator may have taken long to confirm the plan.
func recheckMembers(ctx context.Context, j *job.Job) error {
	err := wait.All(j.Facts.EtcdHosts(), func(_ int, m *cluster.Master) error {
		now, err := m.Etcd.Status(ctx)
		if err != nil {
			return fmt.Errorf("%s: %w", m.Name, err)
		}
		if !now.Quorum || now.Corrupt || now.DataID() != m.Status.DataID() || now.Revision < m.Status.Revision {
			return fmt.Errorf("etcd on %s has changed since the plan was made", m.Name)
		}
		return nil
	})
	if err == nil {
		return nil
	}
	failure := &outcome.Error{Code: outcome.Refused, Err: err, State: []string{"nothing was deleted"}}
	return failure.Hint("see what is wrong: %s", j.Command("doctor"))
}

func deleteKept(ctx context.Context, j *job.Job) error {
	// Recorded first, so that no rollback trusts half-deleted data.
	for _, earlier := range j.Journals {
		if !earlier.Cleaned {
			earlier.Cleaned = true
			if err := j.Runner(&earlier).Save(ctx); err != nil {
				return err
			}
		}
	}
	return progress.Do(j.Report, "Deleting the kept data", 0, func(io.Writer) error {
		for _, kept := range j.Preview.Deletes {
			err := j.Lock.Retry(ctx, kept.Node, func() error { return kept.Delete(ctx, j.Lock.Node(kept.Node)) })
			if err != nil {
				return fmt.Errorf("delete %s on %s: %w", kept.Path, kept.Node, err)
			}
			j.Result.Deleted = append(j.Result.Deleted, kept)
		}
		return nil
	})
}
