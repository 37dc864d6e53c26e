package restore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
)

// Status is where the runs and the masters stand. Scripts read it as JSON, so fields are only ever added.
type Status struct {
	// Current is the run that resume and rollback act on.
	Current    *RunStatus     `json:"current"`
	Runs       []RunStatus    `json:"runs"`
	LockHolder string         `json:"lockHolder,omitempty"`
	Masters    []MasterStatus `json:"masters"`
	Kept       []Kept         `json:"kept"`
	State      []string       `json:"state"`
	Hints      []string       `json:"hints"`
}

// RunStatus is one journal.
type RunStatus struct {
	ID       string       `json:"id"`
	Kind     string       `json:"kind"`
	State    engine.State `json:"state"`
	Created  time.Time    `json:"created"`
	Operator string       `json:"operator"`
	Source   Source       `json:"source"`
	Revision int64        `json:"revision"`
	// Member is set for a replacement.
	Member *Replacement `json:"member,omitempty"`
	// Step is the last one that began.
	Step    string `json:"step,omitempty"`
	Failure string `json:"failure,omitempty"`
	// KeepsData is true if the data from before the run is still on the masters, for rollback --run.
	KeepsData bool `json:"keepsData"`
}

func (r *RunStatus) isOpen() bool { return engine.Run{State: r.State}.Open() }

// MasterStatus is what was just seen on a master.
type MasterStatus struct {
	Name string `json:"name"`
	// Pods maps each of the four to "running", "not running", "parked", "parked, running", "missing" or "unknown".
	Pods     map[string]string `json:"pods,omitempty"`
	Revision int64             `json:"revision,omitempty"`
	Quorum   bool              `json:"quorum"`
	Error    string            `json:"error,omitempty"`
}

// ReadStatus reads the journals and looks at the masters. It changes nothing, and needs no lock.
func ReadStatus(ctx context.Context, o Options, report progress.Reporter) (Status, error) {
	j := newJob("status", o, report)
	defer j.Close()
	if err := j.surveyRun(ctx); err != nil {
		return Status{}, err
	}
	s := Status{Runs: []RunStatus{}, Masters: []MasterStatus{}, State: []string{}, Hints: []string{}}
	var unreached []error
	for _, m := range j.facts.Masters {
		s.Masters = append(s.Masters, masterStatus(m))
		s.LockHolder = max(s.LockHolder, m.LockHolder)
	}
	for _, absent := range j.facts.Missing {
		s.Masters = append(s.Masters, MasterStatus{Name: absent.Name, Error: absent.Err.Error()})
		unreached = append(unreached, fmt.Errorf("%s: %w", absent.Name, absent.Err))
	}
	if len(j.facts.Masters) == 0 {
		return s, outcome.New(outcome.Failed, "no master can be reached:\n%w", errors.Join(unreached...)).Hint("check the address and the SSH settings, or name another master with --node")
	}
	if _, err := readJournals(j.facts.Runs); err != nil {
		return s, err
	}
	var err error
	if s.Kept, err = j.listKept(ctx); err != nil {
		report.Warn("%v", err)
	}
	for _, run := range j.journals {
		s.Runs = append(s.Runs, j.runStatus(run, s.Kept))
	}
	if current := standing(j.journals); current != nil {
		status := j.runStatus(*current, s.Kept)
		s.Current, s.State = &status, j.observedState(current)
		switch {
		case s.LockHolder != "":
		case current.Open():
			s.Hints = j.nextSteps(current, j.unusableMasters())
		case j.isOutdated(current):
			s.Hints = []string{"see what is wrong: " + o.command("doctor")}
		}
	}
	if slices.ContainsFunc(s.Runs, func(run RunStatus) bool { return run.KeepsData }) && !s.Current.isOpen() {
		s.Hints = append(s.Hints, "to go back to the data from before one of those runs: "+o.command("rollback --run RUN"))
	}
	return s, nil
}

// OpenRun reports a run that is at work or unfinished. That explains much of what else is wrong.
func OpenRun(facts *cluster.Facts, accessFlags string) checks.Findings {
	j := &Job{options: Options{AccessFlags: accessFlags, Access: cluster.Access{Flags: accessFlags}}, facts: facts}
	var err error
	if j.journals, err = readJournals(facts.Runs); err != nil {
		j.findings.Advise(checks.Journal, "", "see: "+j.options.command("status"), "%v", err)
	}
	if i := slices.IndexFunc(facts.Masters, func(m *cluster.Master) bool { return m.LockHolder != "" }); i >= 0 {
		j.findings.Fault(checks.UnfinishedRun, "", "wait for it to end; follow it with: "+j.options.command("status"), "%s is at work on the masters", facts.Masters[i].LockHolder)
	} else {
		j.checkNoOpenRun()
	}
	return j.findings
}

func (j *Job) runStatus(run journal, onDisk []Kept) RunStatus {
	status := RunStatus{
		ID: run.ID, Kind: run.Kind, State: run.State, Created: run.Created, Operator: run.Operator,
		Source: run.spec.Source, Revision: run.spec.Revision, Failure: run.Failure, Member: run.spec.Replace,
		KeepsData: run.keepsData() && slices.ContainsFunc(onDisk, func(kept Kept) bool { return kept.Run == run.ID }),
	}
	for _, phase := range j.newRun(run).plan() {
		if run.Began(phase.Name) {
			status.Step = phase.Name
		}
	}
	return status
}

func masterStatus(m *cluster.Master) MasterStatus {
	status := MasterStatus{Name: m.Name, Pods: map[string]string{}, Revision: m.Revision(), Quorum: m.HasQuorum()}
	if err := errors.Join(m.LayoutErr, m.JournalErr, m.RuntimeErr); err != nil {
		status.Error = err.Error()
	}
	if len(m.ReadOnly) > 0 {
		status.Error = strings.TrimSpace(checks.ReadOnlyMessage(m) + "\n" + status.Error)
	}
	for _, pod := range m.ControlPlane() {
		switch running := cluster.Runs(m.Containers, pod.File); {
		case m.RuntimeErr != nil:
			status.Pods[string(pod.Component)] = "unknown"
		case m.OnDisk(pod.Component) == nil && !running:
			status.Pods[string(pod.Component)] = "missing"
		case pod.Parked && running:
			status.Pods[string(pod.Component)] = "parked, running"
		case pod.Parked:
			status.Pods[string(pod.Component)] = "parked"
		case running:
			status.Pods[string(pod.Component)] = "running"
		default:
			status.Pods[string(pod.Component)] = "not running"
		}
	}
	return status
}
