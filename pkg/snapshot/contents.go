package snapshot

import (
	"cmp"
	"context"
	"encoding/binary"
	"io"
	"maps"
	"slices"
)

// contents is what a full walk of a database finds.
type contents struct {
	freeListErr error
	info        Info // without what describes the file
	keys        bucket
	// live marks, by position in the key bucket, each live key's latest record.
	live bitset
	// recordBytes is the size of all records in the key bucket, liveBytes that of the live ones, and freeBytes that of the unused pages.
	recordBytes, liveBytes, freeBytes int64
	access                            access
}

func readContents(ctx context.Context, r io.ReaderAt, h header) (contents, error) {
	w := newWalker(ctx, &window{file: r}, h)
	buckets, err := w.etcdBuckets()
	if err != nil {
		return contents{}, err
	}
	var f facts
	for _, name := range slices.Sorted(maps.Keys(buckets)) {
		if name == keyBucket {
			continue
		}
		if err := f.read(w, name, buckets[name]); err != nil {
			return contents{}, err
		}
	}
	c := contents{keys: buckets[keyBucket]}
	last, err := c.findLive(w, fewKeys)
	if err != nil {
		return contents{}, err
	}
	c.info.Revision = f.revision(last)
	c.info.EtcdVersion = cmp.Or(f.storageVersion, f.clusterVersion)
	c.info.Members = f.sortedMembers()
	c.info.Alarms = append([]string{}, f.alarms...)
	slices.Sort(c.info.Alarms)
	c.info.AuthEnabled = f.authEnabled
	c.access = f.access
	c.freeBytes = int64((h.pages - w.used.count()) * h.pageSize)
	c.freeListErr = w.checkFreeList()
	return c, nil
}

func (c *contents) eachLiveRecord(w *walker, fn func(element) error) error {
	var position uint64
	return w.each(c.keys, func(e element) error {
		position++
		if !c.live.has(position - 1) {
			return nil
		}
		return fn(e)
	})
}

func (c *contents) eachLive(w *walker, fn func(Pair) error) error {
	return c.eachLiveRecord(w, func(e element) error {
		pair, err := decodePair(e.value)
		if err != nil {
			return err
		}
		main, _, err := decodeRevision(e.key)
		if err != nil {
			return err
		}
		pair.At = Revision{main, int64(binary.BigEndian.Uint64(e.key[9:]))}
		return fn(pair)
	})
}

// Peek reads the member list and revision of a database of the given size with a
// handful of ReadAt calls, for when each is a round trip. It verifies only the
// pages that it reads. A stopped member's database can lag its WAL.
func Peek(r io.ReaderAt, size int64) (members []Member, revision int64, err error) {
	h, err := readHeader(r, size)
	if err != nil {
		return nil, 0, err
	}
	w := newWalker(context.Background(), r, h)
	w.readAhead = 32 << 10
	buckets, err := w.etcdBuckets()
	if err != nil {
		return nil, 0, err
	}
	var f facts
	for _, name := range []string{metaBucket, membersBucket} {
		if b, ok := buckets[name]; ok {
			if err := f.read(w, name, b); err != nil {
				return nil, 0, err
			}
		}
	}
	key, err := w.lastKey(buckets[keyBucket])
	if key != nil {
		revision, _, err = decodeRevision(key)
	}
	if err != nil {
		return nil, 0, err
	}
	return f.sortedMembers(), f.revision(revision), nil
}
