package backup

import (
	"context"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/drill"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// Drill adds the checks of the backup to a record. It fills in the options that describe the data.
// Another tool's snapshot or a replayed one has no manifest, so the expected values come from the file.
func (b *Backup) Drill(ctx context.Context, o drill.Options, r *drill.Result, report progress.Reporter) error {
	info := b.File.Info()
	o.File, o.Summary, o.Keyring, o.Want = b.File, b.Summary, b.keys, drill.Expected{Keys: info.Keys, Revision: info.Revision}
	o.LostKubernetes = slices.Contains(b.suspect, lostKubernetes)
	switch {
	case b.Manifest != nil && b.Replayed == nil:
		o.Want = drill.Expected{Keys: b.Manifest.Etcd.Keys, Revision: b.Manifest.Etcd.Revision}
		r.Note(drill.CheckBackup, drill.Passed, "every file matches the manifest's digest, and the database is sound")
	case b.Replayed != nil:
		r.Note(drill.CheckBackup, drill.Passed, "the base backup matches its manifest, and the change log was replayed onto it")
	case b.member != "":
		r.Note(drill.CheckBackup, drill.Passed, "the database is sound, and its WAL was applied")
	case info.HasChecksum:
		r.Note(drill.CheckBackup, drill.Passed, "the snapshot matches its checksum, and the database is sound")
	default:
		r.Note(drill.CheckBackup, drill.Waived, "the database is sound, and has no checksum")
	}
	if err := drill.Run(ctx, o, r, report); err != nil {
		return err
	}
	noteRebuild(r, b.Rebuild())
	return nil
}

// noteRebuild never fails a drill, since such a backup still restores the masters that exist.
func noteRebuild(r *drill.Result, rebuild *Rebuild) {
	switch {
	case rebuild == nil:
		r.Note(drill.CheckFreshHosts, drill.Skipped, "only a kubeadm cluster's masters can be rebuilt from a backup")
	case len(rebuild.Gaps) > 0:
		r.Note(drill.CheckFreshHosts, drill.Warning, "the backup cannot rebuild a lost master: %s", strings.Join(rebuild.Gaps, "; "))
	default:
		r.Note(drill.CheckFreshHosts, drill.Passed, "the backup has all that it takes to rebuild every master")
	}
}

// drill tests a new snapshot with the keys that are stored beside it. A backup that fails is still stored: it may be the best that there is.
// It is suspect only if etcd fails on it, since the other faults are the cluster's own, and every backup would have them.
func (p *Prepared) drill(ctx context.Context, file *snapshot.File, m *Manifest, t *Taken) error {
	if !p.options.Drill {
		return nil
	}
	r := drill.Begin(p.options.Tool)
	trouble := drill.Run(ctx, drill.Options{
		File: file, Summary: p.summary, Keyring: p.storedKeys(), Want: drill.Expected{Keys: m.Etcd.Keys, Revision: m.Etcd.Revision},
		LostKubernetes: slices.Contains(m.Suspect, lostKubernetes), Waive: p.options.Waive, NoAPIServer: "only the drill command starts an API server",
	}, r, p.report)
	noteRebuild(r, m.Rebuild)
	err := r.End(trouble)
	m.Drilled = drill.Failed
	if t.DrillFailed = err != nil; err == nil {
		t.Drill, m.Drilled = r, drill.Passed
	} else if r.Failed(drill.CheckEtcd) {
		m.Suspect = append(m.Suspect, err.Error())
	}
	return err
}
