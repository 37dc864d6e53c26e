// Package restore plans and runs a restore, a recovery of the quorum or the replacement of a member, and resumes, rolls back and cleans up after them.
package restore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/ocp"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/scratch"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

// Options are the operator's choices.
type Options struct {
	Access cluster.Access
	Backup backup.OpenOptions
	Waive  []string

	Strategy         string
	Uncordon         string
	ApproveCSRs      bool
	KeepCordoned     []string
	NoKubeletRestart bool
	// A run pauses once, unless PauseAgain is set.
	PauseBeforeControllers, PauseAgain bool
	// DataFrom names the master whose data a rollback or a recovery takes.
	DataFrom string
	// Run names the run whose kept data a rollback goes back to, if that is not the latest.
	Run string
	// Member is the one to replace, and Address its new one.
	Member, Address string
	RemoveOnly      bool
	// FreshHosts lets a restore first make masters of hosts that have none of the cluster's files.
	FreshHosts bool
	// Timeout is how long a pod has to start, and KubeletTimeout how long a kubelet has to report.
	Timeout, KubeletTimeout time.Duration
	// RolloutTimeout is how long one of OpenShift's rollouts may stand still.
	RolloutTimeout time.Duration
	// AccessFlags is Access as the operator gave it, for the commands that hints name.
	AccessFlags string
	// NodeFlags is the part of AccessFlags and of SameCommand that says where to start.
	NodeFlags string
	// SameCommand is the whole command as the operator gave it, without --yes and --dry-run.
	SameCommand string
	// BackupFlags are those for opening the backup, which resume may have to do again.
	BackupFlags string
}

// Job is work that has been surveyed, checked and planned. Nothing changes until Run.
type Job struct {
	Preview Preview

	options  Options
	report   progress.Reporter
	facts    *cluster.Facts
	journals []journal
	findings checks.Findings
	// putBack has, by master, OpenShift's revisions that are still to be staged.
	putBack map[string]ocp.Resources
	// copiesInput is true of a bare snapshot file. Any other source has a copy of ours to build in.
	copiesInput bool
	// keepOff is the advice about masters that are left out, which the plan and the result both give.
	keepOff []string
	// sessions has a session for each master's name.
	sessions sync.Map
	// work is done in order, under the lock.
	work []func(context.Context) error
	// planned is when the plan was made, which goes into the run's ID.
	planned time.Time
	// instead is the work of a job that has no masters to lock yet.
	instead func(context.Context) error
	lock    *engine.Lock
	closers []func()

	warning sync.Mutex
	result  Result
}

func newJob(action string, o Options, report progress.Reporter) *Job {
	return &Job{
		options: o, report: report, facts: &cluster.Facts{}, Preview: newPreview(action), planned: time.Now(),
		result: Result{
			Uncordoned: []string{}, Cordoned: []Cordoned{}, Kept: []Kept{}, Deleted: []Kept{}, Unreported: []string{}, Warnings: []string{},
			PendingCSRs: []CSR{}, ApprovedCSRs: []CSR{},
		},
	}
}

func (j *Job) survey(ctx context.Context, purpose cluster.Purpose, past cluster.Past) error {
	return progress.Do(j.report, "Surveying the masters", 0, func(io.Writer) error {
		j.facts = cluster.Survey(ctx, j.options.Access, purpose, past)
		j.closers = append(j.closers, j.facts.Close)
		j.findings.Reach(j.facts)
		var err error
		if j.journals, err = readJournals(j.facts.Runs); err != nil {
			j.findings.Fault(checks.Journal, "", "", "%v", err)
		}
		j.checkWritable()
		j.awaitRestartedKubelets(ctx)
		return context.Cause(ctx)
	})
}

// checkWritable refuses a master that takes no writes. Every command locks each master, and writes its journal there.
func (j *Job) checkWritable() {
	for _, m := range j.facts.Masters {
		if len(m.ReadOnly) > 0 {
			j.findings.Fault(checks.DataDir, m.Name, j.withoutHint(j.unusableMasters()), "%s", checks.ReadOnlyMessage(m))
		}
	}
}

// awaitRestartedKubelets allows for a restart that a killed run began. The service manager finishes it by itself.
func (j *Job) awaitRestartedKubelets(ctx context.Context) {
	const timeout = 20 * time.Second // kubeadm's unit waits 10 s between two attempts.
	current := standing(j.journals)
	if current == nil || !current.Open() || !current.Began(phaseStop) || j.Preview.Action == "status" {
		return
	}
	wait.Each(j.facts.Masters, func(_ int, m *cluster.Master) error {
		if m.KubeletErr != nil && len(m.ReadOnly) == 0 && wait.Until(ctx, "the kubelet", timeout, m.Kubelet.Active) == nil {
			m.KubeletErr = nil
		}
		return nil
	})
}

// ready ends the preparation of a job.
func (j *Job) ready(err error) (*Job, error) {
	if err != nil {
		j.Close()
		return nil, err
	}
	j.Preview.Findings = j.findings.Settle(j.options.Waive)
	j.Preview.Refused, j.Preview.Idle = j.refused(), len(j.work) == 0 && j.instead == nil
	j.result.NothingToDo = j.Preview.Idle
	return j, nil
}

func (j *Job) refused() bool { return len(j.findings.Settle(j.options.Waive).Faults()) > 0 }

// Refusal returns the error for a job that its checks refuse, or nil.
func (j *Job) Refusal() error {
	faults := j.Preview.Findings.Faults()
	if len(faults) == 0 {
		return nil
	}
	err := outcome.New(outcome.Refused, "the %s is refused by these checks: %s", noun(j.Preview.Action), strings.Join(faults, ", "))
	err.State = []string{"nothing was changed"}
	return err.Hint("mend each fault that the plan lists, and run the command again")
}

// unasked is for a job whose plan nobody is shown. It returns the faults as an error, and passes the rest on as warnings.
func (j *Job) unasked() error {
	var faults []error
	for _, finding := range j.Preview.Findings {
		if text := strings.TrimSpace(finding.Check+" "+finding.Node) + ": " + finding.Message; finding.Severity == checks.Fault {
			faults = append(faults, errors.New(strings.TrimSuffix(text+"\n  -> "+finding.Hint, "\n  -> ")))
		} else {
			j.warn("%s", text)
		}
	}
	return errors.Join(faults...)
}

// Close ends the connections and removes this machine's temporary files.
func (j *Job) Close() {
	for _, closer := range slices.Backward(j.closers) {
		closer()
	}
}

func (j *Job) scratch() (*scratch.Dir, error) {
	dir, err := scratch.New()
	if err == nil {
		j.closers = append(j.closers, dir.Remove)
	}
	return dir, err
}

func (j *Job) warn(format string, args ...any) {
	j.warning.Lock()
	defer j.warning.Unlock()
	j.result.Warnings = append(j.result.Warnings, fmt.Sprintf(format, args...))
	j.report.Warn(format, args...)
}

// Run does the work. The result says how far it got, even beside an error.
func (j *Job) Run(ctx context.Context) (Result, error) {
	if err := j.Refusal(); err != nil || j.Preview.Idle {
		return j.result, err
	}
	if j.instead != nil {
		err := j.instead(ctx)
		return j.result, err
	}
	if err := j.acquire(ctx); err != nil {
		return j.result, err
	}
	defer j.lock.Release()
	for _, work := range j.work {
		if err := work(ctx); err != nil {
			return j.result, err
		}
	}
	j.result.Advice = append(j.result.Advice, j.keepOff...)
	return j.result, nil
}

func (j *Job) acquire(ctx context.Context) error {
	on := map[string]*nodes.Node{}
	for _, m := range j.facts.Masters {
		on[m.Name] = m.Connection()
	}
	err := progress.Do(j.report, "Taking the lock", 0, func(io.Writer) (err error) {
		if j.lock, err = engine.Acquire(ctx, on); err != nil {
			return err
		}
		if err = j.sameJournals(ctx); err != nil {
			j.lock.Release()
		}
		return err
	})
	if err == nil {
		return nil
	}
	failure := &outcome.Error{Code: outcome.Failed, Err: err, State: []string{"this command changed nothing"}}
	if errors.Is(err, engine.ErrLocked) || errors.Is(err, errOvertaken) {
		failure.Code = outcome.Refused
	} else if current := standing(j.journals); current != nil && current.Open() {
		return j.partWay(current, err)
	}
	if failed := engine.FailedNodes(err); failure.Code == outcome.Failed && len(failed) > 0 {
		return failure.Hint("%s", j.withoutHint(failed))
	}
	return failure.Hint("see what is going on with: %s", j.options.command("status"))
}

var errOvertaken = errors.New("another command has been at work since the plan was made")

// sameJournals makes sure that the plan, which was made without the lock, still holds.
func (j *Job) sameJournals(ctx context.Context) error {
	return wait.All(j.facts.Masters, func(_ int, m *cluster.Master) error {
		runs, err := engine.ReadRuns(ctx, m.Kubelet.Node)
		if err != nil {
			return fmt.Errorf("%s: %w", m.Name, err)
		}
		if !slices.EqualFunc(engine.Merge(slices.Concat(j.facts.Runs, runs)), j.facts.Runs, func(a, b engine.Run) bool {
			return a.ID == b.ID && a.Turn == b.Turn && a.Sequence == b.Sequence
		}) {
			return errOvertaken
		}
		return nil
	})
}
