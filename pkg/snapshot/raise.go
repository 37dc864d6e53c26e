package snapshot

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"

	bolt "go.etcd.io/bbolt"
)

// WriteRaised writes a new snapshot, with its checksum, for a restore that does not raise the revision itself. A server
// that is restored from it starts at the given revision, which must be above this snapshot's, and has every earlier one
// compacted. Like Build, it drops the alarms, and the old revisions and free pages unless they are few.
//
// The path must not exist. The file is private and synced, and is removed on failure. f is only read, even if it is disposable.
func (f *File) WriteRaised(ctx context.Context, path string, revision int64) error {
	if err := f.checkCanStartAt(revision); err != nil {
		return err
	}
	out, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(f.writeRaised(ctx, out, revision), out.Close()); err != nil {
		_ = os.Remove(path)
		return fmt.Errorf("raise the revision: %w", err)
	}
	return nil
}

func (f *File) writeRaised(ctx context.Context, out *os.File, revision int64) (err error) {
	if f.isWorthCompacting() {
		err = f.compactTo(ctx, out.Name())
	} else {
		err = copyTo(ctx, out, f.file, f.header.size())
	}
	if err != nil {
		return err
	}
	if err := f.checkUnchanged(); err != nil {
		return err
	}
	err = withDatabase(out.Name(), func(db *bolt.DB) error {
		return db.Update(func(tx *bolt.Tx) error {
			if err := emptyBuckets(tx, alarmBucket); err != nil {
				return err
			}
			return bumpRevision(tx, revision)
		})
	})
	if err != nil {
		return err
	}
	return appendChecksum(ctx, out)
}

// appendChecksum turns a database into a snapshot, which ends with its last page and then the SHA-256 of all pages.
func appendChecksum(ctx context.Context, database *os.File) error {
	stat, err := database.Stat()
	if err != nil {
		return err
	}
	h, err := readHeader(database, stat.Size())
	if err != nil {
		return err
	}
	if err := database.Truncate(h.size()); err != nil {
		return err
	}
	sum := sha256.New()
	if err := copyTo(ctx, sum, database, h.size()); err != nil {
		return err
	}
	if _, err := database.WriteAt(sum.Sum(nil), h.size()); err != nil {
		return err
	}
	return database.Sync()
}
