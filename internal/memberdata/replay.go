package memberdata

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	bolt "go.etcd.io/bbolt"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"go.uber.org/zap"

	"github.com/etcd-restore/etcd-restore/internal/etcdpanic"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// Replay applies the member's complete WAL to a copy of its database, and leaves the
// result at dst as an ordinary snapshot. dst must not exist, and is removed on
// failure. dir is only read.
//
// Entries past the recorded commit index are applied too, since they can be
// acknowledged writes; uncommitted counts them. No server runs, so no peer is contacted
// and no lease expires. The member list and versions stay as the database had them.
func Replay(ctx context.Context, dir, dst string) (uncommitted uint64, err error) {
	l, err := readWAL(ctx, dir, keepNone)
	if err != nil {
		return 0, err
	}
	db, err := findDatabase(ctx, dir, l.snapshot)
	if err != nil {
		return 0, err
	}
	if l, err = readWAL(ctx, dir, db.applied); err != nil {
		return 0, err
	}
	if err := l.continues(db.applied); err != nil {
		return 0, err
	}

	return l.Index - min(l.Index, max(l.Commit, db.applied)), db.replayTo(ctx, dst, l)
}

// database is a member's, and has been verified.
type database struct {
	path    string
	applied uint64
	size    int64
}

func findDatabase(ctx context.Context, dir string, newest entryID) (db database, err error) {
	// A member that died while catching up has the leader's database beside its own.
	db.path = filepath.Join(dir, "snap", fmt.Sprintf("%016x.snap.db", newest.index))
	if _, err := os.Stat(db.path); errors.Is(err, os.ErrNotExist) {
		db.path = filepath.Join(dir, "snap", "db")
	}
	// etcd's libraries would crash on a damaged database.
	verified, err := snapshot.Open(ctx, db.path, snapshot.Options{AllowNoChecksum: true})
	if err != nil {
		return db, fmt.Errorf("the member's database: %w", err)
	}
	if err := verified.Close(); err != nil {
		return db, err
	}
	db.applied, db.size, err = readDatabase(db.path)
	return db, err
}

func (db database) replayTo(ctx context.Context, dst string, l *walContents) error {
	out, err := os.OpenFile(dst, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err = errors.Join(replayInto(ctx, out, db.path, db.size, l), out.Close()); err != nil {
		_ = os.Remove(dst)
	}
	return err
}

func replayInto(ctx context.Context, out *os.File, source string, size int64, l *walContents) error {
	in, err := os.Open(source)
	if err != nil {
		return err
	}
	defer func() { _ = in.Close() }()
	if err := copyN(ctx, out, in, size); err != nil {
		return err
	}
	if len(l.entries) > 0 {
		if err := etcdpanic.Catch(func(lg *zap.Logger) error { return applyEntries(ctx, lg, out.Name(), l.entries) }); err != nil {
			return fmt.Errorf("apply the WAL: %w", err)
		}
		if _, size, err = readDatabase(out.Name()); err != nil {
			return err
		}
	}
	if err := out.Truncate(size); err != nil {
		return err
	}
	sum := sha256.New()
	if err := copyN(ctx, sum, io.NewSectionReader(out, 0, size), size); err != nil {
		return err
	}
	if _, err := out.WriteAt(sum.Sum(nil), size); err != nil {
		return err
	}
	return out.Sync()
}

// readDatabase returns the last entry applied, and the length of the pages in use.
func readDatabase(path string) (applied uint64, size int64, err error) {
	db, err := bolt.Open(path, 0o600, &bolt.Options{ReadOnly: true, Timeout: time.Second})
	if err != nil {
		return 0, 0, fmt.Errorf("open the member's database, which must not be in use: %w", err)
	}
	err = db.View(func(tx *bolt.Tx) error {
		size = tx.Size()
		if index := tx.Bucket(schema.Meta.Name()).Get(schema.MetaConsistentIndexKeyName); index != nil {
			applied = binary.BigEndian.Uint64(index)
		}
		return nil
	})
	return applied, size, errors.Join(err, db.Close())
}

func copyN(ctx context.Context, w io.Writer, r io.Reader, n int64) error {
	for n > 0 && ctx.Err() == nil {
		copied, err := io.CopyN(w, r, min(n, 32<<20))
		if err != nil {
			return err
		}
		n -= copied
	}
	return ctx.Err()
}
