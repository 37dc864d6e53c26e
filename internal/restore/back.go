package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// isUndoneBy reports whether "rollback --run id" means the same as a plain rollback, while this run stands.
func (j journal) isUndoneBy(id string) bool {
	switch j.Kind {
	case kindRollback:
		return j.spec.Source.KeptBy == id
	case kindReplace:
		return j.ID == id && j.State != engine.Finished
	}
	return j.ID == id
}

// planEarlier plans the way back to the data that the run which the operator named has kept.
func (j *Job) planEarlier(ctx context.Context, current *journal) error {
	keeper := find(j.journals, j.options.Run)
	list := "see which runs have kept data: " + j.options.command("status")
	switch {
	case keeper == nil:
		j.findings.Fault(checks.Journal, "", list, "no run %s is on record", j.options.Run)
		return nil
	case current.Open():
		j.findings.Fault(checks.Journal, "", strings.Join(j.nextSteps(current, nil), "\n"), "the %s %s is unfinished, and must be finished or undone first", noun(current.Kind), current.ID)
		return nil
	case !keeper.keepsData() && !keeper.Cleaned:
		j.findings.Fault(checks.KeptData, "", list, "run %s has set no data aside", keeper.ID)
		return nil
	}
	// Members may have come and gone since any run, so the masters are looked for as a restore does.
	j.findings = nil
	if err := j.survey(ctx, cluster.ForRestore, cluster.Past{}); err != nil {
		return err
	}
	j.findings.Exclusions(j.facts, j.options.Access.Without)
	j.findings.Idle(j.facts)
	j.findings.Stoppable(j.facts)
	if latest := standing(j.journals); latest != nil && (latest.ID != current.ID || latest.Open()) {
		j.findings.Fault(checks.Journal, "", "see what is going on: "+j.options.command("status"), "%v", errOvertaken)
	}
	if j.refused() {
		return nil
	}
	if keeper.Kind == kindReplace {
		j.findings.Fault(checks.LostWrites, keeper.spec.Replace.Name, "", "run %s kept the data of this one member, which may be damaged or lack writes that the others had", keeper.ID)
	}
	return j.planReturn(ctx, current, keeper, kindRollback)
}

// earlierRunHints gives the way back to the data of each of the latest runs that keep some, newest first.
// It leaves out what a replacement kept, which is one member's and rarely what is meant.
func (j *Job) earlierRunHints(current *journal) []string {
	const most = 3
	var hints []string
	for _, run := range slices.Backward(j.journals) {
		if run.keepsData() && run.Kind != kindReplace && !current.isUndoneBy(run.ID) && len(hints) < most {
			hints = append(hints, fmt.Sprintf("to go back to the data from before the %s %s: %s", noun(run.Kind), run.ID, j.options.command("rollback --run "+run.ID)))
		}
	}
	return hints
}

// planReturn queues a new run that brings back the data that an earlier one set aside, above the revisions that clients have seen.
// current is the run that stands, and is the keeper too unless the operator has named another.
func (j *Job) planReturn(ctx context.Context, current, keeper *journal, kind string) error {
	if keeper.Cleaned {
		j.findings.Fault(checks.KeptData, "", "restore a backup instead", "cleanup has deleted the data from before run %s", keeper.ID)
		return nil
	}
	byRunID := j.options.Run != "" && !current.isUndoneBy(j.options.Run)
	file, from, err := j.keptSnapshot(ctx, keeper, j.options.DataFrom)
	switch {
	case errors.Is(err, errNothingKept) && !keeper.Began(phaseAPI) && !byRunID:
		j.findings.Warn(checks.KeptData, "", "%v, so etcd will stay parked", err)
		j.planUndo(keeper)
		return nil
	case errors.Is(err, errNothingKept):
		j.findings.Fault(checks.KeptData, "", "restore another backup instead", "%v, so there is nothing to go back to", err)
		return nil
	case err != nil:
		return err
	}
	defer release(file)
	summary, err := objects.Summarize(ctx, file)
	if err != nil {
		return fmt.Errorf("read the kept data: %w", err)
	}
	info := file.Info()
	j.Preview.From = &KeptSource{Run: keeper.ID, Master: from, Revision: info.Revision, Keys: info.Keys}
	j.findings.Membership(j.facts, 0)
	j.findings.Startable(j.facts, time.Now())
	s := spec{Source: Source{KeptBy: keeper.ID, Master: from, ByRunID: byRunID || keeper.spec.Source.ByRunID}, Supersedes: current.ID, Secrets: summary.Secrets}
	if kind == kindRollback && keeper.origin() == kindRecover {
		s.Undoes = keeper.origin()
	}
	s.Excluded = slices.DeleteFunc(slices.Clone(keeper.spec.Excluded), func(member snapshot.Member) bool {
		return slices.ContainsFunc(j.facts.Masters, func(m *cluster.Master) bool { return cluster.SameMember(member, m.Member()) })
	})
	resources, err := j.keptResources(ctx, keeper)
	if err == nil && j.facts.OpenShift() {
		s.OpenShift, err = j.planOpenShift(ctx, summary.OpenShift, resources, cmp.Or(keeper.spec.OpenShift, &openShiftSpec{}).Changes, s.Excluded)
	}
	if err != nil {
		return err
	}
	// Only a cluster that has been in use can have been upgraded, or have dropped a key, since it last ran on this data.
	if keeper.Began(phaseAPI) || byRunID {
		j.findings.Runnable(j.facts, checks.Backup{
			Info: info, HasKubernetes: summary.Counts["namespaces"] > 0, KubernetesVersion: summary.KubernetesVersion, Sealed: summary.Sealed,
			APIServerImages: summary.APIServerImages, PutBack: j.putBack, HasResources: len(resources) > 0,
		})
		j.findings.Warn(checks.KeptData, "", "every write made since run %s is set aside; it stays on the masters, in the data that this run keeps", keeper.ID)
	}
	j.findings = append(j.findings, j.stillAnswering(ctx, s.Excluded)...)
	if first := turnedBackFrom(j.journals, keeper); kind != kindRollback && first != nil && first.Open() {
		s.Uncordon, s.Cordon, s.Settled = first.spec.Uncordon, first.spec.Cordon, first.spec.Settled
		// That run's data has the guard as the run left it.
		if s.OpenShift != nil && first.Began(phaseGuardOff) && !first.Done(phaseGuardBack) {
			s.OpenShift.Guard = first.spec.OpenShift.Guard
		}
		j.options.PauseBeforeControllers = j.options.PauseBeforeControllers || first.PauseBefore != "" && !first.Paused
	}
	return j.planRun(ctx, kind, s, file)
}
