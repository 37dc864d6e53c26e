// Package job is what every command that changes a cluster has in common: a survey, findings and a plan that change nothing,
// and then work under the lock, with its result. The plans themselves are in the packages above it.
package job

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/scratch"
	"github.com/etcd-restore/etcd-restore/internal/wait"
)

// Options are what every job needs.
type Options struct {
	Access cluster.Access
	Waive  []string
	Typed  Typed
}

// Job is work that has been surveyed, checked and planned. Nothing changes until Run.
// It is for planning: the steps that it runs are given only what they need.
type Job struct {
	Options
	Report   progress.Reporter
	Facts    *cluster.Facts
	Journals runs.Journals
	Findings checks.Findings
	// Lock covers the masters of the last survey. Until Run takes it, its nodes refuse every change (invariant 8).
	Lock *engine.Lock
	// Planned is when the plan was made, which goes into a new run's ID.
	Planned time.Time

	Preview Preview
	Result  Result

	// surveyed has the masters of every survey so far.
	surveyed []*cluster.Master
	// work is done in order, under the lock.
	work []func(context.Context) error
	// keepOff is the advice about masters that are left out, which the plan and the result both give.
	keepOff []outcome.Hint
	closers []func()
	// mu guards the closers and the warnings.
	mu sync.Mutex
}

// Plan makes a job for the named command. Whatever is wrong is among the preview's findings, so that all of it shows at once.
func Plan(action string, o Options, report progress.Reporter, plan func(*Job) error) (*Job, error) {
	j := &Job{Options: o, Report: report, Facts: &cluster.Facts{}, Planned: time.Now(), Preview: newPreview(action), Result: newResult()}
	if err := plan(j); err != nil {
		j.Close()
		return nil, err
	}
	j.Preview.Findings = j.Findings.WithWaivers(j.Waive)
	j.Preview.Refused = j.Refused()
	j.Preview.Idle = len(j.work) == 0
	j.Result.NothingToDo = j.Preview.Idle
	return j, nil
}

// Refused reports whether a finding so far refuses the job.
func (j *Job) Refused() bool { return len(j.Findings.WithWaivers(j.Waive).Faults()) > 0 }

// Refusal returns the error for a job that its checks refuse, or nil.
func (j *Job) Refusal() error {
	faults := j.Preview.Findings.Faults()
	if len(faults) == 0 {
		return nil
	}
	err := outcome.New(outcome.Refused, "the %s is refused by these checks: %s", runs.Noun(j.Preview.Action), strings.Join(faults, ", "))
	err.State = []string{"nothing was changed"}
	return err.Hint("follow the advice under each fault in the plan")
}

// FaultsAsError is for a job whose plan nobody is shown. It passes the other findings on as warnings.
// A hint that the caller gives anyway is left out.
func (j *Job) FaultsAsError(givenHints ...outcome.Hint) error {
	var faults []error
	for _, finding := range j.Preview.Findings {
		text := outcome.Hintf("%s: %s", strings.TrimSpace(finding.Check+" "+finding.Node), finding.Message)
		switch {
		case finding.Severity != checks.Fault:
			j.Warn("%s", text)
		case finding.Hint.IsZero() || finding.Hint == outcome.Join(givenHints...):
			faults = append(faults, text)
		default:
			faults = append(faults, outcome.Hintf("%s\n  -> %s", text, finding.Hint))
		}
	}
	return errors.Join(faults...)
}

// OnClose adds something for Close to do.
func (j *Job) OnClose(closer func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.closers = append(j.closers, closer)
}

// Close ends the connections and removes this machine's temporary files.
func (j *Job) Close() {
	for _, closer := range slices.Backward(j.closers) {
		closer()
	}
}

// Scratch returns a private folder on this machine, which lasts until Close.
func (j *Job) Scratch() (*scratch.Dir, error) {
	dir, err := scratch.New()
	if err == nil {
		j.OnClose(dir.Remove)
	}
	return dir, err
}

// Warn shows a warning now, and again in the result.
func (j *Job) Warn(format string, args ...any) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.Result.Warnings = append(j.Result.Warnings, outcome.Hintf(format, args...))
	j.Report.Warn(format, args...)
}

// Queue adds work to be done under the lock.
func (j *Job) Queue(work ...func(context.Context) error) { j.work = append(j.work, work...) }

// Run does the work. The result says how far it got, even beside an error.
func (j *Job) Run(ctx context.Context) (Result, error) {
	err := j.run(ctx)
	return j.Result, err
}

func (j *Job) run(ctx context.Context) error {
	if err := j.Refusal(); err != nil || j.Preview.Idle {
		return err
	}
	if err := j.acquire(ctx); err != nil {
		return err
	}
	defer j.Lock.Release()
	for _, work := range j.work {
		if err := work(ctx); err != nil {
			return err
		}
	}
	j.Result.Advice = append(j.Result.Advice, j.keepOff...)
	return nil
}

// ErrOvertaken means that the journals are no longer those that the plan was made from.
var ErrOvertaken = errors.New("another command has run on the masters since the plan was made")

func (j *Job) acquire(ctx context.Context) error {
	err := progress.Do(j.Report, "Taking the lock", 0, func(io.Writer) error {
		if err := j.Lock.Acquire(ctx); err != nil {
			return err
		}
		err := j.checkSameJournals(ctx)
		if err != nil {
			j.Lock.Release()
		}
		return err
	})
	if err == nil {
		return nil
	}
	failure := &outcome.Error{Code: outcome.Failed, Err: err, State: []string{"this command changed nothing"}}
	switch open, failed := j.Journals.Open(), engine.FailedNodes(err); {
	case errors.Is(err, engine.ErrLocked) || errors.Is(err, ErrOvertaken):
		failure.Code = outcome.Refused
	case open != nil:
		return j.PartWay(open, err)
	case len(failed) > 0:
		return failure.Hint("%s", j.withoutHint(failed))
	}
	return failure.Hint("see the current state with: %s", j.Command("status"))
}

// checkSameJournals makes sure that the plan, which was made without the lock, still holds. It may rest on any of the surveys.
func (j *Job) checkSameJournals(ctx context.Context) error {
	isSame := func(a, b engine.Run) bool { return a.ID == b.ID && a.Turn == b.Turn && a.Sequence == b.Sequence }
	return wait.All(j.Facts.Masters, func(_ int, m *cluster.Master) error {
		now, err := engine.ReadRuns(ctx, m.Kubelet.Node)
		if err != nil {
			return fmt.Errorf("%s: %w", m.Name, err)
		}
		hasChanged := func(seen *cluster.Master) bool {
			return (seen.Name == m.Name || seen.Address == m.Address) && seen.JournalErr == nil && !slices.EqualFunc(seen.Runs, now, isSame)
		}
		if !slices.EqualFunc(engine.Merge(slices.Concat(j.Facts.Runs, now)), j.Facts.Runs, isSame) || slices.ContainsFunc(j.surveyed, hasChanged) {
			return ErrOvertaken
		}
		return nil
	})
}
