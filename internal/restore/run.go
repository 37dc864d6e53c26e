package restore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
)

func (j *Job) newRun(from journal) *run {
	from.Steps = maps.Clone(from.Steps)
	return &run{journal: from, Job: j, down: map[string]error{}, heartbeats: map[string]heartbeat{}}
}

func (r *run) runner() *engine.Runner {
	runner := &engine.Runner{Run: &r.journal.Run, Lock: r.lock, Report: r.report}
	for _, m := range r.spec.Masters {
		if r.facts.Master(m.Name) == nil {
			runner.Without = append(runner.Without, m.Name)
		}
	}
	return runner
}

// askForPause puts the pause in the journal, so that it holds for whoever resumes an interrupted run.
func (r *run) askForPause() {
	if r.options.PauseBeforeControllers && r.forwards() && r.Kind != kindReplace && !r.Began(phaseControllers) {
		r.PauseBefore, r.Paused = phaseControllers, r.Paused && !r.options.PauseAgain
	}
}

// forward carries a run to its end. A failure before the API servers start rolls it back.
func (r *run) forward(ctx context.Context) error {
	runner := r.runner()
	// After an undo, or with nobody watching its start, the API may have served for longer than the journal shows.
	// A replacement has no outage.
	timed := r.Kind != kindReplace && r.State == engine.Unfinished && r.Turn == 0 && (!r.Began(phaseAPI) || r.outage() > 0)
	err := runner.Apply(ctx, r.plan())
	if r.result.describe(r.journal); timed {
		r.result.OutageSeconds = r.outage().Round(time.Millisecond).Seconds()
	}
	switch {
	case err == nil && r.Open():
		return r.partWay(&r.journal, fmt.Errorf("%w before the controllers, as asked", outcome.ErrPaused))
	case err == nil:
		return nil
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	runner.Fail(ctx, err)
	switch {
	case ctx.Err() != nil || engine.LostLock(err) || r.Began(phaseAPI) || r.Began(phaseRemove) || r.Began(phaseSetAside):
		return r.partWay(&r.journal, err)
	case !r.Began(phaseEtcd):
		r.report.Warn("undoing the %s, which failed: %v", noun(r.Kind), firstLine(err))
		return r.afterRollback(err, r.undo(ctx))
	case r.Kind == kindRestore:
		r.report.Warn("rolling back the restore, which failed: %v", firstLine(err))
		return r.afterRollback(err, r.rollBack(ctx))
	}
	return r.partWay(&r.journal, err)
}

func firstLine(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return line
}

// undo renames the old data back.
func (r *run) undo(ctx context.Context) error {
	err := r.runner().Undo(ctx, r.plan())
	r.result.describe(r.journal)
	if err != nil {
		return r.partWay(&r.journal, err)
	}
	if r.Began(phaseStop) {
		r.result.State = append(r.result.State, r.stillParked(ctx)...)
	}
	return nil
}

func (r *run) stillParked(ctx context.Context) []string {
	var names []string
	for _, m := range withEtcd(r.changed()) {
		if state, err := r.dataState(ctx, m); err == nil && (!state.complete || r.Began(phaseEtcd)) {
			names = append(names, m.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	cure := map[bool]string{true: "a restore", false: r.origin()}[r.origin() == kindRestore]
	return []string{fmt.Sprintf("etcd stays parked on %s, where it has no usable data; %s starts it again", strings.Join(names, ", "), cure)}
}

// rollBack does what the rollback command would, from a fresh survey.
func (r *run) rollBack(ctx context.Context) error {
	r.lock.Release()
	o := r.options
	o.Backup.Location, o.PauseBeforeControllers, o.Strategy = "", false, StrategyAll
	o.SameCommand = o.command(kindRollback)
	job, err := Rollback(ctx, o, r.report)
	if err != nil {
		return r.partWay(&r.journal, err)
	}
	defer job.Close()
	hints := r.nextSteps(&r.journal, job.unusableMasters())
	for i, finding := range job.Preview.Findings {
		if finding.Hint == strings.Join(hints, "\n") {
			job.Preview.Findings[i].Hint = "" // The error ends with these.
		}
	}
	if err := job.unasked(); err != nil {
		failure := outcome.Of(r.partWay(&r.journal, err))
		failure.Hints = hints
		return &failure
	}
	r.result, err = job.Run(ctx)
	if err != nil && outcome.Of(err).Code != outcome.PartWay {
		return r.partWay(&r.journal, err)
	}
	return err
}

// afterRollback reports a failure together with what came of rolling it back.
func (r *run) afterRollback(cause, rollbackErr error) error {
	if rollbackErr != nil {
		failure := outcome.Of(rollbackErr)
		failure.Err = fmt.Errorf("%w\nand the rollback did not finish: %w", cause, rollbackErr)
		return &failure
	}
	if earlier := find(r.journals, r.spec.Supersedes); earlier != nil && earlier.Open() && r.State == engine.Undone {
		return r.partWay(earlier, cause)
	}
	failure := &outcome.Error{Code: outcome.Failed, Err: cause, State: r.result.State}
	if errors.Is(cause, errQuorumIsBack) {
		return failure.Hint("check that the members agree, and see what is left to mend: %s", r.options.command("doctor"))
	}
	return failure.Hint("fix what the error names, and then start the %s again: %s", noun(r.Kind), r.startAgain(&r.journal))
}

// partWay is the error of a run that stays open.
func (j *Job) partWay(open *journal, err error) error {
	failure := &outcome.Error{Code: outcome.PartWay, Err: err, State: open.describe(), Hints: j.nextSteps(open, engine.FailedNodes(err))}
	if open.forwards() && open.State == engine.Unfinished && open.Began(phaseAPI) {
		failure.Code = outcome.Unfinished
	}
	return failure
}
