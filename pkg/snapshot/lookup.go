package snapshot

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
)

// Revision names one write. Main is what etcd reports as a key's mod revision, and Sub orders the writes of one transaction.
type Revision struct{ Main, Sub int64 }

// EachAt is Each, and also says which write set the value.
func (f *File) EachAt(ctx context.Context, fn func(key, value []byte, at Revision) error) error {
	return f.EachPair(ctx, func(p Pair) error { return fn(p.Key, p.Value, p.At) })
}

// Pair is a live key's latest version.
type Pair struct {
	Key, Value []byte
	At         Revision
	// Lease is the ID of the lease that the key ends with, or 0.
	Lease int64
}

// EachPair is EachAt, and also gives each key's lease.
func (f *File) EachPair(ctx context.Context, fn func(Pair) error) error {
	if err := f.contents.eachLive(newWalker(ctx, &window{file: f.file}, f.header), fn); err != nil {
		return err
	}
	return f.checkUnchanged()
}

// At returns the key and value that a write set. It reads only the pages on the way to them.
func (f *File) At(ctx context.Context, at Revision) (key, value []byte, err error) {
	wanted := encodeRevision(at.Main)
	binary.BigEndian.PutUint64(wanted[9:], uint64(at.Sub))
	// The depth limit ends a single path down the tree, so no map of visited pages is needed.
	record, err := (&walker{ctx: ctx, r: f.file, header: f.header}).find(f.contents.keys, wanted)
	if err == nil && record == nil {
		err = fmt.Errorf("the snapshot holds no write at revision %d.%d", at.Main, at.Sub)
	}
	if err != nil {
		return nil, nil, err
	}
	return decodeKeyValue(record)
}

// find returns nil if the bucket does not have the key.
func (w *walker) find(b bucket, key []byte) ([]byte, error) {
	p, err := w.top(b)
	for depth := 0; err == nil; depth++ {
		if err := p.checkInTree(depth); err != nil {
			return nil, err
		}
		var floor element
		for i := range p.count() {
			e, err := p.element(i)
			if err != nil {
				return nil, err
			}
			if bytes.Compare(e.key, key) > 0 {
				break
			}
			floor = e
		}
		switch {
		case p.kind() == leafPage && bytes.Equal(floor.key, key):
			return floor.value, nil
		case p.kind() == leafPage || floor.key == nil:
			return nil, nil
		}
		p, err = w.read(floor.child, depth+1)
	}
	return nil, err
}
