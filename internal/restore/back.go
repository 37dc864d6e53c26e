package restore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/platform"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/salvage"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// rollBack does what the rollback command would after a failed restore, from a new survey.
func rollBack(ctx context.Context, failed *job.Job, o RunOptions, run *runs.Journal) error {
	failed.Lock.Release()
	o.Pause, o.Strategy = false, platform.StrategyAll
	options := failed.Options
	options.Typed.SameCommand = failed.Command(runs.KindRollback)
	j, err := job.Plan(runs.KindRollback, options, failed.Report, func(j *job.Job) error {
		if err := j.SurveyRun(ctx); err != nil {
			return err
		}
		if j.Journals.Current() == nil {
			j.Findings.Fault(checks.Journal, "", outcome.Hint{}, "no run is on record on these masters")
			return nil
		}
		return Follow(ctx, j, FollowOptions{RunOptions: o}, runs.Decide(j.Journals, runs.Request{Back: true}))
	})
	if err != nil {
		return failed.PartWay(run, err)
	}
	defer j.Close()
	hints := failed.NextSteps(run, j.UnusableMasters())
	if err := j.FaultsAsError(hints...); err != nil {
		failure := failed.PartWay(run, err)
		failure.Hints = hints
		return failure
	}
	// The result names the failed run until the rollback has begun, which it does not without the lock.
	j.Result.Run, j.Result.State = failed.Result.Run, failed.Result.State
	failed.Result, err = j.Run(ctx)
	if err != nil && outcome.Of(err).Code != outcome.PartWay {
		return failed.PartWay(run, err)
	}
	return err
}

// planReturnToNamed looks for the masters as a restore does, since members may have been added or removed since that run.
func planReturnToNamed(ctx context.Context, j *job.Job, o FollowOptions, d runs.Decision) error {
	j.Findings = nil
	if err := j.Survey(ctx, cluster.ForRestore, cluster.Past{}); err != nil {
		return err
	}
	j.Findings.Exclusions(j.Facts, j.Access.Without)
	j.Findings.Idle(j.Facts)
	j.Findings.Stoppable(j.Facts)
	if latest := j.Journals.Current(); latest != nil && (latest.ID != d.Current.ID || latest.Open()) {
		j.Findings.Fault(checks.Journal, "", outcome.Hintf("see the current state: %s", j.Command("status")), "%v", job.ErrOvertaken)
	}
	if j.Refused() {
		return nil
	}
	if d.Keeper.Kind == runs.KindReplace {
		j.Findings.Fault(checks.LostWrites, d.Keeper.Spec.Replace.Name, outcome.Hint{},
			"run %s kept only this member's old data, and every master would get that; it may be damaged, and lacks all that happened after the member last served, even a restore", d.Keeper.ID)
	}
	return planReturn(ctx, j, o, d)
}

// planReturn queues a new run that brings back the data that an earlier one set aside, above the revisions that clients have seen.
func planReturn(ctx context.Context, j *job.Job, o FollowOptions, d runs.Decision) (err error) {
	keeper, isNamed := d.Keeper, d.Action == runs.ReturnToNamed
	if keeper.Cleaned {
		j.Findings.Fault(checks.KeptData, "", outcome.Hintf("restore a backup instead"), "cleanup has deleted the data from before run %s", keeper.ID)
		return nil
	}
	// Only a cluster that has been in use can have been upgraded, or have dropped a key, since it last ran on this data.
	hasBeenInUse := keeper.Began(keeper.ServesFrom()) || isNamed
	found, err := salvageKept(ctx, j, keeper, o.DataFrom)
	switch {
	case errors.Is(err, errNothingKept) && !hasBeenInUse:
		j.Findings.Warn(checks.KeptData, "", "%v, so etcd will stay parked (it is kept from starting)", err)
		return planUndo(j, o.RunOptions, keeper)
	case errors.Is(err, errNothingKept):
		j.Findings.Fault(checks.KeptData, "", outcome.Hintf("restore another backup instead"), "%v, so there is nothing to go back to", err)
		return nil
	case err != nil:
		return err
	}
	defer found.Close()
	summary, err := objects.Summarize(ctx, found.File, j.Facts.Keyring(), j.Facts.Prefix())
	if err != nil {
		return fmt.Errorf("read the kept data: %w", err)
	}
	info, from := found.File.Info(), found.Usable[0].Name
	j.Preview.From = &job.KeptSource{Run: keeper.ID, Master: from, Revision: info.Revision, Keys: info.Keys}
	j.Findings.Membership(j.Facts, 0)
	j.Findings.Startable(j.Facts, time.Now())

	spec := runs.Spec{
		Source:     runs.Source{KeptBy: keeper.ID, Master: from, ByRunID: isNamed || keeper.Spec.Source.ByRunID},
		Supersedes: d.Current.ID, Secrets: summary.Secrets, Excluded: stillLeftOut(keeper, j.Facts),
	}
	if d.Kind == runs.KindRollback && keeper.Origin() == runs.KindRecover {
		spec.Undoes = runs.KindRecover
	}
	in := platform.Input{Summary: summary, Keeper: keeper, Keepers: j.Journals.Keepers(keeper)}
	if hasBeenInUse {
		in.Check = &checks.Backup{
			Info: info, HasKubernetes: summary.Counts["namespaces"] > 0, KubernetesVersion: summary.KubernetesVersion,
			Samples: summary.Samples, APIServerImages: summary.APIServerImages, Needs: summary.Needs, Permits: found.File.Permits,
		}
		j.Findings.Warn(checks.KeptData, "", "every write made since run %s is set aside; it stays on the masters, in the data that this run keeps", keeper.ID)
		in.LiveNodes = planMachines(ctx, j, summary, &spec)
		finishComparing := compareWithLive(ctx, j, backup.OfSnapshot(found.File, summary))
		defer func() { err = finishComparing(err) }()
	}
	j.Findings = append(j.Findings, stillAnswering(ctx, j.Facts, spec.Excluded)...)
	// Reversing a rollback also continues with what the first run had not yet done.
	if first := j.Journals.TurnedBackFrom(keeper.Spec); d.Kind != runs.KindRollback && first != nil && first.Open() {
		in.Resumed = first
		spec.Uncordon, spec.Cordon = first.Spec.Uncordon, first.Spec.Cordon
		spec.Settled = first.Spec.Settled
		if !hasBeenInUse {
			spec.LateNodes, spec.GoneNodes = first.Spec.LateNodes, first.Spec.GoneNodes
		}
		o.Pause = o.Pause || first.PauseBefore != "" && !first.Paused
	}
	return Queue(ctx, j, o.RunOptions, NewRun{Kind: d.Kind, Spec: spec, File: found.File, Input: in})
}

func stillLeftOut(run *runs.Journal, facts *cluster.Facts) []snapshot.Member {
	return slices.DeleteFunc(slices.Clone(run.Spec.Excluded), func(member snapshot.Member) bool {
		return slices.ContainsFunc(facts.Masters, func(m *cluster.Master) bool { return cluster.SameMember(member, m.Member()) })
	})
}

var errNothingKept = errors.New("no master has usable data from before the run")

// salvageKept turns the data that a run set aside into one snapshot with every acknowledged write. from, if given, names the master to take.
func salvageKept(ctx context.Context, j *job.Job, keeper *runs.Journal, from string) (salvage.Result, error) {
	found, err := Salvage(ctx, j, salvage.Search{
		Check: checks.KeptData, Noun: "kept data", Hosts: runs.WithEtcd(keeper.Spec.Hosts(j.Facts)), Runs: j.Journals.Keepers(keeper), From: from,
	})
	if err != nil {
		return found, err
	}
	j.Findings = append(j.Findings, found.LostWrites(keeper.Spec)...)
	if found.File == nil {
		return found, errNothingKept
	}
	return found, nil
}

// Salvage runs a search in a job's own folder, and adds its findings to the job's.
func Salvage(ctx context.Context, j *job.Job, search salvage.Search) (salvage.Result, error) {
	dir, err := j.Scratch()
	if err != nil {
		return salvage.Result{}, err
	}
	found, err := search.Run(ctx, dir.Path, j.Report)
	j.OnClose(found.Close)
	j.Findings = append(j.Findings, found.Findings...)
	return found, err
}
