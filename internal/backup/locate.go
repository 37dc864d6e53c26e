package backup

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/seal"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/internal/store"
)

// locate finds the snapshot's file, and its manifest if it has one, in whatever was named as a BACKUP.
func (b *Backup) locate(ctx context.Context, path store.Path, report progress.Reporter) error {
	if b.stored = path; b.Location == "-" {
		return nil
	}
	info, err := path.Stat(ctx)
	switch p, isPair := pairOf(path); {
	case err != nil:
		return err
	case !info.IsDir && path.Base() == manifestFile:
		path = path.Dir()
	case !info.IsDir && isPair && path.Base() != p.snapshot().Base():
		return b.locate(ctx, p.snapshot(), report)
	case !info.IsDir:
		b.Location, b.storedSize = path.String(), info.Size
		if info.Size > 0 { // A pipe has no size, and its date is meaningless.
			b.Time, b.TimeFrom = info.Modified.UTC(), "file"
		}
		return nil
	}
	if b.locateMember(path) {
		return nil
	}
	entry, err := readEntry(ctx, path, b.options.Trust)
	if errors.Is(err, fs.ErrNotExist) {
		return b.locateIn(ctx, entry.folder, report)
	}
	if err == nil {
		if err = entry.checkCluster(ctx, b.options); b.options.Label != "" && b.options.Label != entry.Label {
			err = outcome.New(outcome.Refused, "%s does not have the label %s", path.Label(), b.options.Label).Hint("name the store, or leave --label off")
		}
		b.use(entry)
	}
	return err
}

// checkCluster refuses a named backup that is not of the cluster that the options name.
func (e Entry) checkCluster(ctx context.Context, o OpenOptions) error {
	_, refusal := OfCluster([]Entry{e}, o.Cluster)
	if refusal == nil {
		return nil
	}
	// If the manifest does not say that the cluster is a copy, only the original's backups in the same store show that.
	if found, err := readStore(ctx, e.path.Join(".."), o.Trust); err == nil {
		if ours, _ := OfCluster(found.entries, o.Cluster); slices.ContainsFunc(ours, func(other Entry) bool { return other.ID == e.ID }) {
			return nil
		}
	}
	return refusal
}

func (b *Backup) locateIn(ctx context.Context, in folder, report progress.Reporter) error {
	for _, name := range []string{snapshotFile, snapshotFile + seal.Suffix} {
		if _, there := in.file(name); there {
			return outcome.New(outcome.Refused, "%s has no manifest, so the backup never finished", in.path.Label()).
				Hint("use another backup, or try its snapshot alone: %s", shell.Quote(in.path.Join(name).String()))
		}
	}
	b.Store = b.Location
	found, isEnough := readNewest(ctx, in, b.options)
	if !isEnough {
		var err error
		if found, err = readStore(ctx, in.path, b.options.Trust); err != nil {
			return err
		}
	}
	b.mayHaveMoreFallbacks = isEnough
	if len(found.entries) == 0 {
		if err := found.checkNewerThan(time.Time{}, report); err != nil {
			return err
		}
		pairs, err := findPairs(ctx, in.path, 1)
		if err != nil {
			return err
		}
		for _, p := range pairs {
			if p.complete && !p.dirty() {
				b.fallbacks = append(b.fallbacks, p.snapshot())
			}
		}
		if len(pairs) > 0 {
			return b.locate(ctx, choosePair(pairs, report).snapshot(), report)
		}
	}
	entries, err := b.options.chooseAmong(found.entries)
	if err != nil {
		return err
	}
	entry, err := newest(entries, in.path, report)
	if err != nil {
		return err
	}
	b.fallbacks = fallbacksAmong(entries, b.options.Trust)
	// An older backup is not taken in its place: the operator may prefer to wait for the newer data.
	if entry.OutOfReach() {
		refusal := outcome.New(outcome.Refused, "%s is the newest backup, and is in the archive tier %s", entry.path.Label(), entry.Archived)
		return b.offerNextValid(ctx, refusal.Hint("%s", entry.path.Retrieval()), report)
	}
	if err := found.checkNewerThan(entry.Created, report); errors.Is(err, errBadManifest) {
		return &outcome.Error{Code: outcome.Refused, Err: err}
	} else if err != nil {
		return b.offerNextValid(ctx, err, report)
	}
	b.use(entry)
	switch {
	case b.options.Trust.Admit(entry.Signature) != nil: // It is about to be refused.
	case b.options.Label != "":
		report.Note("Using %s, the newest backup with the label %s in %s that is not suspect", entry.ID, entry.Label, in.path.Label())
	default:
		report.Note("Using %s, the newest backup in %s that is not suspect", entry.ID, in.path.Label())
	}
	return nil
}

func (b *Backup) use(e Entry) {
	b.Location, b.Manifest = e.Location, e.Manifest
	b.stored, b.storedSize = e.path.Join(e.named(snapshotFile)), e.Snapshot.Stored.Size
	b.Time, b.TimeFrom = e.Created, "manifest"
	b.suspect, b.Signature = e.Suspect, e.Signature
	b.ClusterID, b.clusterName = e.ClusterID(), e.CurrentName
}
