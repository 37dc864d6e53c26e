package restore

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/changelog"
	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/datadir"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/platform"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/salvage"
	"github.com/etcd-restore/etcd-restore/internal/setup"
	"github.com/etcd-restore/etcd-restore/internal/signature"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// FollowOptions are the choices for resuming or rolling back an earlier run.
type FollowOptions struct {
	RunOptions
	// Backup is for a run whose staging did not finish. Its location is empty unless the backup has moved.
	Backup backup.OpenOptions
	// DataFrom names the master whose data to take, if the masters hold data of different clusters.
	DataFrom string
}

// Follow plans a decision to continue, undo or return from a run that replaces the data.
func Follow(ctx context.Context, j *job.Job, o FollowOptions, d runs.Decision) error {
	if d.Action == runs.ReturnToNamed {
		return planReturnToNamed(ctx, j, o, d)
	}
	j.CheckWithout(d.Current)
	j.Findings.Stoppable(j.Facts)
	if j.CheckMastersOf(d.Current); j.Refused() {
		return nil
	}
	switch d.Action {
	case runs.Continue:
		return planRest(ctx, j, o, d.Current)
	case runs.Return:
		return planReturn(ctx, j, o, d)
	case runs.Undo:
		if err := planUndo(j, o.RunOptions, d.Current); err != nil || d.Then == nil {
			return err
		}
		j.CheckMastersOf(d.Then)
		return planRest(ctx, j, o, d.Then)
	}
	j.Findings.Fault(checks.Journal, "", outcome.Hintf("see the current state: %s", j.Command("status")), "%v", job.ErrOvertaken)
	return nil
}

func planUndo(j *job.Job, o RunOptions, run *runs.Journal) error {
	extension, err := platform.Of(j.Facts).Open(run)
	if err == nil {
		j.Undo(Execution(j, o, run.Copy(), extension, nil))
	}
	return err
}

// planRest queues what is left of an open run. Its source is needed only if some master has no staged data.
func planRest(ctx context.Context, j *job.Job, o FollowOptions, stored *runs.Journal) error {
	run := stored.Copy()
	hosts := run.Spec.Hosts(j.Facts)
	if left, initial := len(runs.WithEtcd(runs.WithData(hosts))), len(run.Spec.InitialMembers()); 2*left <= initial {
		j.Findings.Fault(checks.AllMasters, "", outcome.Hintf("start a new %s with --without and --waive unfinished-run", runs.Noun(run.Origin())),
			"the data was staged for %d members, and the %d that are left would have no quorum", initial, left)
	}
	for _, gone := range j.Facts.Excluded {
		if run.Spec.Master(gone.Member.Name).ID != "" {
			j.Findings.Warn(checks.AllMasters, gone.Member.Name, "this master stays in etcd's member list; afterwards, use replace-member to bring it back or remove it")
		}
	}
	// A recovery compares its copy with the stopped member instead.
	if run.Kind != runs.KindRecover && slices.ContainsFunc(run.Spec.Masters, func(m runs.Master) bool { return m.HadData }) && (run.State != engine.Unfinished || !run.Began(runs.Swap)) {
		j.Findings.Warn(checks.KeptData, "", "the cluster may have taken writes since run %s showed its plan; those writes are set aside too, in the data that the run keeps", run.ID)
	}
	if !run.Done(runs.Agree) {
		j.Findings = append(j.Findings, setup.CheckReplacedAreOff(ctx, j.Facts, run.Spec)...)
		j.Findings = append(j.Findings, stillAnswering(ctx, j.Facts, run.Spec.Excluded)...)
	}
	j.Preview.Source = &run.Spec.Source
	askForPause(run, o.RunOptions)
	extension, err := platform.Of(j.Facts).Open(run)
	if err != nil {
		return err
	}
	staged := make([]bool, len(hosts))
	err = wait.All(hosts, func(i int, h runs.Host) error {
		state, err := datadir.Dir{Node: h.Kubelet.Node, Host: h, Run: run.ID}.State(ctx)
		staged[i] = state.Staged
		return err
	})
	var payload *datadir.Payload
	if err == nil && slices.Contains(staged, false) {
		payload, err = buildAgain(ctx, j, o, run, extension)
	}
	j.Forward(Execution(j, o.RunOptions, run, extension, payload))
	return err
}

const orGiveUp = "or undo the run with rollback"

// buildAgain builds the members' data again from the run's source. It returns nil, with a finding, if the source has changed.
func buildAgain(ctx context.Context, j *job.Job, o FollowOptions, run *runs.Journal, extension platform.Extension) (*datadir.Payload, error) {
	in := platform.Input{Facts: j.Facts, Keeper: j.Journals.Find(run.Spec.Source.KeptBy)}
	var file *snapshot.File
	var err error
	switch {
	case run.Began(runs.StartEtcd):
		// A member that forgot what it had voted for could undo the others' writes.
		j.Findings.Fault(checks.DataDir, "", outcome.Hintf("start a new restore with --waive unfinished-run"), "the run's data is gone from a master whose etcd may already have started")
	case run.Spec.Source.Survivor != nil:
		file, err = survivorAgain(ctx, j, run)
	case in.Keeper != nil:
		in.Keepers = j.Journals.Keepers(in.Keeper)
		file, err = keptAgain(ctx, j, run.Spec.Source, in.Keeper)
	default:
		if in.Backup, err = backupAgain(ctx, j, o.Backup, run.Spec.Source); in.Backup != nil {
			defer in.Backup.Close() // Once the members' data is built, the unpacked copy only takes disk space.
			file = in.Backup.File
		}
	}
	if err != nil || j.Refused() {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	if err := extension.Reload(ctx, in, run.Spec, &j.Findings); err != nil || j.Refused() {
		return nil, err
	}
	edits, err := extension.Edits(ctx, in, run.Spec, file, &j.Findings)
	if err != nil {
		return nil, err
	}
	return build(ctx, j, file, edits, run.Spec)
}

func survivorAgain(ctx context.Context, j *job.Job, run *runs.Journal) (*snapshot.File, error) {
	source := run.Spec.Source
	search, findings := salvage.Live(j.Facts, source.Master, run.ID)
	j.Findings = append(j.Findings, findings...)
	found, err := Salvage(ctx, j, search)
	if err != nil {
		return nil, err
	}
	if found.File == nil || found.Usable[0].Index != source.Survivor.Index || found.Usable[0].Term != source.Survivor.Term {
		j.Findings.Fault(checks.Survivor, strings.Join(source.Survivor.Compared, ", "), outcome.Hintf("undo the run with: %s", j.Command("rollback")),
			"staging did not finish, and the member's WAL no longer ends at entry %d", source.Survivor.Index)
	}
	return found.File, nil
}

func keptAgain(ctx context.Context, j *job.Job, source runs.Source, keeper *runs.Journal) (*snapshot.File, error) {
	found, err := salvageKept(ctx, j, keeper, source.Master)
	if err != nil {
		return nil, err
	}
	if now := found.File.Info().Revision; now != source.Revision {
		j.Findings.Fault(checks.ValidBackup, "", outcome.Hint{}, "the kept data now ends at revision %d, and the run began with %d", now, source.Revision)
	}
	return found.File, nil
}

// FromBackup is the source of blank hosts' files, for a resume.
func FromBackup(j *job.Job, o FollowOptions, run *runs.Journal) setup.Source {
	return func(ctx context.Context) (*backup.Blueprint, error) {
		b, err := backupAgain(ctx, j, o.Backup, run.Spec.Source)
		if b == nil {
			return nil, err
		}
		defer b.Close()
		blueprint, err := b.Blueprint()
		return &blueprint, err
	}
}

func backupAgain(ctx context.Context, j *job.Job, o backup.OpenOptions, source runs.Source) (*backup.Backup, error) {
	nameIt := outcome.Hintf("%s\n%s", j.Command("resume BACKUP"), orGiveUp)
	if o.Location == "" && source.Backup == "-" {
		j.Findings.Fault(checks.ValidBackup, "", outcome.Hintf("name the backup: %s", nameIt), "staging did not finish, and the backup came from standard input")
		return nil, nil
	}
	o.Location = cmp.Or(o.Location, source.Backup)
	if source.Replayed != nil {
		o.At = changelog.Target{Revision: source.Revision, Lineage: source.Replayed.Lineage}
	}
	// The journal's digest covers neither the masters' files nor a replay, so those must have the signers that the plan showed.
	o.Trust, o.Label = signature.Trust{Require: len(source.Signers) > 0}.WithFingerprints(source.Signers...), ""
	b, err := openBackup(ctx, j, o, true)
	switch {
	case err != nil:
	case b == nil:
		j.Findings[len(j.Findings)-1].Hint = outcome.Hintf("staging did not finish, so the backup is read again: add --identity if it is encrypted, and name it if it has moved: %s", nameIt)
	case !source.Is(b.File.Info(), b.Replayed):
		j.Findings.Fault(checks.ValidBackup, "", outcome.Hintf("name the backup that the run began with, %s", orGiveUp), "%s is not the backup that the run began with, %s", b.Location, source.Backup)
	}
	return b, err
}
