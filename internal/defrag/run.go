package defrag

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/wait"
)

const (
	// watcherGrace lets watchers, such as the change log's follower, receive a revision before it is compacted.
	watcherGrace = 2 * time.Second
	// agreeLimit is how long the members may take to learn of a new leader or a cleared alarm.
	agreeLimit = 20 * time.Second
)

// Run carries out the plan. The result says how far it got, even beside an error.
func (j *Job) Run(ctx context.Context) (Result, error) {
	j.result = Result{Defragmented: []Defragmented{}, Warnings: []outcome.Hint{}, NothingToDo: j.Preview.Idle}
	if err := j.Refusal(); err != nil || j.Preview.Idle {
		return j.result, err
	}
	if err := j.run(ctx); err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return j.result, j.failure(err)
	}
	return j.result, nil
}

func (j *Job) run(ctx context.Context) error {
	var l *lock
	err := progress.Do(j.report, "Taking the lock", 0, func(io.Writer) (err error) {
		l, err = j.takeLock(ctx)
		return err
	})
	if err != nil {
		return err
	}
	defer l.release()
	if j.Compact {
		if err := j.compact(ctx, l); err != nil {
			return err
		}
	}
	for pending := j.voters(); len(pending) > 0; pending = pending[1:] {
		if err := j.recheck(ctx, l); err != nil {
			return err
		}
		pending = inTurn(pending) // The leader may have changed.
		if err := j.takeTurn(ctx, l, pending[0]); err != nil {
			return err
		}
	}
	if err := j.recheck(ctx, l); err != nil {
		return err
	}
	return j.clearAlarms(ctx)
}

// recheck comes before each change.
func (j *Job) recheck(ctx context.Context, l *lock) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	j.observe(ctx)
	if err := j.asError(j.health()); err != nil {
		return err
	}
	return l.check(ctx)
}

func (j *Job) compact(ctx context.Context, l *lock) error {
	j.observe(ctx)
	var revision int64
	for _, m := range j.voters() {
		revision = max(revision, m.status.Revision)
	}
	return progress.Do(j.report, fmt.Sprintf("Compacting to revision %d", revision), 0, func(io.Writer) error {
		_ = wait.Sleep(ctx, watcherGrace) // The check that follows reports an interruption.
		if err := j.recheck(ctx, l); err != nil {
			return err
		}
		j.unsure = fmt.Sprintf("the revisions before %d may have been dropped", revision)
		// Each member deletes at its own pace, and one that is defragmented too early keeps what it had not yet deleted.
		for _, m := range j.voters() {
			if err := j.within(ctx, m, func(ctx context.Context) error { return m.endpoint.Compact(ctx, revision) }); err != nil {
				return err
			}
			j.result.CompactedTo, j.unsure = revision, ""
		}
		return nil
	})
}

func (j *Job) takeTurn(ctx context.Context, l *lock, m *member) error {
	if !j.needsDefragmenting(m) {
		j.report.Note("Leaving %s as it is: under %d%% of its database is free pages", m.name, j.IfFragmented)
		return nil
	}
	if m.diskFree != nil {
		free, err := l.freeSpace(ctx, m.host)
		if err != nil {
			return err
		}
		m.diskFree = &free
	}
	if err := j.asError(checkMember(m, false)); err != nil {
		return err
	}
	if m.status.Leader && len(j.voters()) > 1 {
		if err := j.handOver(ctx, m); err != nil {
			return err
		}
	}
	if err := context.Cause(ctx); err != nil {
		return err
	}
	// etcd cannot stop a defragmentation. So an interrupt waits for this one, and keeps the lock meanwhile.
	return progress.Do(j.report, "Defragmenting "+m.name, 0, func(io.Writer) error { return j.defragment(context.WithoutCancel(ctx), m) })
}

// handOver avoids a leader that serves nothing, which would stall every member's clients.
func (j *Job) handOver(ctx context.Context, leader *member) error {
	next := inTurn(j.voters())[0]
	return progress.Do(j.report, fmt.Sprintf("Handing the leadership from %s to %s", leader.name, next.name), 0, func(io.Writer) error {
		j.unsure = "the leadership may have moved to " + next.name
		if err := leader.endpoint.HandOver(ctx, next.id); err != nil {
			return err
		}
		j.result.NewLeader, j.unsure = next.name, ""
		return j.awaitHealthy(ctx, next.name+" to lead", func() bool { return next.status.Leader && !leader.status.Leader })
	})
}

func (j *Job) defragment(ctx context.Context, m *member) error {
	j.unsure = m.name + " may still be defragmenting, and serves nothing until that ends"
	done, began := Defragmented{Name: m.name, Before: m.status.Size}, time.Now()
	if err := j.within(ctx, m, func(ctx context.Context) error { return m.endpoint.Defragment(ctx, m.id) }); err != nil {
		return err
	}
	done.Seconds = time.Since(began).Round(time.Millisecond).Seconds()
	j.unsure = m.name + " was defragmented, and has not caught up since"
	return wait.Until(ctx, m.name+" to catch up", j.Timeout, func(ctx context.Context) error {
		status, err := j.statusOf(ctx, m)
		if err != nil {
			return err
		}
		if !status.Quorum {
			return errors.New("the member serves no linearizable read")
		}
		done.After, j.unsure = status.Size, ""
		j.result.Defragmented = append(j.result.Defragmented, done)
		return nil
	})
}

// within gives one member's work the time that the operator allows.
func (j *Job) within(ctx context.Context, m *member, work func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, j.Timeout)
	defer cancel()
	err := work(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%s has not finished within %s, which is the --member-timeout", m.name, j.Timeout)
	} else if err != nil {
		return fmt.Errorf("%s: %w", m.name, err)
	}
	return nil
}

func (j *Job) awaitHealthy(ctx context.Context, what string, holds func() bool) error {
	return wait.Until(ctx, what, agreeLimit, func(ctx context.Context) error {
		j.observe(ctx)
		if err := j.asError(j.health()); err != nil || holds() {
			return err
		}
		return errors.New("the members are healthy, but do not all report that")
	})
}

// clearAlarms clears all NOSPACE alarms or none, since any one blocks every write. That includes the alarm of a removed member.
func (j *Job) clearAlarms(ctx context.Context) error {
	var full checks.Findings
	for _, m := range j.members {
		if m.err == nil {
			full = append(full, j.checkQuota(m)...)
		}
	}
	alarms := j.alarms()
	if err := j.asError(full); err != nil && len(alarms) > 0 {
		return err
	}
	for _, m := range j.members {
		if checks.NearQuota(m.status.Size, m.quota) {
			j.result.Warnings = append(j.result.Warnings, outcome.Hintf("the database of %s is still %s, and its quota is %s; see what fills it: %s", m.name, size(m.status.Size), size(m.quota), j.Doctor))
		}
	}
	if len(alarms) == 0 {
		return nil
	}
	return progress.Do(j.report, "Clearing the NOSPACE alarm", 0, func(io.Writer) error {
		for _, alarm := range alarms {
			if err := j.voters()[0].endpoint.Disarm(ctx, alarm); err != nil {
				return err
			}
			j.result.ClearedAlarms++
		}
		return j.awaitHealthy(ctx, "the alarm to stay cleared", func() bool { return len(j.alarms()) == 0 })
	})
}

// asError returns the faults that are not waived, or nil.
func (j *Job) asError(findings checks.Findings) error {
	refusal := &outcome.Error{Code: outcome.Refused}
	for _, f := range findings.WithWaivers(j.Waive) {
		if f.Severity != checks.Fault {
			continue
		}
		refusal.Err = errors.Join(refusal.Err, fmt.Errorf("%s on %s: %w", f.Check, f.Node, f.Message))
		if !slices.Contains(refusal.Hints, f.Hint) {
			refusal.Hints = append(refusal.Hints, f.Hint)
		}
	}
	if refusal.Err == nil {
		return nil
	}
	return refusal
}

// failure adds the state to an error. A refusal that comes after a change is a plain failure.
func (j *Job) failure(err error) error {
	failure := outcome.Of(err)
	if failure.State = j.changes(); len(failure.State) > 0 {
		failure.Code = outcome.Failed
	} else {
		failure.State = []string{"nothing was changed"}
	}
	if len(j.alarms()) > 0 {
		failure.State = append(failure.State, "the NOSPACE alarm still blocks every write")
	}
	if errors.Is(err, outcome.ErrInterrupted) {
		return failure.Hint("to do the rest: %s", j.Same)
	}
	if len(failure.Hints) == 0 {
		return failure.Hint("%s", j.seeDoctor()).Hint("once that is fixed, run the command again: %s", j.Same)
	}
	return &failure
}

func (j *Job) changes() (state []string) {
	if j.result.CompactedTo > 0 {
		state = append(state, fmt.Sprintf("the revisions before %d were dropped", j.result.CompactedTo))
	}
	var names []string
	for _, done := range j.result.Defragmented {
		names = append(names, done.Name)
	}
	if len(names) > 0 {
		state = append(state, "these members were defragmented: "+strings.Join(names, ", "))
	}
	if j.result.NewLeader != "" {
		state = append(state, "the leadership was handed to "+j.result.NewLeader)
	}
	if j.result.ClearedAlarms > 0 {
		state = append(state, "a NOSPACE alarm was cleared")
	}
	if j.unsure != "" {
		state = append(state, j.unsure)
	}
	return state
}
