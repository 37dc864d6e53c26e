package snapshot

import (
	"bytes"
	"context"

	bolt "go.etcd.io/bbolt"
)

// LiveSize is the size of the latest version of every live key. The database that Build makes is no smaller.
func (f *File) LiveSize() int64 { return f.contents.liveBytes }

// BuildCopies reports whether Build needs disk space for a second database, beside the file.
func (f *File) BuildCopies() bool { return !f.disposable || f.isWorthCompacting() }

// isWorthCompacting is false for a database that a copy would hardly shrink. Pages that are partly empty cannot be told
// from the unavoidable slack of a tree, so they count only once there is much of them.
func (f *File) isWorthCompacting() bool {
	c, size := f.contents, f.header.size()
	unused := c.recordBytes - c.liveBytes + c.freeBytes
	return unused > size/20 || c.liveBytes < size*6/10
}

// compactTo writes a database without old revisions and free pages. No client can tell, since Build marks every
// revision as compacted, and both would count towards etcd's quota.
func (f *File) compactTo(ctx context.Context, path string) error {
	w := newWalker(ctx, &window{file: f.file}, f.header)
	buckets, err := w.etcdBuckets()
	if err != nil {
		return err
	}
	err = withDatabase(path, func(db *bolt.DB) error {
		for name, b := range buckets {
			out := bucketWriter{db: db, name: []byte(name)}
			if name == keyBucket {
				err = f.contents.eachLiveRecord(w, out.put)
			} else {
				err = w.each(b, out.put)
			}
			if err != nil {
				return err
			}
			if err := out.flush(); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return f.checkUnchanged()
}

// bucketWriter appends sorted records to a bucket, in transactions that bound the memory.
type bucketWriter struct {
	db      *bolt.DB
	name    []byte
	pending []element
	size    int
}

func (w *bucketWriter) put(e element) error {
	const batchBytes, recordOverhead = 16 << 20, 200
	w.pending = append(w.pending, element{key: bytes.Clone(e.key), value: bytes.Clone(e.value)})
	if w.size += len(e.key) + len(e.value) + recordOverhead; w.size < batchBytes {
		return nil
	}
	return w.flush()
}

func (w *bucketWriter) flush() error {
	pending := w.pending
	w.pending, w.size = nil, 0
	return w.db.Update(func(tx *bolt.Tx) error {
		bucket, err := tx.CreateBucketIfNotExists(w.name)
		if err != nil {
			return err
		}
		bucket.FillPercent = 1 // etcd only appends to the key bucket, and the others are small.
		for _, e := range pending {
			if err := bucket.Put(e.key, e.value); err != nil {
				return err
			}
		}
		return nil
	})
}
