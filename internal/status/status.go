// Package status reports the state of the runs and the masters.
package status

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/datadir"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// Status is the state of the runs and the masters. Scripts read it as JSON, so fields are only ever added.
type Status struct {
	// Current is the run that resume and rollback act on.
	Current    *RunStatus     `json:"current"`
	Runs       []RunStatus    `json:"runs"`
	LockHolder string         `json:"lockHolder,omitempty"`
	Masters    []MasterStatus `json:"masters"`
	Kept       []datadir.Kept `json:"kept"`
	State      []string       `json:"state"`
	Hints      []outcome.Hint `json:"hints"`
}

// RunStatus is one journal.
type RunStatus struct {
	ID       string       `json:"id"`
	Kind     string       `json:"kind"`
	State    engine.State `json:"state"`
	Created  time.Time    `json:"created"`
	Operator string       `json:"operator"`
	Source   runs.Source  `json:"source"`
	Revision int64        `json:"revision"`
	// Member is set for a replacement.
	Member *runs.Replacement `json:"member,omitempty"`
	// Step is the last one that began.
	Step    string `json:"step,omitempty"`
	Failure string `json:"failure,omitempty"`
	// KeepsData is true if the data from before the run is still on the masters, for rollback --run.
	KeepsData bool `json:"keepsData"`
}

// MasterStatus is what was just seen on a master.
type MasterStatus struct {
	Name string `json:"name"`
	// Pods maps each of the master's components, pod or unit, to "running", "not running", "parked", "parked, running", "missing" or "unknown".
	Pods     map[string]string `json:"pods,omitempty"`
	Revision int64             `json:"revision,omitempty"`
	Quorum   bool              `json:"quorum"`
	Error    outcome.Hint      `json:"error,omitzero"`
}

// Read reads the journals and looks at the masters. It changes nothing, and needs no lock.
func Read(ctx context.Context, o job.Options, report progress.Reporter) (Status, error) {
	j, err := job.Plan("status", o, report, func(j *job.Job) error { return j.SurveyRun(ctx) })
	if err != nil {
		return Status{}, err
	}
	defer j.Close()
	s := Status{Runs: []RunStatus{}, Masters: []MasterStatus{}, State: []string{}, Hints: []outcome.Hint{}}
	var unreached []error
	for _, m := range j.Facts.Masters {
		s.Masters = append(s.Masters, masterStatus(m))
		s.LockHolder = max(s.LockHolder, m.LockHolder)
	}
	for _, absent := range j.Facts.Missing {
		s.Masters = append(s.Masters, MasterStatus{Name: absent.Name, Error: outcome.Hintf("%v", absent.Err)})
		unreached = append(unreached, fmt.Errorf("%s: %w", absent.Name, absent.Err))
	}
	if len(j.Facts.Masters) == 0 {
		return s, outcome.New(outcome.Failed, "no master can be reached:\n%w", errors.Join(unreached...)).Hint("check the address and the SSH settings, or name another master with --node")
	}
	if _, err := runs.Read(j.Facts.Runs); err != nil {
		return s, err
	}
	if s.Kept, err = datadir.ListKept(ctx, j.Facts.Masters, j.Journals); err != nil {
		report.Warn("%v", err)
	}
	for _, run := range j.Journals {
		s.Runs = append(s.Runs, runStatus(&run, s.Kept))
	}
	if current := j.Journals.Current(); current != nil {
		status := runStatus(current, s.Kept)
		s.Current, s.State = &status, current.Observed(j.Facts)
		switch {
		case s.LockHolder != "":
		case current.Open():
			s.Hints = j.NextSteps(current, j.UnusableMasters())
		case current.IsOutdated(j.Facts):
			s.Hints = []outcome.Hint{outcome.Hintf("see what is wrong: %s", j.Command("doctor"))}
		default:
			s.Hints = append(s.Hints, leftOutHints(j)...)
		}
	}
	if slices.ContainsFunc(s.Runs, func(run RunStatus) bool { return run.KeepsData }) && j.Journals.Open() == nil {
		s.Hints = append(s.Hints, outcome.Hintf("to go back to the data from before one of those runs: %s", j.Command("rollback --run RUN")))
	}
	return s, nil
}

// leftOutHints names the masters that an earlier run did without, and that are not members again yet.
func leftOutHints(j *job.Job) (hints []outcome.Hint) {
	groups := runs.Groups(j.Facts.Masters, j.Facts.Runs)
	if len(groups) == 0 {
		return nil
	}
	for _, leftOut := range runs.LeftOut(j.Facts) {
		isBack := slices.ContainsFunc(groups[0].Members(), func(member snapshot.Member) bool { return cluster.SameMember(member, leftOut) })
		hint := outcome.Hintf("%s was left out of an earlier run and is not a member; see how to bring it back: %s", cluster.Label(leftOut), j.Command("doctor"))
		if !isBack && !j.Facts.IsAPIHost(leftOut) && !slices.Contains(hints, hint) {
			hints = append(hints, hint)
		}
	}
	return hints
}

func runStatus(run *runs.Journal, onDisk []datadir.Kept) RunStatus {
	return RunStatus{
		ID: run.ID, Kind: run.Kind, State: run.State, Created: run.Created, Operator: run.Operator,
		Source: run.Spec.Source, Revision: run.Spec.Revision, Failure: run.Failure, Member: run.Spec.Replace, Step: run.LastPhase(),
		KeepsData: run.KeepsData() && slices.ContainsFunc(onDisk, func(kept datadir.Kept) bool { return kept.Run == run.ID }),
	}
}

func masterStatus(m *cluster.Master) MasterStatus {
	status := MasterStatus{Name: m.Name, Pods: map[string]string{}, Revision: m.Revision(), Quorum: m.HasQuorum()}
	if err := errors.Join(m.LayoutErr, m.JournalErr, m.RuntimeErr, m.UnitsErr); err != nil {
		status.Error = outcome.Hintf("%v", err)
	}
	if len(m.ReadOnly) > 0 {
		status.Error = outcome.Hintf("%s\n%s", checks.ReadOnlyMessage(m), status.Error)
	}
	for _, component := range m.Components() {
		status.Pods[string(component)] = stateOf(m, component)
	}
	return status
}

func stateOf(m *cluster.Master, component staticpods.Component) string {
	isUnit, running := m.IsUnit(component), m.IsRunning(component)
	switch {
	case isUnit && m.UnitsErr != nil, !isUnit && m.RuntimeErr != nil:
		return "unknown"
	case !isUnit && m.OnDisk(component) == nil && !running:
		return "missing"
	case m.IsParked(component) && running:
		return "parked, running"
	case m.IsParked(component):
		return "parked"
	case running:
		return "running"
	}
	return "not running"
}
