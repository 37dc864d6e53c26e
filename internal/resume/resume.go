// Package resume plans resume and rollback. runs.Decide says what each does next, and the package of that kind of run plans it.
package resume

import (
	"cmp"
	"context"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/platform"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/repair"
	"github.com/etcd-restore/etcd-restore/internal/restore"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/setup"
)

// Options are the operator's choices.
type Options struct {
	job.Options
	restore.FollowOptions
}

// Resume plans the rest of the current run, even from the middle of a rollback.
func Resume(ctx context.Context, o Options, report progress.Reporter) (*job.Job, error) {
	return job.Plan("resume", o.Options, report, func(j *job.Job) error { return plan(ctx, j, o.FollowOptions, runs.Request{}) })
}

// Rollback plans the return to the data from before the given run, or from before the current run if runID is empty.
func Rollback(ctx context.Context, o Options, runID string, report progress.Reporter) (*job.Job, error) {
	return job.Plan(runs.KindRollback, o.Options, report, func(j *job.Job) error {
		return plan(ctx, j, o.FollowOptions, runs.Request{Back: true, RunID: runID})
	})
}

func plan(ctx context.Context, j *job.Job, o restore.FollowOptions, request runs.Request) error {
	if err := j.SurveyRun(ctx); err != nil {
		return err
	}
	for _, m := range j.Facts.Masters {
		request.Reached = append(request.Reached, m.Name)
	}
	d := runs.Decide(j.Journals, request)
	if d.Action == runs.NoRun {
		if !j.Refused() {
			j.Findings.Fault(checks.Journal, "", outcome.Hintf("a restore that stopped before it wrote its journal has changed nothing; run it again"), "no run is on record on these masters")
		}
		return nil
	}
	current := d.Current
	extension, err := platform.Of(j.Facts).Open(current)
	if err != nil {
		return err
	}
	j.Preview.State = current.Observed(j.Facts)
	if d.Action != runs.ReturnToNamed {
		j.Describe(current, extension)
	}
	if d.Action == runs.UndoIfStillMember {
		if d.Action = runs.MemberRemoved; repair.IsStillMember(ctx, j.Facts, current) {
			d.Action = runs.Undo
		}
	}

	if done, err := followSetup(ctx, j, o, d, extension); done || err != nil {
		return err
	}
	seeStatus := outcome.Hintf("see which runs have kept data: %s", j.Command("status"))
	switch d.Action {
	case runs.Nothing:
		nothingToDo(j, current, request.Back)
	case runs.UnknownRun:
		j.Findings.Fault(checks.Journal, "", seeStatus, "no run %s is on record", request.RunID)
	case runs.NothingKept:
		j.Findings.Fault(checks.KeptData, "", seeStatus, "run %s has set no data aside", request.RunID)
	case runs.OtherRunOpen:
		j.Findings.Fault(checks.Journal, "", outcome.Join(j.NextSteps(current, nil)...),
			"the %s %s is unfinished, and must be finished or undone first", runs.Noun(current.Kind), current.ID)
	case runs.RolledBack:
		refuseRolledBack(j, current)
	case runs.MemberRemoved:
		j.Findings.Fault(checks.Journal, "", pastRemovalHint(j, current),
			"the old member of %s has been removed, and etcd cannot take a removed member back", current.Spec.Replace.Name)
	default:
		if current.Kind == runs.KindReplace && d.Action != runs.ReturnToNamed {
			repair.FollowReplacement(j, o.Timeout, d, extension)
			return nil
		}
		return restore.Follow(ctx, j, o, d)
	}
	return nil
}

// followSetup deals with machines whose files are only half written. It reports whether that leaves nothing else to plan.
func followSetup(ctx context.Context, j *job.Job, o restore.FollowOptions, d runs.Decision, extension platform.Extension) (done bool, err error) {
	run := d.Current
	switch {
	case run.Spec.Setup == nil:
	case d.Action == runs.Undo && run.OnlySetupIsLeft():
		return true, setup.UndoAlone(ctx, j, run, extension)
	case d.Action == runs.Continue && !run.IsSetUp():
		source := restore.FromBackup(j, o, run)
		if run.Kind == runs.KindReplace {
			source = repair.FromMasters(j)
		}
		err := setup.Again(ctx, j, run, source)
		return j.Refused(), err
	case run.State == engine.Undone && (d.Action == runs.Nothing || d.Action == runs.RolledBack):
		j.Findings = nil // The hosts are blank again, as they should be.
	}
	return false, nil
}

// nothingToDo succeeds only if the cluster is still in the state that the run left.
func nothingToDo(j *job.Job, current *runs.Journal, back bool) {
	if current.IsOutdated(j.Facts) {
		j.Findings.Fault(checks.Quorum, "", outcome.Hintf("see what is wrong: %s", j.Command("doctor")),
			"the %s %s has no step left, but no master serves its data with a quorum", runs.Noun(current.Kind), current.ID)
	}
	if back {
		j.Result.Hints = j.EarlierRunHints()
		j.Preview.Hints = j.Result.Hints
	}
}

func refuseRolledBack(j *job.Job, current *runs.Journal) {
	if current.Kind == runs.KindReplace {
		j.Findings.Fault(checks.Journal, "", outcome.Hintf("run replace-member again"), "the replacement of %s was rolled back, so there is nothing to resume", current.Spec.Replace.Name)
		return
	}
	noun := runs.Noun(current.Origin())
	j.Findings.Fault(checks.Journal, "", outcome.Hintf("start a new %s", noun), "the latest %s was rolled back, so there is nothing to resume", noun)
}

func pastRemovalHint(j *job.Job, current *runs.Journal) outcome.Hint {
	if current.Open() {
		return outcome.Hintf("finish the replacement with: %s", j.Command("resume"))
	}
	return cmp.Or(outcome.Join(j.EarlierRunHints()...), outcome.Hintf("no rollback is needed: the new member has the cluster's data"))
}
