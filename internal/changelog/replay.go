package changelog

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"os"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"
	"go.etcd.io/etcd/server/v3/lease/leasepb"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"google.golang.org/protobuf/proto"

	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/seal"
)

// ErrOtherLineage means that a base is not from the lineage that it seemed to belong to.
var ErrOtherLineage = errors.New("the backup's last write differs from the change log's write at that revision")

// MarkOf returns the mark of a verified snapshot at its revision, or "" if that revision has left no write.
func MarkOf(path string, revision int64) (mark string, err error) {
	db, err := bolt.Open(path, 0o400, &bolt.Options{ReadOnly: true, Timeout: time.Second})
	if err != nil {
		return "", err
	}
	defer func() { _ = db.Close() }()
	return markIn(db, revision)
}

func markIn(db *bolt.DB, revision int64) (mark string, err error) {
	err = db.View(func(tx *bolt.Tx) error {
		var last Revision
		cursor := tx.Bucket(schema.Key.Name()).Cursor()
		for key, record := cursor.Seek(recordKey(revision, 0, false)); len(record) > 0; key, record = cursor.Next() {
			pair, err := Write{Record: record}.Pair()
			if err != nil {
				return err
			}
			write, err := newWrite(mvcc.IsTombstone(key), pair)
			if err != nil {
				return err
			}
			last.Writes = append(last.Writes, write)
		}
		if len(last.Writes) > 0 {
			mark = last.mark()
		}
		return nil
	})
	return mark, err
}

func recordKey(revision int64, sub int, deleted bool) []byte {
	key := mvcc.RevToBytes(mvcc.Revision{Main: revision, Sub: int64(sub)}, mvcc.NewRevBytes())
	if deleted {
		return append(key, 't')
	}
	return key
}

// Replayed is where a replay ended.
type Replayed struct {
	Point
	Lineage string `json:"lineage"`
	// BaseRevision is the one that the backup itself has.
	BaseRevision int64 `json:"baseRevision"`
	// Mark is equal for equal data, which a file's digest need not be.
	Mark string `json:"mark"`
}

// commitBytes bounds the records that wait in memory.
const commitBytes = 8 << 20

// maxRecord is the longest page that verification accepts. Check it early: finding it after the replay takes gigabytes of memory.
const maxRecord = 256 << 20

// Replay turns a verified copy of the plan's base into the snapshot that etcd would have saved at the plan's revision.
// Records go straight into the database, with their own revisions, versions and leases.
func (p *Plan) Replay(ctx context.Context, path string, identities seal.Identities, moved io.Writer) (Replayed, error) {
	db, err := bolt.Open(path, 0o600, &bolt.Options{NoSync: true, NoGrowSync: true, NoFreelistSync: true, FreelistType: bolt.FreelistMapType})
	if err != nil {
		return Replayed{}, err
	}
	defer func() { _ = db.Close() }()
	r := replayer{db: db, Replayed: Replayed{Point: Point{p.Base.Created, p.Base.Revision}, Lineage: p.Lineage, BaseRevision: p.Base.Revision}, leases: map[int64]int64{}}
	if r.Mark, err = markIn(db, r.Revision); err != nil {
		return r.Replayed, err
	}
	err = p.readEach(ctx, identities, func(c contents, err error) error {
		if err == nil {
			err = r.add(c, p.Revision)
			_, _ = moved.Write(make([]byte, c.Size))
		}
		return err
	})
	if err = cmp.Or(err, r.commit()); err != nil {
		return r.Replayed, err
	}
	var size int64
	err = db.View(func(tx *bolt.Tx) error { size = tx.Size(); return nil })
	if err = cmp.Or(err, db.Close()); err != nil {
		return r.Replayed, err
	}
	return r.Replayed, appendChecksum(path, size)
}

// Size is how many bytes of segments a replay reads.
func (p *Plan) Size() (size int64) {
	for _, s := range p.segments {
		size += s.Size
	}
	return size
}

type replayer struct {
	Replayed
	db      *bolt.DB
	waiting []Revision
	size    int
	leases  map[int64]int64
}

func (r *replayer) add(c contents, target int64) error {
	if c.undecrypted {
		return seal.ErrNoKey
	}
	skip := r.Revision - c.Segment.After
	if mark := c.markAt(r.Revision); mark != "" && r.Mark != "" && mark != r.Mark {
		if r.Revision == r.BaseRevision {
			return ErrOtherLineage
		}
		return &Damage{c.Segment, errNotNext}
	}
	revisions := c.revisions[skip : min(c.Segment.Last, target)-c.Segment.After]
	if len(revisions) == 0 {
		return nil
	}
	for _, revision := range revisions {
		if slices.ContainsFunc(revision.Writes, func(w Write) bool { return len(w.Record) > maxRecord }) {
			return outcome.New(outcome.Refused, "revision %d writes a value of over %d MiB, which is more than a snapshot may hold", revision.Number, maxRecord>>20).
				Hint("the nearest point before it is --revision %d", revision.Number-1)
		}
	}
	last := revisions[len(revisions)-1]
	r.Point, r.Mark = Point{earlier(last.Seen, c.closed()), last.Number}, last.mark()
	r.waiting = append(r.waiting, revisions...)
	for _, revision := range c.revisions {
		for _, w := range revision.Writes {
			r.size += len(w.Record)
		}
	}
	for id, ttl := range c.Leases {
		if _, known := r.leases[id]; ttl > 0 || !known {
			r.leases[id] = ttl
		}
	}
	if r.size < commitBytes {
		return nil
	}
	return r.commit()
}

var errNotNext = errors.New("the segment does not continue from the segment before it")

// markAt is "" if it is not known.
func (c contents) markAt(revision int64) string {
	switch {
	case revision == c.Segment.After:
		return c.AfterMark
	case revision == c.Segment.Last:
		return c.LastMark
	case c.undecrypted:
		return ""
	}
	return c.revisions[revision-c.Segment.After-1].mark()
}

func (r *replayer) commit() error {
	defer func() { r.waiting, r.size, r.leases = nil, 0, map[int64]int64{} }()
	return r.db.Update(func(tx *bolt.Tx) error {
		keys := tx.Bucket(schema.Key.Name())
		keys.FillPercent = 1 // Records only ever go at the end.
		for _, revision := range r.waiting {
			for sub, w := range revision.Writes {
				if err := keys.Put(recordKey(revision.Number, sub, w.Deleted), w.Record); err != nil {
					return err
				}
			}
		}
		return r.putLeases(tx)
	})
}

// A key whose lease is missing never expires, so a lease gets a TTL even if the follower could not learn its own.
const (
	leaseEnded   = -1 // it had expired or been revoked when the follower asked
	leaseUnknown = 0  // etcd did not answer
)

var defaultTTL = map[int64]int64{leaseEnded: 10, leaseUnknown: 3600}

func (r *replayer) putLeases(tx *bolt.Tx) error {
	leases, err := tx.CreateBucketIfNotExists(schema.Lease.Name())
	if err != nil {
		return err
	}
	for _, id := range slices.Sorted(maps.Keys(r.leases)) {
		key, ttl := binary.BigEndian.AppendUint64(nil, uint64(id)), r.leases[id]
		if ttl <= 0 && leases.Get(key) != nil {
			continue
		}
		record, err := proto.Marshal(&leasepb.Lease{ID: id, TTL: cmp.Or(defaultTTL[ttl], ttl)})
		if err = cmp.Or(err, leases.Put(key, record)); err != nil {
			return err
		}
	}
	return nil
}

// appendChecksum ends the file as etcd ends a snapshot.
func appendChecksum(path string, size int64) error {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	hash := sha256.New()
	if err = file.Truncate(size); err == nil {
		_, err = io.CopyBuffer(hash, io.NewSectionReader(file, 0, size), make([]byte, 1<<20))
	}
	if err == nil {
		_, err = file.Write(hash.Sum(nil))
	}
	return cmp.Or(err, file.Close())
}
