// Package restore plans the runs that replace every master's data: a restore from a backup, the rest of an unfinished run,
// and the way back to data that a run kept. plan.go has their steps, from top to bottom.
package restore

import (
	"context"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/platform"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/settle"
	"github.com/etcd-restore/etcd-restore/internal/signature"
	"github.com/etcd-restore/etcd-restore/internal/store"
)

// Options are the operator's choices for a restore.
type Options struct {
	job.Options
	RunOptions
	Backup  backup.OpenOptions
	Cordons settle.CordonOptions
}

// Restore verifies the backup, surveys the masters, checks both and plans a restore.
func Restore(ctx context.Context, o Options, report progress.Reporter) (*job.Job, error) {
	return job.Plan(runs.KindRestore, o.Options, report, func(j *job.Job) error {
		b, err := OpenWithAnchors(ctx, j, &o)
		if err != nil {
			return err
		}
		return Plan(ctx, j, o, b, runs.Spec{})
	})
}

// OpenWithAnchors is openBackup for a new restore. It first adds the named masters' etcd CA to what the options trust.
func OpenWithAnchors(ctx context.Context, j *job.Job, o *Options) (*backup.Backup, error) {
	err := progress.Do(j.Report, "Reading the etcd CA", 0, func(io.Writer) error {
		anchors, done := j.Access.ReadAnchors(ctx)
		j.OnClose(done)
		o.Backup.Trust = o.Backup.Trust.With(anchors...)
		return context.Cause(ctx)
	})
	if err != nil {
		return nil, err
	}
	return openBackup(ctx, j, o.Backup, slices.Contains(o.Waive, checks.NoChecksum))
}

// checkSigner is for masters that only the survey has found, as when the named host is blank.
func checkSigner(j *job.Job, b *backup.Backup, trust signature.Trust) {
	trust = trust.With(j.Facts.EtcdAnchors()...)
	b.Signature = trust.JudgeAgain(b.Signature)
	if err := trust.Admit(b.Signature); err != nil {
		j.Findings.Fault(checks.ValidBackup, "", outcome.Join(backup.SignatureHints(err)...), "%s: %v", store.Label(b.Location), err)
	}
}

// openBackup returns nil for a faulty backup, and reports the fault as a finding.
func openBackup(ctx context.Context, j *job.Job, o backup.OpenOptions, allowNoChecksum bool) (*backup.Backup, error) {
	o.AllowNoChecksum, o.BuildsOnce = allowNoChecksum, true
	b, err := backup.Open(ctx, o, j.Report)
	if err == nil {
		j.OnClose(b.Close)
		return b, nil
	}
	failure := outcome.Of(err)
	if failure.Code != outcome.Refused {
		return nil, err
	}
	j.Findings.Fault(checks.ValidBackup, "", outcome.Join(failure.Hints...), "%v", err)
	return nil, nil
}

// Plan plans the restore of an open backup. If b is nil because the backup is faulty, it still reports what is wrong
// with the masters. spec has a Setup if blank hosts have been planned.
func Plan(ctx context.Context, j *job.Job, o Options, b *backup.Backup, spec runs.Spec) (err error) {
	var past cluster.Past
	if b != nil {
		defer b.Close() // The members' data is built by then, and the unpacked copy only takes disk space.
		info := b.File.Info()
		past = cluster.Past{Members: info.Members, Revision: info.Revision, UID: b.Summary.Identity.UID, APIServers: b.Summary.APIServers.List()}
	}
	choices, inBackup := append(spec.Choices, o.choices()...), len(past.Members)
	if spec.Setup != nil {
		err = j.Survey(ctx, cluster.ForRestore, past)
	} else {
		spec, err = SurveyMasters(ctx, j, o.Files, cluster.ForRestore, past)
	}
	if err != nil {
		return err
	}
	if j.Access.Only {
		inBackup = 0 // The operator has named every master.
	}
	spec.Supersedes, spec.Choices = CheckMasters(j, o.Files, inBackup), choices
	if b != nil && b.Summary.Distro().Name != "" && !slices.ContainsFunc(j.Facts.Masters, func(m *cluster.Master) bool { return m.LayoutErr == nil }) {
		j.Findings = nil // Talos has no SSH, and no advice about reaching the masters would help.
		problem, hint := b.Summary.Unsupported()
		j.Findings.Topology("", problem, hint)
		return nil
	}
	// If no master was reached, there is nothing to plan.
	if b == nil || len(j.Facts.Masters) == 0 {
		return nil
	}
	if err := b.AddKeys(ctx, j.Facts.Keyring()); err != nil {
		return err
	}
	checkSigner(j, b, o.Backup.Trust)
	brief := b.Brief()
	j.Preview.Backup = &brief
	j.Preview.RevisionsLost = revisionsLost(j.Facts, j.Journals, b)
	data := dataToCheck(b, brief)
	j.Findings.OtherEtcd(j.Facts, brief.OtherEtcd)
	j.Findings.Fit(j.Facts.Existing(), data)
	checkSharedEtcd(ctx, j, b.Summary.Keyspace)
	if spec.Setup == nil {
		warnOfGaps(j, b)
	}

	live := planMachines(ctx, j, b.Summary, &spec)
	cordons := settle.PlanCordons(o.Cordons, withoutReplaced(b.Summary, spec), live)
	j.Findings = append(j.Findings, cordons.Findings...)
	j.Preview.Cordoned = append(j.Preview.Cordoned, cordons.Stay...)
	j.Result.Cordoned = append(j.Result.Cordoned, cordons.Stay...)
	spec.Uncordon, spec.Cordon = cordons.Uncordon, cordons.Cordon

	finishComparing := compareWithLive(ctx, j, b)
	defer func() { err = finishComparing(err) }()

	spec.Secrets = b.Summary.Secrets
	spec.Source = runs.Source{Backup: b.Location, Replayed: b.Replayed, Signers: b.Signature.Issuers()}
	if b.Location != "-" && !store.IsURL(b.Location) {
		if spec.Source.Backup, err = filepath.Abs(b.Location); err != nil {
			return err
		}
	}
	return Queue(ctx, j, o.RunOptions, NewRun{Kind: runs.KindRestore, Spec: spec, File: b.File, Input: platform.Input{Summary: b.Summary, LiveNodes: live, Check: &data, Backup: b}})
}

func dataToCheck(b *backup.Backup, brief backup.Brief) checks.Backup {
	info := b.File.Info()
	if info.EtcdVersion == "" {
		info.EtcdVersion = brief.EtcdVersion
	}
	return checks.Backup{
		Info: info, Identity: brief.Cluster, HasKubernetes: b.Summary.Counts["namespaces"] > 0,
		KubernetesVersion: brief.KubernetesVersion, Samples: b.Summary.Samples, Suspect: brief.Suspect, APIServerImages: b.Summary.APIServerImages,
		Needs: b.Summary.Needs, Permits: b.File.Permits,
	}
}

// choices are the flags that limit what a restore does. A hint that starts it again must keep them.
func (o Options) choices() []string {
	var words []string
	if o.Pause {
		words = append(words, "--pause-before", "controllers")
	}
	if o.Cordons.Uncordon != settle.UncordonAll {
		words = append(words, "--uncordon", o.Cordons.Uncordon)
	}
	if len(o.Cordons.KeepCordoned) > 0 {
		words = append(words, "--keep-cordoned", strings.Join(o.Cordons.KeepCordoned, ","))
	}
	if o.Files.RenewCertificates {
		words = append(words, "--renew-certificates")
	}
	if o.NoKubeletRestart {
		words = append(words, "--no-kubelet-restart")
	}
	if o.Strategy == platform.StrategySingle {
		words = append(words, "--strategy", o.Strategy)
	}
	return words
}
