package restore

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/internal/store"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// Restore verifies the backup, surveys the masters, checks both and plans a restore.
// Whatever is wrong with them is among the preview's findings, so that all of it shows at once.
func Restore(ctx context.Context, o Options, report progress.Reporter) (*Job, error) {
	j := newJob(kindRestore, o, report)
	return j.ready(j.planRestore(ctx))
}

func (j *Job) planRestore(ctx context.Context) error {
	b, err := j.openBackup(ctx, j.options.Backup.Location, slices.Contains(j.options.Waive, checks.NoChecksum))
	if err != nil {
		return err
	}
	if j.options.FreshHosts && b != nil {
		return j.planOnFreshHosts(ctx, b)
	}
	if j.options.FreshHosts {
		return nil // Without the backup, nothing says which hosts to look for.
	}
	return j.planRestoreOf(ctx, b)
}

// planRestoreOf takes a nil backup for one that is at fault, and still reports what is wrong with the masters.
func (j *Job) planRestoreOf(ctx context.Context, b *backup.Backup) (err error) {
	var past cluster.Past
	if b != nil {
		if len(j.options.Access.Expected) == 0 {
			defer b.Close() // The members' data is built by then, and the unpacked copy only takes disk space.
		}
		past = cluster.Past{Members: b.File.Info().Members, Revision: b.File.Info().Revision, UID: b.Summary.Identity.UID, APIServers: b.Summary.APIServers.List()}
	}
	if err := j.survey(ctx, cluster.ForRestore, past); err != nil {
		return err
	}
	s := spec{Supersedes: j.checkMasters(len(past.Members)), Choices: j.options.choices()}
	// With no master in sight, a plan would have nothing to say.
	if b == nil || len(j.facts.Masters) == 0 {
		return nil
	}
	brief := b.Brief()
	j.Preview.Backup, j.Preview.RevisionsLost, j.copiesInput = &brief, j.revisionsLost(b), !b.Disposable()
	if s.OpenShift, err = j.planOpenShift(ctx, b.Summary.OpenShift, b.Resources, nil, nil); err != nil {
		return err
	}
	j.checkOpenShiftBackup(s.OpenShift)
	j.checkFit(b)
	cordons := planCordons(j.options, b.Summary, j.liveCordons(ctx))
	finishComparing := j.previewObjects(ctx, b)
	defer func() { err = finishComparing(err) }()

	j.findings = append(j.findings, cordons.findings...)
	j.Preview.Cordoned = append(j.Preview.Cordoned, cordons.stay...)
	j.result.Cordoned = append(j.result.Cordoned, cordons.stay...)
	s.Uncordon, s.Cordon, s.Secrets, s.Source.Replayed = cordons.uncordon, cordons.cordon, b.Summary.Secrets, b.Replayed
	if s.Source.Backup = b.Location; b.Location != "-" && !store.IsURL(b.Location) {
		if s.Source.Backup, err = filepath.Abs(b.Location); err != nil {
			return err
		}
	}
	return j.planRun(ctx, kindRestore, s, b.File)
}

// checkMasters is for a run that replaces every master's data. It returns the unfinished run that it would supersede, if any.
func (j *Job) checkMasters(inBackup int) string {
	j.findings.Exclusions(j.facts, j.options.Access.Without)
	j.findings.Idle(j.facts)
	j.findings.Membership(j.facts, inBackup)
	j.findings.Stoppable(j.facts.Existing())
	j.findings.Startable(j.facts.Existing(), time.Now())
	return j.checkNoOpenRun()
}

func (j *Job) checkNoOpenRun() (open string) {
	current := standing(j.journals)
	if current == nil || !current.Open() {
		return ""
	}
	hint := strings.Join(j.nextSteps(current, j.unusableMasters()), "\n")
	j.findings.Fault(checks.UnfinishedRun, "", hint, "the %s %s, by %s, is unfinished", noun(current.Kind), current.ID, current.Operator)
	return current.ID
}

// openBackup returns nil for a backup that is at fault, and makes the fault a finding.
func (j *Job) openBackup(ctx context.Context, location string, allowNoChecksum bool) (*backup.Backup, error) {
	o := j.options.Backup
	o.Location, o.AllowNoChecksum, o.BuildsOnce = location, allowNoChecksum, true
	b, err := backup.Open(ctx, o, j.report)
	if err == nil {
		j.closers = append(j.closers, b.Close)
		return b, nil
	}
	failure := outcome.Of(err)
	if failure.Code != outcome.Refused {
		return nil, err
	}
	j.findings.Fault(checks.BackupSound, "", strings.Join(failure.Hints, "; "), "%v", err)
	return nil, nil
}

func (j *Job) checkFit(b *backup.Backup) {
	brief, info := b.Brief(), b.File.Info()
	if info.EtcdVersion == "" {
		info.EtcdVersion = brief.EtcdVersion
	}
	j.findings.OtherEtcd(j.facts, brief.OtherEtcd)
	j.findings.Fit(j.facts.Existing(), checks.Backup{
		Info: info, Identity: brief.Cluster, HasKubernetes: b.Summary.Counts["namespaces"] > 0,
		KubernetesVersion: brief.KubernetesVersion, Sealed: b.Summary.Sealed, Suspect: brief.Suspect,
		APIServerImages: b.Summary.APIServerImages, PutBack: j.putBack, HasResources: len(b.Resources) > 0,
	})
}

// previewObjects compares the live objects with the backup's while the planning goes on, since that mostly waits for etcd.
// finish takes the planning's error, and adds the result to the preview.
func (j *Job) previewObjects(ctx context.Context, b *backup.Backup) (finish func(error) error) {
	// A slow link or a sick member must not hold up a restore for the sake of its plan.
	const bytesASecond = 50e6
	limit := time.Duration(30+b.File.Info().Size/bytesASecond) * time.Second
	timed, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("that took over %s", limit))
	var comparing sync.WaitGroup
	var comparison backup.Comparison
	var err error
	comparing.Go(func() {
		// The checks have already said what is wrong with the members.
		comparison, err = b.CompareLive(timed, nil, j.facts.Existing(), backup.CompareOptions{}, progress.Silent{})
	})
	return func(planErr error) error {
		defer cancel()
		if planErr != nil {
			cancel()
		}
		_ = progress.Do(j.report, "Comparing with the live objects", 0, func(io.Writer) error { comparing.Wait(); return nil })
		if j.Preview.Objects = comparison.Diff; err != nil && !errors.Is(err, backup.ErrNoMember) {
			j.findings.Advise(checks.Diff, "", "try: "+j.options.command("diff "+shell.Quote(b.Location)), "the live objects could not be compared with the backup's: %v", err)
		}
		return cmp.Or(planErr, context.Cause(ctx))
	}
}

// revisionsLost is nil unless the live data is known to descend from the backup: other groups' revisions do not compare.
func (j *Job) revisionsLost(b *backup.Backup) *int64 {
	var lost *int64
	for _, m := range j.facts.Masters {
		since := int64(-1)
		if slices.ContainsFunc(b.File.Info().Members, func(past snapshot.Member) bool {
			return slices.ContainsFunc(m.Members(), func(now snapshot.Member) bool { return now.ID == past.ID })
		}) {
			since = b.File.Info().Revision
		}
		for _, earlier := range j.journals {
			if m.Status != nil && earlier.spec.ClusterID == m.Status.ClusterID && earlier.spec.Source.is(b) {
				since = earlier.spec.Revision
			}
		}
		// A member that was emptied comes back with its old ID, and other data.
		afresh := m.Status != nil && m.Status.ClusterUID != b.Summary.Identity.UID
		if count := m.Revision() - since; since >= 0 && count >= 0 && !afresh && (lost == nil || count > *lost) {
			lost = &count
		}
	}
	return lost
}

// planRun completes a spec from the facts, and unless a check refuses, builds the members' data and queues the run.
func (j *Job) planRun(ctx context.Context, kind string, s spec, file *snapshot.File) error {
	info := file.Info()
	s.Source.SHA256, s.Source.Revision, s.Source.Size = info.SHA256, info.Revision, info.Size
	s.Token, s.Revision = "etcd-restore-"+rand.Text(), j.chooseRevision(info.Revision)
	var on []engine.Node
	for _, m := range j.facts.Masters {
		if m.LayoutErr == nil {
			planned := newMasterSpec(m, !j.options.NoKubeletRestart)
			if s.OpenShift != nil {
				planned.Joins, planned.PutBack = s.OpenShift.Recovery != "" && s.OpenShift.Recovery != m.Name, j.putBack[m.Name].Folders()
			}
			s.Masters = append(s.Masters, planned)
			on = append(on, engine.Node{Name: m.Name, URLs: m.Member().PeerURLs})
		}
	}
	if keeper := turnedBackFrom(j.journals, &journal{spec: s}); keeper != nil && keeper.Kind != kindReplace {
		for i, m := range s.Masters {
			s.Masters[i].Served = m.Served || keeper.spec.master(m.Name).Served
			s.Masters[i].RestartKubelet = m.RestartKubelet && keeper.spec.master(m.Name).RestartKubelet
			s.Masters[i].OnlyIfStuck = m.OnlyIfStuck && s.Masters[i].RestartKubelet
		}
	}
	for _, excluded := range j.facts.Excluded {
		s.Excluded = append(s.Excluded, excluded.Member)
	}
	s.LeftOutAt = leftOutAt(j.facts)
	s.OtherEtcd, _ = j.facts.OtherEtcd()
	if err := j.checkSpace(info.Size); err != nil {
		return err
	}
	r := j.newRun(journal{Run: engine.NewRun(kind, j.facts.Runs, j.planned, on), spec: s})
	r.askForPause()
	r.previewForward()
	// The data can be built only once, so with fresh hosts that waits until they are masters.
	if j.refused() || len(j.options.Access.Expected) > 0 {
		return nil
	}
	p, err := j.build(ctx, file, s)
	if err != nil {
		return err
	}
	r.spec.ClusterID = p.built.ClusterID
	for _, member := range p.built.Members {
		r.spec.Masters[slices.IndexFunc(s.Masters, func(m masterSpec) bool { return m.Name == member.Name })].ID = member.ID
	}
	r.payload = p
	r.Spec, err = json.Marshal(r.spec)
	j.work = append(j.work, r.forward)
	return err
}

// chooseRevision returns the revision that the new data starts with, and warns if that rests on a clock that looks wrong.
func (j *Job) chooseRevision(source int64) int64 {
	evidence := revisionEvidence{facts: j.facts, journals: j.journals, source: source}
	if j.Preview.Backup != nil {
		evidence.backup = &j.Preview.Backup.Cluster
	}
	revision, clock := evidence.next(time.Now())
	if !clock.IsZero() && time.Since(clock).Abs() > time.Hour {
		j.findings.Advise(checks.ClockSkew, "", "if the masters' time is wrong, set it first",
			"the new revision is taken from the masters' clocks, which say %s UTC; this machine's says %s UTC",
			clock.UTC().Format(time.DateTime), time.Now().UTC().Format(time.DateTime))
	}
	return revision
}

func (j *Job) checkSpace(size int64) error {
	dir, err := j.scratch()
	if err != nil {
		return err
	}
	free, err := dir.Free()
	if err == nil {
		j.findings.Space(j.facts, size, j.Preview.Backup != nil, checks.Scratch{Dir: os.TempDir(), Free: free, HasDatabase: !j.copiesInput})
	}
	return err
}
