package restore

import (
	"context"
	"crypto/rand"
	"os"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/datadir"
	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/platform"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/setup"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// NewRun is a run that replaces every master's data.
type NewRun struct {
	Kind string
	// Spec has what is particular to the data. Queue fills in the rest from the survey.
	Spec runs.Spec
	File *snapshot.File
	// Input is for the platform, which Queue also gives the survey and the strategy.
	Input platform.Input
}

// CheckMasters is for a new run. It returns the unfinished run that it would supersede, if any.
// inBackup is how many members the data's cluster had, if that matters.
func CheckMasters(j *job.Job, files setup.Options, inBackup int) (superseded string) {
	offerRenewal(j, files)
	j.Findings.Exclusions(j.Facts, j.Access.Without)
	j.Findings.Idle(j.Facts)
	j.Findings.Logins(j.Facts)
	j.Findings.Membership(j.Facts, inBackup)
	j.Findings.Stoppable(j.Facts)
	j.Findings.Startable(j.Facts, time.Now())
	return j.CheckNoOpenRun()
}

// Queue completes a new run and shows it. Unless a check refuses, it builds the members' data and queues the run.
func Queue(ctx context.Context, j *job.Job, o RunOptions, run NewRun) error {
	spec, info := run.Spec, run.File.Info()
	spec.Source.SHA256 = info.SHA256
	spec.Source.Revision, spec.Source.Size = info.Revision, info.Size
	spec.Token = "etcd-restore-" + rand.Text()
	spec.Revision = chooseRevision(j, info.Revision)
	spec.Masters = plannedMasters(j, o, spec)
	for _, excluded := range j.Facts.Excluded {
		spec.Excluded = append(spec.Excluded, excluded.Member)
	}
	spec.LeftOutAt = runs.LeftOutAt(j.Facts)
	spec.OtherEtcd, _ = j.Facts.OtherEtcd()

	in := run.Input
	in.Facts, in.Strategy, in.Waive = j.Facts, o.Strategy, j.Waive
	planKubernetes(j, o, in.Summary, &spec)
	planLogin(j, run.File, &spec)
	planAPIMove(j, in.Summary, &spec)
	spec.FormerAPIServers = formerAPIServers(j.Facts, in.Summary)
	planWebhooks(j, in.Summary, &spec)
	checkSharedAddress(ctx, j)
	problem, hint := in.Summary.Unsupported()
	j.Findings.Topology("", problem, hint)
	extension, err := platform.Of(j.Facts).Plan(ctx, in, &spec, &j.Findings)
	if err != nil {
		return err
	}
	edits, err := extension.Edits(ctx, in, spec, run.File, &j.Findings)
	if err != nil {
		return err
	}
	if err := checkSpace(j, run.File, in.Backup != nil); err != nil {
		return err
	}
	journal := runs.New(run.Kind, spec, j.Facts.Runs, j.Planned)
	askForPause(journal, o)
	if j.Refused() {
		checkQuota(j, in, run.File.LiveSize())
		j.PreviewForward(Execution(j, o, journal, extension, nil))
		return nil
	}
	payload, err := build(ctx, j, run.File, edits, spec)
	if err != nil {
		return err
	}
	checkQuota(j, in, payload.Size())
	payload.Identify(&journal.Spec)
	j.Forward(Execution(j, o, journal, extension, payload))
	return journal.StoreSpec()
}

// planKubernetes leaves Kubernetes' steps out only if neither the hosts, the live data nor the run's data show any.
func planKubernetes(j *job.Job, o RunOptions, data objects.Summary, spec *runs.Spec) {
	spec.NoKubernetes = isOnlyEtcd(j, data)
	switch {
	case spec.NoKubernetes && o.Pause:
		j.Findings.Fault(checks.Strategy, "", outcome.Hintf("remove --pause-before"), "this etcd has no Kubernetes, so there are no controllers to pause before")
	case !spec.NoKubernetes && j.Facts.OnlyEtcd() && len(j.Facts.Missing) == 0:
		j.Findings.NoAPIServer()
	}
}

func isOnlyEtcd(j *job.Job, data objects.Summary) bool {
	return j.Facts.OnlyEtcd() && data.Counts["namespaces"] == 0
}

// planLogin checks that the run can ask the members once they run on the data, which has users of its own.
func planLogin(j *job.Job, file *snapshot.File, spec *runs.Spec) {
	if file.Info().AuthEnabled {
		spec.EtcdUser = j.Access.EtcdUser
		j.Findings.DataLogin(j.Facts, file, spec.NoKubernetes)
	}
}

func plannedMasters(j *job.Job, o RunOptions, spec runs.Spec) (masters []runs.Master) {
	undone := j.Journals.TurnedBackFrom(spec)
	for _, m := range j.Facts.Masters {
		if m.LayoutErr != nil {
			continue
		}
		planned := runs.NewMaster(m, !o.NoKubeletRestart)
		// A run that goes back keeps the observations and choices of the run that it undoes.
		if undone != nil && undone.Kind != runs.KindReplace {
			before := undone.Spec.Master(m.Name)
			planned.Served = planned.Served || before.Served
			planned.RestartKubelet = planned.RestartKubelet && before.RestartKubelet
			planned.OnlyIfStuck = planned.OnlyIfStuck && planned.RestartKubelet
		}
		if planned.RestartKubelet && m.HasVolumes && m.CanRefuse {
			planned.Refuses = m.KubeletsSharedAddress()
		}
		masters = append(masters, planned)
	}
	return masters
}

// askForPause puts the pause in the journal, so that it holds for whoever resumes an interrupted run.
func askForPause(run *runs.Journal, o RunOptions) {
	if o.Pause && run.IsForward() && !run.Began(runs.StartControllers) {
		run.PauseBefore = runs.StartControllers
		run.Paused = run.Paused && !o.PauseAgain
	}
}

// chooseRevision returns the revision that the new data starts with, and warns if that rests on a clock that looks wrong.
func chooseRevision(j *job.Job, source int64) int64 {
	evidence := runs.RevisionEvidence{Facts: j.Facts, Journals: j.Journals, Source: source}
	if j.Preview.Backup != nil {
		evidence.Backup = &j.Preview.Backup.Cluster
	}
	revision, clock := evidence.Next(time.Now())
	if !clock.IsZero() && time.Since(clock).Abs() > time.Hour {
		j.Findings.Advise(checks.ClockSkew, "", outcome.Hintf("if the masters' clocks are wrong, correct them first"),
			"the new revision is taken from the masters' clocks, which say %s UTC; this machine's clock says %s UTC",
			clock.UTC().Format(time.DateTime), time.Now().UTC().Format(time.DateTime))
	}
	return revision
}

func checkQuota(j *job.Job, in platform.Input, size int64) {
	if in.Check != nil {
		j.Findings.Quota(j.Facts, size)
	}
}

func checkSpace(j *job.Job, file *snapshot.File, mayRollBack bool) error {
	dir, err := j.Scratch()
	if err != nil {
		return err
	}
	free, err := dir.Free()
	if err != nil {
		return err
	}
	j.Findings.Space(j.Facts, file.Info().Size, mayRollBack, checks.Scratch{Dir: os.TempDir(), Free: free, HasDatabase: !file.BuildCopies()})
	return nil
}

// build makes the new members' files. It is also the trial restore that a dry run does.
func build(ctx context.Context, j *job.Job, file *snapshot.File, edits []snapshot.Edit, spec runs.Spec) (*datadir.Payload, error) {
	dir, err := j.Scratch()
	if err != nil {
		return nil, err
	}
	return datadir.Build(ctx, dir.Path, file, edits, spec, j.Facts, j.Report)
}
