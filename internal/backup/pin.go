package backup

import (
	"context"

	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/store"
)

// Pin keeps a backup from every prune.
func Pin(ctx context.Context, path store.Path, keys Keys, dryRun bool) (Entry, error) {
	e, err := readNamed(ctx, path)
	switch {
	case err != nil || e.Pinned:
		return e, err
	case e.Damage != "":
		return e, outcome.New(outcome.Refused, "%s is damaged: %s", path.Label(), e.Damage).Hint("pin another backup")
	}
	signer, err := e.signerAmong(ctx, keys)
	if err == nil && !dryRun {
		err = e.writeRecord(ctx, pinnedRecord, e.newRecordHead(), signer)
	}
	if err != nil || dryRun {
		return e, err
	}
	// A prune that read the store before the pin was written may have deleted the backup.
	if e, err = readNamed(ctx, path); err == nil && e.Damage != "" {
		err = outcome.New(outcome.Failed, "%s was deleted or damaged while it was pinned: %s", path.Label(), e.Damage)
	}
	return e, err
}

// Unpin needs no key, since whoever can delete the pin can delete the backup. wasPinned is false if there was nothing to do.
func Unpin(ctx context.Context, path store.Path, dryRun bool) (e Entry, wasPinned bool, err error) {
	if e, err = readNamed(ctx, path); err != nil || dryRun {
		return e, e.Pinned, err
	}
	if _, there := e.file(pinnedFile); there {
		err = path.Join(pinnedFile).Remove(ctx)
	}
	wasPinned, e.Pinned = e.Pinned, e.Pinned && err != nil
	return e, wasPinned, err
}
