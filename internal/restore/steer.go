package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/history"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/openshift"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// Resume plans the way from wherever the latest restore stands to the backup's data, even from the middle of a rollback.
func Resume(ctx context.Context, o Options, report progress.Reporter) (*Job, error) {
	j := newJob("resume", o, report)
	return j.ready(j.steer(ctx, kindRestore))
}

// Rollback plans the way from wherever the latest restore stands to the data from before it.
func Rollback(ctx context.Context, o Options, report progress.Reporter) (*Job, error) {
	j := newJob(kindRollback, o, report)
	return j.ready(j.steer(ctx, kindRollback))
}

func (j *Job) steer(ctx context.Context, towards string) error {
	if err := j.surveyRun(ctx); err != nil {
		return err
	}
	current := j.options.standing(j.journals)
	if j.options.Run != "" && (current == nil || current.ID != j.options.Run) {
		j.findings.Fault(checks.Journal, "", "status shows the latest run", "%s is neither the latest run nor the one before the latest replacements of members", j.options.Run)
		return nil
	}
	if current == nil {
		if !j.refused() {
			j.findings.Fault(checks.Journal, "", "a restore that was stopped before its first record changed nothing; run it again", "no run is on record on these masters")
		}
		return nil
	}
	j.Preview.State = current.describe()
	j.result.describe(*current)
	if current.Kind == kindReplace {
		j.steerReplacement(ctx, current, towards)
		return nil
	}
	atRestoredData := current.forwards() == (current.State == engine.Finished)
	switch {
	case current.Open():
	case atRestoredData == (towards == kindRestore) && !current.undoIncomplete(j.facts):
		return nil
	case towards == kindRestore:
		j.findings.Fault(checks.Journal, "", "start a new "+noun(current.origin()), "the latest %s was rolled back, so there is nothing to resume", noun(current.origin()))
		return nil
	}
	j.checkWithout(current)
	j.findings.Stoppable(j.facts)
	if j.checkMastersOf(current); j.refused() {
		return nil
	}
	switch {
	case current.forwards() == (towards == kindRestore):
		return j.planRest(ctx, current)
	// Renaming is enough only while no new etcd has started: some clients reach etcd directly.
	case !current.Began(phaseEtcd) || current.State == engine.Undoing || current.State == engine.Undone:
		j.planUndo(current)
		if earlier := find(j.journals, current.spec.Source.KeptBy); earlier != nil && earlier.Open() {
			j.checkMastersOf(earlier)
			return j.planRest(ctx, earlier)
		}
		return nil
	case towards == kindRestore:
		return j.planReturn(ctx, current, current.origin())
	}
	return j.planReturn(ctx, current, kindRollback)
}

// undoIncomplete is true of a run that was undone without a master that is back now.
func (j journal) undoIncomplete(facts *cluster.Facts) bool {
	return j.State == engine.Undone && slices.ContainsFunc(facts.Masters, func(m *cluster.Master) bool {
		record, began := j.Steps[phaseStage+"/"+m.Name]
		return began && !record.Undone
	})
}

func (j *Job) planUndo(from *journal) {
	r := j.newRun(*from)
	r.Preview.Run = r.ID
	r.previewUndo()
	j.work = append(j.work, r.undo)
}

// planRest queues what is left of an open run. Its source is needed only if some master has no staged data.
func (j *Job) planRest(ctx context.Context, from *journal) error {
	r := j.newRun(*from)
	masters := r.masters()
	if left, founders := len(withEtcd(r.restored())), len(r.spec.founders()); 2*left <= founders {
		j.findings.Fault(checks.AllMasters, "", "start a new "+noun(r.origin())+" with --without and --waive unfinished-run",
			"the data was staged for %d members, and the %d that are left would have no quorum", founders, left)
	}
	for _, gone := range j.facts.Excluded {
		if r.spec.master(gone.Member.Name).ID != "" {
			j.findings.Warn(checks.AllMasters, gone.Member.Name, "it stays in etcd's member list; afterwards, bring it back or take it out with replace-member")
		}
	}
	// A recovery compares its copy with the stopped member instead.
	if r.Kind != kindRecover && (r.State != engine.Unfinished || !r.Began(phaseSwap)) {
		j.findings.Warn(checks.KeptData, "", "the cluster may have taken writes since run %s showed its plan; they are set aside too, in the data that it keeps", r.ID)
	}
	if !r.Done(phaseAgree) {
		j.findings = append(j.findings, j.stillAnswering(ctx, r.spec.Excluded)...)
	}
	j.Preview.Source = &r.spec.Source
	r.askForPause()
	states := make([]dataState, len(masters))
	err := wait.All(masters, func(i int, m master) (err error) {
		states[i], err = r.dataState(ctx, m)
		return err
	})
	if err == nil && slices.ContainsFunc(states, func(s dataState) bool { return !s.staged }) {
		err = r.rebuild(ctx)
	}
	r.previewForward()
	j.work = append(j.work, r.forward)
	return err
}

// rebuild makes the same members' data again, from the run's source.
func (r *run) rebuild(ctx context.Context) error {
	const giveUp = "or give the run up with rollback"
	source := r.spec.Source
	var file *snapshot.File
	var resources map[string]openshift.Resources
	switch location, keeper := cmp.Or(r.options.Backup.Location, source.Backup), find(r.journals, source.KeptBy); {
	case r.Began(phaseEtcd):
		// A member that forgot what it had voted for could undo the others' writes.
		r.findings.Fault(checks.DataDir, "", "start a new restore with --waive unfinished-run", "the run's data is gone from a master, after its etcd may have started")
	case source.Survivor != nil:
		var err error
		if file, err = r.salvageAgain(ctx); err != nil {
			return err
		}
	case keeper != nil:
		var err error
		if file, _, err = r.keptSnapshot(ctx, keeper, source.Master); err != nil {
			return err
		}
		if resources, err = r.keptResources(ctx, keeper); err != nil {
			return err
		}
		if file.Info().Revision != source.Revision {
			r.findings.Fault(checks.BackupSound, "", "", "the kept data now ends at revision %d, and the run began with %d", file.Info().Revision, source.Revision)
		}
	case location == "-" && r.options.Backup.Location == "":
		r.findings.Fault(checks.BackupSound, "", "name it: "+r.options.command("resume BACKUP")+"; "+giveUp, "staging did not finish, and the backup came from standard input")
	default:
		if source.Replayed != nil {
			r.options.Backup.At = history.Target{Revision: source.Revision, Lineage: source.Replayed.Lineage}
		}
		b, err := r.openBackup(ctx, location, true)
		if b == nil {
			if err == nil {
				r.findings[len(r.findings)-1].Hint = "staging did not finish, so the backup is read again: add --identity if it is encrypted, and name it if it has moved: " +
					r.options.command("resume BACKUP") + "; " + giveUp
			}
			return err
		}
		defer b.Close() // Once the members' data is built, the unpacked copy only takes room.
		if file, resources = b.File, b.Resources; !source.is(b) {
			r.findings.Fault(checks.BackupSound, "", "name that one, "+giveUp, "%s is not the backup that the run began with, %s", b.Location, source.Backup)
		}
	}
	if r.refused() {
		return nil
	}
	defer release(file)
	err := r.choosePutBackAgain(ctx, resources)
	if err != nil || r.refused() {
		return err
	}
	r.payload, err = r.build(ctx, file, r.spec)
	return err
}

// planReturn queues a new run that brings back the data that an earlier one set aside, above the revisions that clients have seen.
func (j *Job) planReturn(ctx context.Context, keeper *journal, kind string) error {
	if keeper.Cleaned {
		j.findings.Fault(checks.KeptData, "", "restore a backup instead", "cleanup has deleted the data from before run %s", keeper.ID)
		return nil
	}
	file, from, err := j.keptSnapshot(ctx, keeper, j.options.DataFrom)
	switch {
	case errors.Is(err, errNothingKept) && !keeper.Began(phaseAPI):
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
	s := spec{Source: Source{KeptBy: keeper.ID, Master: from}, Supersedes: keeper.ID, Secrets: summary.Secrets}
	if kind == kindRollback && keeper.origin() != kindRestore {
		s.Undoes = keeper.origin()
	}
	s.Excluded = slices.DeleteFunc(slices.Clone(keeper.spec.Excluded), func(member snapshot.Member) bool {
		return slices.ContainsFunc(j.facts.Masters, func(m *cluster.Master) bool { return cluster.SameMember(member, m.Member()) })
	})
	resources, err := j.keptResources(ctx, keeper)
	if err == nil && keeper.spec.OpenShift != nil {
		s.OpenShift, err = j.planOpenShift(ctx, summary.OpenShift, resources, keeper.spec.OpenShift.Changes, s.Excluded)
	}
	if err != nil {
		return err
	}
	// Only a cluster that has been in use can have been upgraded, or have dropped a key, since it last ran on this data.
	if keeper.Began(phaseAPI) {
		j.findings.Runnable(j.facts, checks.Backup{
			Info: info, HasKubernetes: summary.Counts["namespaces"] > 0, KubernetesVersion: summary.KubernetesVersion, Sealed: summary.Sealed,
			APIServerImages: summary.APIServerImages, PutBack: j.putBack, HasResources: len(resources) > 0,
		})
		j.findings.Warn(checks.KeptData, "", "every write made since run %s is set aside; it stays on the masters, in the data that this run keeps", keeper.ID)
	}
	j.findings = append(j.findings, j.stillAnswering(ctx, s.Excluded)...)
	if first := find(j.journals, keeper.spec.Source.KeptBy); kind != kindRollback && first != nil && first.Open() {
		s.Uncordon, s.Cordon, s.Settled = first.spec.Uncordon, first.spec.Cordon, first.spec.Settled
		// That run's data has the guard as the run left it.
		if s.OpenShift != nil && first.Began(phaseGuardOff) && !first.Done(phaseGuardBack) {
			s.OpenShift.Guard = first.spec.OpenShift.Guard
		}
		j.options.PauseBeforeControllers = j.options.PauseBeforeControllers || first.PauseBefore != "" && !first.Paused
	}
	return j.planRun(ctx, kind, s, file)
}

// steerReplacement is resume and rollback for a run of replace-member.
func (j *Job) steerReplacement(ctx context.Context, current *journal, towards string) {
	r, plan := j.newRun(*current), current.spec.Replace
	switch forwards := towards == kindRestore; {
	case !current.Open() && forwards == (current.State == engine.Finished):
		if hint := j.earlierRunHint(); !forwards && hint != "" {
			j.result.Advice = append(j.result.Advice, "Nothing, unless you meant "+hint)
		}
		return
	case current.State == engine.Undone:
		j.findings.Fault(checks.Journal, "", "run replace-member again", "the replacement of %s was rolled back, so there is nothing to resume", plan.Name)
		return
	case !forwards && !r.reversible(ctx):
		j.findings.Fault(checks.Journal, "", j.pastRemovalHint(current), "%s is past the point where its old member was removed, and etcd never takes a removed member back", plan.Name)
		return
	}
	j.checkWithout(current)
	if j.checkMastersOf(current); !plan.RemoveOnly && len(r.target()) == 0 {
		j.findings.Fault(checks.AllMasters, plan.Name, "if it is gone for good: "+j.options.command("replace-member "+shell.Quote(plan.Name)+" --remove-only --waive unfinished-run"),
			"it is the master that is being replaced")
	}
	for _, m := range r.target() {
		j.findings.Stoppable(&cluster.Facts{Masters: []*cluster.Master{m.Master}})
	}
	if towards == kindRollback {
		j.planUndo(current)
	} else {
		r.previewForward()
		j.work = append(j.work, r.forward)
	}
}

// reversible goes by the cluster: a removal that began may have been refused.
func (r *run) reversible(ctx context.Context) bool {
	if r.State == engine.Finished || r.Began(phaseSetAside) {
		return false
	}
	if !r.Began(phaseRemove) {
		return true
	}
	_, members, _, err := r.askRest(ctx)
	return err == nil && !slices.ContainsFunc(memberIDs(r.spec.Replace.Remove), func(id string) bool { return !slices.Contains(memberIDs(members), id) })
}

func (j *Job) pastRemovalHint(current *journal) string {
	if current.Open() {
		return "finish it with: " + j.options.command("resume")
	}
	return cmp.Or(j.earlierRunHint(), "there is no need: the new member has the cluster's data")
}

func (j *Job) earlierRunHint() string {
	if earlier := standing(withoutLastReplacements(j.journals)); earlier != nil && earlier.forwards() && earlier.State == engine.Finished && !earlier.Cleaned {
		return fmt.Sprintf("to undo the %s that came before it: %s", noun(earlier.Kind), j.options.command("rollback --run "+earlier.ID))
	}
	return ""
}
