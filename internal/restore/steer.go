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
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/progress"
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
	if err := j.survey(ctx, cluster.ForRun, cluster.Past{}); err != nil {
		return err
	}
	current := standing(j.journals)
	if current == nil {
		if !j.refused() {
			j.findings.Fault(checks.Journal, "", "a restore that was stopped before its first record changed nothing; run it again", "no run is on record on these masters")
		}
		return nil
	}
	j.Preview.Run, j.Preview.State = current.ID, current.describe()
	j.result.describe(*current)
	atRestoredData := current.Kind == kindRestore == (current.State == engine.Finished)
	switch {
	case current.Open():
	case atRestoredData == (towards == kindRestore) && !current.undoIncomplete(j.facts):
		return nil
	case towards == kindRestore:
		j.findings.Fault(checks.Journal, "", "start a new restore", "the latest restore was rolled back, so there is nothing to resume")
		return nil
	}
	if j.checkMastersOf(current); j.refused() {
		return nil
	}
	switch {
	case current.Kind == towards:
		return j.planRest(ctx, current)
	// Renaming is enough only while no new etcd has started: some clients reach etcd directly.
	case !current.Began(phaseEtcd) || current.State == engine.Undoing || current.State == engine.Undone:
		j.planUndo(current)
		if earlier := find(j.journals, current.spec.Source.KeptBy); earlier != nil && earlier.Open() {
			return j.planRest(ctx, earlier)
		}
		return nil
	}
	return j.planReturn(ctx, current, towards)
}

// undoIncomplete is true of a run that was undone without a master that is back now.
func (j journal) undoIncomplete(facts *cluster.Facts) bool {
	return j.State == engine.Undone && slices.ContainsFunc(facts.Masters, func(m *cluster.Master) bool {
		record, began := j.Steps[phaseStage+"/"+m.Name]
		return began && !record.Undone
	})
}

// checkMastersOf makes sure that the facts are of the run's masters, and that these are laid out as they were.
func (j *Job) checkMastersOf(run *journal) {
	j.findings.Exclusions(j.facts, slices.DeleteFunc(slices.Clone(j.options.Access.Without), func(name string) bool {
		return slices.ContainsFunc(run.spec.Excluded, func(member snapshot.Member) bool { return cluster.Names(name, member) })
	}))
	j.facts.Masters = slices.DeleteFunc(j.facts.Masters, func(m *cluster.Master) bool { return m.LayoutErr == nil && run.spec.master(m.Name).Name == "" })
	j.findings.Stoppable(j.facts)
	for _, was := range run.spec.Masters {
		m := j.facts.Master(was.Name)
		excluded := slices.ContainsFunc(j.facts.Excluded, func(e cluster.Excluded) bool { return e.Member.Name == was.Name })
		switch {
		case m == nil && !excluded && len(j.facts.Missing) == 0:
			j.findings.Fault(checks.AllMasters, was.Name, "name it with --node", "it is part of run %s, and was not found", run.ID)
		case m != nil && (m.DataDir != was.DataDir || m.WALDir != was.WALDir || !slices.Equal(m.PeerURLs, was.PeerURLs)):
			j.findings.Fault(checks.Manifests, m.Name, "put its etcd manifest back as it was", "its data directory or peer URL has changed since run %s began", run.ID)
		}
	}
}

func (j *Job) planUndo(from *journal) {
	r := j.newRun(*from)
	r.previewUndo()
	j.work = append(j.work, r.undo)
}

// planRest queues what is left of an open run. Its source is needed only if some master has no staged data.
func (j *Job) planRest(ctx context.Context, from *journal) error {
	r := j.newRun(*from)
	masters := r.masters()
	if 2*len(masters) <= len(r.spec.Masters) {
		j.findings.Fault(checks.AllMasters, "", "start a new restore with --without and --waive unfinished-run",
			"the data was staged for %d members, and the %d that are left would have no quorum", len(r.spec.Masters), len(masters))
	}
	for _, gone := range j.facts.Excluded {
		j.findings.Warn(checks.AllMasters, gone.Member.Name, "it stays in etcd's member list; take it out afterwards with: etcdctl member remove %s", r.spec.master(gone.Member.Name).ID)
	}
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
	switch location, keeper := cmp.Or(r.options.Backup, source.Backup), find(r.journals, source.KeptBy); {
	case r.Began(phaseEtcd):
		// A member that forgot what it had voted for could undo the others' writes.
		r.findings.Fault(checks.DataDir, "", "start a new restore with --waive unfinished-run", "the run's data is gone from a master, after its etcd may have started")
	case keeper != nil:
		var err error
		if file, err = r.keptSnapshot(ctx, keeper); err != nil {
			return err
		}
		if file.Info().Revision != source.Revision {
			r.findings.Fault(checks.BackupSound, "", "", "the kept data now ends at revision %d, and the run began with %d", file.Info().Revision, source.Revision)
		}
	case location == "-" && r.options.Backup == "":
		r.findings.Fault(checks.BackupSound, "", "name it: etcd-restore resume BACKUP; "+giveUp, "staging did not finish, and the backup came from standard input")
	default:
		b, err := r.openBackup(ctx, location, true)
		if b == nil {
			if err == nil {
				r.findings[len(r.findings)-1].Hint = "staging did not finish, so say where the backup is: etcd-restore resume BACKUP; " + giveUp
			}
			return err
		}
		if file = b.File; file.Info().SHA256 != source.SHA256 {
			r.findings.Fault(checks.BackupSound, "", "name that one, "+giveUp, "%s is not the backup that the run began with, %s", b.Location, source.Backup)
		}
	}
	if r.refused() {
		return nil
	}
	var err error
	r.payload, err = r.build(ctx, file, r.spec)
	return err
}

// planReturn queues a new run that brings back the data that an earlier one set aside, above the revisions that clients have seen.
func (j *Job) planReturn(ctx context.Context, keeper *journal, kind string) error {
	if keeper.Cleaned {
		j.findings.Fault(checks.KeptData, "", "restore a backup instead", "cleanup has deleted the data from before run %s", keeper.ID)
		return nil
	}
	file, err := j.keptSnapshot(ctx, keeper)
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
	summary, err := objects.Summarize(ctx, file)
	if err != nil {
		return fmt.Errorf("read the kept data: %w", err)
	}
	j.findings.Startable(j.facts, time.Now())
	if keeper.Began(phaseAPI) {
		j.findings.Warn(checks.KeptData, "", "every write made since run %s is set aside; it stays on the masters, in the data that this run keeps", keeper.ID)
	}
	s := spec{Source: Source{KeptBy: keeper.ID}, Supersedes: keeper.ID, Secrets: summary.Secrets, Excluded: keeper.spec.Excluded}
	if first := find(j.journals, keeper.spec.Source.KeptBy); kind == kindRestore && first != nil && first.Open() {
		s.Uncordon, s.Cordon = first.spec.Uncordon, first.spec.Cordon
	}
	return j.planRun(ctx, kind, s, file)
}
