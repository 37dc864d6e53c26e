package restore

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/history"
	"github.com/etcd-restore/etcd-restore/internal/ocp"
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
	current := standing(j.journals)
	if current == nil {
		if !j.refused() {
			j.findings.Fault(checks.Journal, "", "a restore that was stopped before its first record changed nothing; run it again", "no run is on record on these masters")
		}
		return nil
	}
	j.Preview.State = j.observedState(current)
	if j.options.Run != "" && !current.isUndoneBy(j.options.Run) {
		return j.planEarlier(ctx, current)
	}
	j.result.describe(*current)
	if current.Kind == kindReplace {
		j.steerReplacement(ctx, current, towards)
		return nil
	}
	atRestoredData := current.forwards() == (current.State == engine.Finished)
	switch {
	case current.Open():
	case atRestoredData == (towards == kindRestore) && !current.undoIncomplete(j.facts):
		j.nothingToDo(current, towards)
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
		if earlier := turnedBackFrom(j.journals, current); earlier != nil && earlier.Open() {
			j.checkMastersOf(earlier)
			return j.planRest(ctx, earlier)
		}
		return nil
	case towards == kindRestore:
		return j.planReturn(ctx, current, current, current.origin())
	}
	return j.planReturn(ctx, current, current, kindRollback)
}

// nothingToDo is for a run that is already where the command leads. That is a success only while the cluster still shows it.
func (j *Job) nothingToDo(current *journal, towards string) {
	if j.isOutdated(current) {
		j.findings.Fault(checks.Quorum, "", "see what is wrong: "+j.options.command("doctor"),
			"the %s %s has no step left, but no master serves its data with a quorum", noun(current.Kind), current.ID)
	}
	if towards == kindRollback {
		j.result.Hints = j.earlierRunHints(current)
		j.Preview.Hints = j.result.Hints
	}
}

// isOutdated is true of a finished run whose cluster no longer serves.
func (j *Job) isOutdated(run *journal) bool {
	return run.State == engine.Finished && !slices.ContainsFunc(j.facts.Masters, func(m *cluster.Master) bool {
		return m.HasQuorum() && m.Status.ClusterID == run.spec.ClusterID && !m.Emptied
	})
}

// observedState is the run's own description, unless the masters show that it no longer holds.
func (j *Job) observedState(run *journal) []string {
	state := run.describe()
	if j.isOutdated(run) {
		state[0] = fmt.Sprintf("the %s finished, but no master serves its data with a quorum now", noun(run.Kind))
	}
	return state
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
	var resources map[string]ocp.Resources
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

// steerReplacement is resume and rollback for a run of replace-member.
func (j *Job) steerReplacement(ctx context.Context, current *journal, towards string) {
	r, plan := j.newRun(*current), current.spec.Replace
	switch forwards := towards == kindRestore; {
	case !current.Open() && forwards == (current.State == engine.Finished):
		j.nothingToDo(current, towards)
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
	return cmp.Or(strings.Join(j.earlierRunHints(current), "\n"), "there is no need: the new member has the cluster's data")
}
