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
	found, err := readStore(ctx, in.path)
	if err != nil {
		return err
	}
	if len(found.entries) == 0 {
		if err := found.checkNewerThan(time.Time{}, report); err != nil {
			return err
		}
		pairs, err := findPairs(ctx, in.path, 1)
		if err != nil {
			return err
		}
		if len(pairs) > 0 {
			return b.locate(ctx, choosePair(pairs, report).snapshot(), report)
		}
	}
	entries, err := OfCluster(found.entries, b.options.Cluster)
	if err != nil {
		return err
	}
	entry, err := newest(entries, in.path, report)
	if err != nil {
		return err
	}
	if entry.OutOfReach() {
		return refuseArchived(entry, entries)
	}
	if err := found.checkNewerThan(entry.Created, report); err != nil {
		return offerOlder(err, entry)
	}
	b.use(entry)
	report.Note("Using %s, the newest backup in %s that is not suspect", entry.ID, in.path.Label())
	return nil
}

// refuseArchived does not take an older backup in its place: the operator may prefer to wait for the newer data.
func refuseArchived(archived Entry, entries []Entry) error {
	refusal := outcome.New(outcome.Refused, "%s is the newest backup, and is in the archive tier %s", archived.path.Label(), archived.Archived).
		Hint("%s", archived.path.Retrieval())
	if i := slices.IndexFunc(entries, Entry.Good); i >= 0 {
		return offerOlder(refusal, entries[i])
	}
	return refusal
}

func offerOlder(err error, older Entry) error {
	failure := outcome.Of(err)
	if errors.Is(err, errBadManifest) {
		failure.Code = outcome.Refused
	}
	return failure.Hint("to go on with an older backup, name it: %s", shell.Quote(older.Location))
}

func (b *Backup) use(e Entry) {
	b.Location, b.Manifest, b.stored, b.storedSize = e.Location, e.Manifest, e.path.Join(e.named(snapshotFile)), e.Snapshot.Stored.Size
	b.Time, b.TimeFrom, b.suspect = e.Created, "manifest", e.Suspect
}
