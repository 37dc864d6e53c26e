package backup

import (
	"context"
	"errors"
	"io/fs"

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
		if info.Size > 0 { // A pipe has no size, and its date says nothing.
			b.Time, b.TimeFrom = info.Modified.UTC(), "file"
		}
		return nil
	}
	entry, err := readEntry(ctx, path)
	if errors.Is(err, fs.ErrNotExist) {
		return b.locateIn(ctx, entry.folder, report)
	}
	if err == nil {
		_, err = OfCluster([]Entry{entry}, b.options.Cluster)
		b.use(entry)
	}
	return err
}

func (b *Backup) locateIn(ctx context.Context, in folder, report progress.Reporter) error {
	for _, name := range []string{snapshotFile, snapshotFile + seal.Suffix} {
		if _, there := in.file(name); there {
			return outcome.New(outcome.Refused, "%s has no manifest, so the backup never finished", in.path.Label()).
				Hint("use another backup, or try its snapshot alone: %s", shell.Quote(in.path.Join(name).String()))
		}
	}
	b.Store = b.Location
	entries, _, err := scan(ctx, in.path, report)
	if err == nil && len(entries) == 0 {
		if pairs := findPairs(ctx, in.path, 1); len(pairs) > 0 {
			return b.locate(ctx, choosePair(pairs, report).snapshot(), report)
		}
	}
	if err == nil {
		entries, err = OfCluster(entries, b.options.Cluster)
	}
	if err != nil {
		return err
	}
	entry, err := newest(entries, in.path, report)
	if err == nil {
		b.use(entry)
		report.Note("Using %s, the newest backup in %s that is not suspect", entry.ID, in.path.Label())
	}
	return err
}

func (b *Backup) use(e Entry) {
	b.Location, b.Manifest, b.stored, b.storedSize = e.Location, e.Manifest, e.path.Join(e.named(snapshotFile)), e.Snapshot.Stored.Size
	b.Time, b.TimeFrom, b.suspect = e.Created, "manifest", e.Suspect
}
