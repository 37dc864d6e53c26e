package snapshot

import (
	"context"
	"encoding/binary"
	"errors"
	"os"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"
)

// withDatabase uses bbolt directly: unlike etcd's backend it returns its errors,
// and does not load the whole file into memory first.
func withDatabase(path string, use func(*bolt.DB) error) error {
	// Write the freelist now. Otherwise each member would rebuild it from the whole tree while the API is down.
	db, err := bolt.Open(path, 0o600, &bolt.Options{NoSync: true, NoGrowSync: true, FreelistType: bolt.FreelistMapType})
	if err != nil {
		return err
	}
	// bbolt would add 16 MB of spare pages for every member to receive.
	db.AllocSize = 0
	return errors.Join(use(db), db.Close())
}

func writeEmptyDatabase(path string) error {
	return withDatabase(path, func(db *bolt.DB) error {
		return db.Update(func(tx *bolt.Tx) error {
			for _, name := range []string{metaBucket, membersBucket, removedBucket, alarmBucket} {
				if _, err := tx.CreateBucket([]byte(name)); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

// placeDatabase puts the database at path, without the checksum and any spare pages.
//
// Readers of a disposable file are not disturbed: they have its header in memory, and
// the one transaction that changes the tree writes only to pages that were free.
func (f *File) placeDatabase(ctx context.Context, path string) error {
	if err := f.checkUnchanged(); err != nil {
		return err
	}
	if f.disposable && f.spent.Swap(true) {
		return errors.New("the disposable snapshot was already used by an earlier Build")
	}
	// The path may be a link, or name another file by now.
	named, err := os.Lstat(f.file.Name())
	isOurs := f.disposable && err == nil && os.SameFile(named, f.opened)
	if f.isWorthCompacting() {
		if err := f.compactTo(ctx, path); err != nil || !isOurs {
			return err
		}
		return os.Remove(f.file.Name())
	}
	// The rename fails across filesystems.
	if !isOurs || os.Rename(f.file.Name(), path) != nil {
		return f.copyDatabase(ctx, path)
	}
	f.moved.Store(true)
	return errors.Join(os.Chmod(path, 0o600), os.Truncate(path, f.header.size()))
}

func (f *File) copyDatabase(ctx context.Context, path string) error {
	out, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(copyTo(ctx, out, f.file, f.header.size()), out.Close()); err != nil {
		return err
	}
	return f.checkUnchanged()
}

// prepareDatabase copies the members and the Raft index from restored, the empty database that etcdutl wrote. It then
// makes the edits, and bumps the revision.
func prepareDatabase(path, restored string, c Cluster) error {
	return withDatabase(restored, func(from *bolt.DB) error {
		return from.View(func(source *bolt.Tx) error {
			return withDatabase(path, func(to *bolt.DB) error {
				return to.Update(func(tx *bolt.Tx) error {
					if err := replaceMembership(tx, source); err != nil {
						return err
					}
					if err := applyEdits(tx, c.Edits, c.Revision-1); err != nil {
						return err
					}
					return bumpRevision(tx, c.Revision)
				})
			})
		})
	})
}

func replaceMembership(tx, source *bolt.Tx) error {
	// An alarm names an old member, would refuse every write, and takes etcd's root role to clear.
	if err := emptyBuckets(tx, membersBucket, removedBucket, alarmBucket); err != nil {
		return err
	}
	return source.ForEach(func(name []byte, from *bolt.Bucket) error {
		to, err := tx.CreateBucketIfNotExists(name)
		if err != nil {
			return err
		}
		return from.ForEach(to.Put)
	})
}

func emptyBuckets(tx *bolt.Tx, names ...string) error {
	for _, name := range names {
		if err := tx.DeleteBucket([]byte(name)); err != nil && !errors.Is(err, bolterrors.ErrBucketNotFound) {
			return err
		}
		if _, err := tx.CreateBucket([]byte(name)); err != nil {
			return err
		}
	}
	return nil
}

// applyEdits appends the records that etcd would write for one transaction.
func applyEdits(tx *bolt.Tx, edits []Edit, revision int64) error {
	for i, edit := range edits {
		at := encodeRevision(revision)
		binary.BigEndian.PutUint64(at[len(at)-8:], uint64(i))
		pair := &mvccpb.KeyValue{Key: edit.Key, Value: edit.Value, CreateRevision: revision, ModRevision: revision, Version: 1}
		if edit.Value == nil {
			at, pair = append(at, 't'), &mvccpb.KeyValue{Key: edit.Key}
		}
		record, err := proto.Marshal(pair)
		if err != nil {
			return err
		}
		if err := tx.Bucket([]byte(keyBucket)).Put(at, record); err != nil {
			return err
		}
	}
	return nil
}

// bumpRevision leaves what etcdutl's --bump-revision and --mark-compacted do: an
// empty record, and a compaction for the server to carry out when it starts.
func bumpRevision(tx *bolt.Tx, revision int64) error {
	mark := encodeRevision(revision)
	if err := tx.Bucket([]byte(keyBucket)).Put(mark, []byte{}); err != nil {
		return err
	}
	return tx.Bucket([]byte(metaBucket)).Put([]byte("scheduledCompactRev"), mark)
}
