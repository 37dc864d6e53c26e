package repair

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/platform"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/setup"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// ReplaceOptions are the operator's choices for a replacement.
type ReplaceOptions struct {
	job.Options
	// Member is the one to replace, and Address its new one.
	Member, Address string
	// With is another machine for its place, or zero.
	With             setup.Target
	RemoveOnly       bool
	NoKubeletRestart bool
	// Timeout is how long a pod has to start.
	Timeout time.Duration
}

// ReplaceMember plans the rebuilding of one member, or its removal, while the others serve.
func ReplaceMember(ctx context.Context, o ReplaceOptions, report progress.Reporter) (*job.Job, error) {
	return job.Plan(runs.KindReplace, o.Options, report, func(j *job.Job) error { return planReplacement(ctx, j, o) })
}

// survey finds the member's master and the cluster that the others form. rest is nil if there is nothing to plan.
func survey(ctx context.Context, j *job.Job, name string) (target *cluster.Master, rest cluster.Group, err error) {
	before := len(j.Findings)
	if err := j.Survey(ctx, cluster.ForRepair, cluster.Past{Wanted: runs.LeftOut}); err != nil || len(j.Facts.Masters) == 0 {
		return nil, nil, err
	}
	// A master that cannot be reached matters only if the quorum needs it.
	j.Findings = append(j.Findings[:before], slices.DeleteFunc(j.Findings[before:], func(f checks.Finding) bool { return f.Check != checks.Journal && f.Check != checks.DataDir })...)
	// Without a login, the members only seem to have no quorum.
	if j.Findings.Logins(j.Facts); slices.Contains(j.Findings.WithWaivers(j.Waive).Faults(), checks.Login) {
		return nil, nil, nil
	}
	target, rest = findTarget(j, name)
	return target, rest, nil
}

func planReplacement(ctx context.Context, j *job.Job, o ReplaceOptions) error {
	target, rest, err := survey(ctx, j, o.Member)
	j.Findings.Idle(j.Facts)
	superseded := j.CheckNoOpenRun()
	if rest == nil {
		return err
	}
	var spec runs.Spec
	if !j.Refused() {
		if spec, err = planBlankHost(ctx, j, o, target, rest); err != nil || spec.Setup == nil && j.Refused() {
			return err
		}
	}
	for _, place := range spec.Setup.Written() {
		if target, rest, err = survey(ctx, j, place.New.Name); rest == nil {
			return err
		}
	}
	plan := &runs.Replacement{RemoveOnly: o.RemoveOnly, Remove: []snapshot.Member{}}
	for _, member := range rest.Members() {
		if cluster.Names(o.Member, member) || target != nil && !o.RemoveOnly && target.Is(member) {
			plan.Remove, plan.Name = append(plan.Remove, member), cluster.Label(member)
		}
	}
	if !checkTarget(ctx, j, o.Member, target, rest, plan) {
		return nil
	}
	checkRest(ctx, j, o.Timeout, target, rest, plan)
	if o.RemoveOnly {
		target = nil // No machine is touched.
	} else {
		plan.Name = target.Name
	}
	if target != nil && spec.Setup == nil {
		plan.Move = planMove(ctx, j, o.Address, target, rest, plan.Remove)
	}
	status := rest[0].Status
	spec.NoKubernetes, spec.EtcdUser = j.Facts.OnlyEtcd(), j.Access.EtcdUser
	spec.Supersedes, spec.Replace, spec.ClusterID = superseded, plan, status.ClusterID
	spec.Source, spec.Masters = runs.Source{Revision: status.Revision, Size: status.Size}, plannedMasters(j.Facts, target, *plan, !o.NoKubeletRestart)
	j.Findings = append(j.Findings, setup.CheckReplacedAreOff(ctx, j.Facts, spec)...)
	run := runs.New(runs.KindReplace, spec, j.Facts.Runs, j.Planned)
	extension, err := platform.Of(j.Facts).Open(run)
	if err != nil {
		return err
	}
	e := Replacement(j, run, o.Timeout, extension)
	for _, m := range e.Masters {
		checkReplaceable(ctx, j, run, m, rest.Members())
	}
	j.Forward(e)
	return run.StoreSpec()
}

// plannedMasters records the target in full. Of the other masters it records only enough to find them and their runs' folders.
func plannedMasters(facts *cluster.Facts, target *cluster.Master, plan runs.Replacement, restartKubelet bool) (masters []runs.Master) {
	for _, m := range facts.Masters {
		// The restart is for a kubelet that waits on its own master's API server.
		planned := runs.NewMaster(m, restartKubelet && !m.UsesEveryMember)
		if m == target {
			planned.PeerURLs = plan.Moved(m.PeerURLs...)
			masters = append(masters, planned)
		} else if m.LayoutErr == nil {
			masters = append(masters, runs.Master{Name: m.Name, PeerURLs: m.PeerURLs, APIURL: planned.APIURL, DataDir: m.DataDir, WALDir: m.WALDir, WorkDir: planned.WorkDir, Units: planned.Units})
		}
	}
	return masters
}

// FollowReplacement plans a decision to continue or undo a replacement that is on record.
func FollowReplacement(j *job.Job, timeout time.Duration, d runs.Decision, extension platform.Extension) {
	plan := d.Current.Spec.Replace
	j.CheckWithout(d.Current)
	j.CheckMastersOf(d.Current)
	e := Replacement(j, d.Current.Copy(), timeout, extension)
	if !plan.RemoveOnly && len(e.Masters) == 0 {
		j.Findings.Fault(checks.AllMasters, plan.Name, outcome.Hintf("if it is gone for good: %s", j.Command("replace-member "+shell.Quote(plan.Name)+" --remove-only --waive unfinished-run")),
			"this master is being replaced, so the run cannot continue without it")
	}
	for _, m := range e.Masters {
		j.Findings.Stoppable(j.Facts.Only(m.Master))
	}
	if d.Action != runs.Undo {
		j.Forward(e)
		return
	}
	if run := d.Current; run.Began(runs.Remove) && run.State == engine.Unfinished {
		// The plan was made without the lock, while the run's own command may have been removing the member.
		j.Queue(func(ctx context.Context) error {
			if !IsStillMember(ctx, j.Facts, run) {
				return j.PartWay(run, fmt.Errorf("the old member of %s is no longer known to be in the cluster", plan.Name))
			}
			return nil
		})
	}
	j.Undo(e)
}
