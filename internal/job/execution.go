package job

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/platform"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/steps"
)

// Execution is a run together with its plan.
type Execution struct {
	Journal *runs.Journal
	Plan    engine.Plan
	// Masters are those whose pods the run stops.
	Masters  []steps.Master
	Platform platform.Extension
	// RollBack, if set, goes back to the old data after a failure that happens once the new etcd has started.
	RollBack func(context.Context) error
}

// ErrQuorumIsBack means that a recovery is no longer needed.
var ErrQuorumIsBack = errors.New("the cluster has a quorum again")

// Forward shows what is left of a run, and queues it.
func (j *Job) Forward(e Execution) {
	j.PreviewForward(e)
	j.Queue(func(ctx context.Context) error { return j.forward(ctx, e) })
}

// Undo shows the steps that undo a run, and queues them.
func (j *Job) Undo(e Execution) {
	j.previewUndo(e)
	j.Queue(func(ctx context.Context) error { return j.undo(ctx, e) })
}

// Runner saves and carries out a run, on the masters that have not been given up.
func (j *Job) Runner(run *runs.Journal) *engine.Runner {
	runner := &engine.Runner{Run: &run.Run, Lock: j.Lock, Report: j.Report}
	for _, m := range run.Spec.Masters {
		if j.Facts.Master(m.Name) == nil {
			runner.Without = append(runner.Without, m.Name)
		}
	}
	return runner
}

// forward runs the plan to its end. After a failure before the API servers start, it rolls the run back.
func (j *Job) forward(ctx context.Context, e Execution) error {
	run, runner := e.Journal, j.Runner(e.Journal)
	// Do not measure the outage after an undo, or if nobody watched the API start: the API may have served for longer than
	// the journal shows. A replacement has no outage.
	timed := run.Kind != runs.KindReplace && run.State == engine.Unfinished && run.Turn == 0 && (!run.Began(run.ServesFrom()) || run.Outage() > 0)
	err := runner.Apply(ctx, e.Plan)
	j.Describe(run, e.Platform)
	if timed {
		j.Result.OutageSeconds = run.Outage().Round(time.Millisecond).Seconds()
	}
	if err == nil && run.Open() {
		paused := j.PartWay(run, fmt.Errorf("%w before the controllers, as asked", outcome.ErrPaused))
		if run.Spec.Setup.IsCopy() {
			paused.Hints = []outcome.Hint{{Text: runs.CopyWarning}, outcome.Hintf("start the copy's controllers and schedulers with: %s", j.Command("resume"))}
		}
		return paused
	}
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	runner.Fail(ctx, err)
	cause := outcome.Hintf("%v", err).Lines()[0]
	switch {
	case ctx.Err() != nil || engine.LostLock(err) || run.IsUp() || run.Began(runs.Remove) || run.Began(runs.SetAside):
	case !run.Began(runs.StartEtcd):
		j.Report.Warn("undoing the %s, which failed: %v", runs.Noun(run.Kind), cause)
		return j.afterRollback(run, err, j.undo(ctx, e))
	case e.RollBack != nil:
		j.Report.Warn("rolling back the restore, which failed: %v", cause)
		return j.afterRollback(run, err, e.RollBack(ctx))
	}
	return j.PartWay(run, err)
}

// undo renames the old data back.
func (j *Job) undo(ctx context.Context, e Execution) error {
	run := e.Journal
	err := j.Runner(run).Undo(ctx, e.Plan)
	j.Describe(run, e.Platform)
	if err != nil {
		return j.PartWay(run, err)
	}
	if !run.Began(runs.Stop) {
		return nil
	}
	var parked []string
	for _, m := range e.Masters {
		if state, err := m.Data.State(ctx); err == nil && m.Spec.HasEtcd() && !run.Spec.Setup.Place(m.Name).Blank && (!state.Complete || run.Began(runs.StartEtcd)) {
			parked = append(parked, m.Name)
		}
	}
	restartedBy := run.Origin()
	if restartedBy == runs.KindRestore {
		restartedBy = "a restore"
	}
	if len(parked) > 0 {
		j.Result.State = append(j.Result.State, fmt.Sprintf("etcd stays parked (it is kept from starting) on %s, where it has no usable data; %s starts it again", strings.Join(parked, ", "), restartedBy))
	}
	return nil
}

// afterRollback reports a failure together with the result of the rollback.
func (j *Job) afterRollback(run *runs.Journal, cause, rollbackErr error) error {
	if rollbackErr != nil {
		failure := outcome.Of(rollbackErr)
		failure.Err = fmt.Errorf("%w\nand the rollback did not finish: %w", cause, rollbackErr)
		return &failure
	}
	if earlier := j.Journals.Find(run.Spec.Supersedes); earlier != nil && earlier.Open() && run.State == engine.Undone {
		return j.PartWay(earlier, cause)
	}
	failure := &outcome.Error{Code: outcome.Failed, Err: cause, State: j.Result.State}
	if errors.Is(cause, ErrQuorumIsBack) {
		return failure.Hint("check that the members agree, and see what is left to fix: %s", j.Command("doctor"))
	}
	return failure.Hint("fix what the error names, and then start the %s again: %s", runs.Noun(run.Kind), j.startAgain(run))
}

// PartWay is the error of a run that stays open.
func (j *Job) PartWay(open *runs.Journal, err error) *outcome.Error {
	failure := &outcome.Error{Code: outcome.PartWay, Err: err, State: open.Describe(), Hints: j.NextSteps(open, engine.FailedNodes(err))}
	if open.IsForward() && open.State == engine.Unfinished && (open.Began(runs.StartAPI) || open.Spec.NoKubernetes && open.IsUp()) {
		failure.Code = outcome.Unfinished
	}
	return failure
}
