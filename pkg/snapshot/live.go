package snapshot

import "hash/maphash"

// keyID is a 128-bit hash of a key, with a random seed. It takes much less memory than the key.
type keyID [2]uint64

// record is one entry of the key bucket. Its id is zero if it has no key.
type record struct {
	position uint64
	revision int64
	size     int64
	id       keyID
	deleted  bool
}

var idSeeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

func (c *contents) eachRecord(w *walker, fn func(record)) error {
	var position uint64
	return w.each(c.keys, func(e element) (err error) {
		if e.isBucket {
			return damaged("a key's record is marked as a bucket")
		}
		r := record{position: position, size: int64(len(e.key) + len(e.value))}
		position++
		if r.revision, r.deleted, err = decodeRevision(e.key); err != nil {
			return err
		}
		key, _, err := decodeKeyValue(e.value)
		if len(key) > 0 {
			r.id = keyID{maphash.Bytes(idSeeds[0], key), maphash.Bytes(idSeeds[1], key)}
		}
		fn(r)
		return err
	})
}

// fewKeys is how many keys are tracked exactly, in about 20 MB.
const fewKeys = 400_000

// findLive marks each live key's latest record, and returns the last record's revision.
//
// Past the first exact keys, it remembers only those that it may have seen before, going by a Bloom filter.
// The others have one record each, and a second pass finds them. So memory follows the recent writes, not the keys.
func (c *contents) findLive(w *walker, exact int) (last int64, err error) {
	const gone = ^uint64(0)
	type place struct {
		position uint64
		size     int64
	}
	latest := map[keyID]place{}
	var seen filter
	var records uint64
	err = c.eachRecord(w, func(r record) {
		last, records = r.revision, r.position+1
		c.recordBytes += r.size
		if r.deleted {
			r.position = gone
		}
		if _, known := latest[r.id]; r.id != (keyID{}) && (known || len(latest) < exact || seen.add(r.id, w.pages*w.pageSize)) {
			latest[r.id] = place{r.position, r.size}
		}
	})
	c.live = newBitset(records)
	mark := func(p place) {
		if p.position < records {
			c.live.set(p.position)
			c.info.Keys++
			c.liveBytes += p.size
		}
	}
	for _, p := range latest {
		mark(p)
	}
	if err != nil || seen == nil {
		return last, err
	}
	return last, c.eachRecord(newWalker(w.ctx, w.r, w.header), func(r record) {
		if _, known := latest[r.id]; !known && !r.deleted && r.id != (keyID{}) {
			mark(place{r.position, r.size})
		}
	})
}

// filter is a Bloom filter. A false positive costs only memory.
type filter bitset

// add reports whether the ID may have been added before. The filter has a bit for each 32 bytes of the database, up to 32 MB.
func (f *filter) add(id keyID, databaseSize uint64) (before bool) {
	if *f == nil {
		*f = filter(newBitset(min(databaseSize/32, 1<<28)))
	}
	before = true
	for i := range uint64(4) {
		bit := (id[0] + i*id[1]) % (64 * uint64(len(*f)))
		before = before && bitset(*f).has(bit)
		bitset(*f).set(bit)
	}
	return before
}
