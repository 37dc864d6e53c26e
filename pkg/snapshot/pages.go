package snapshot

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/bits"
	"slices"
)

const (
	pageHeaderSize   = 16
	elementSize      = 16
	bucketHeaderSize = 16

	branchPage   = 0x01
	leafPage     = 0x02
	freeListPage = 0x10

	// A real tree is under ten levels deep, and a page holds a few values of
	// 1.5 MiB at most by default. The limits bound what damage can allocate.
	maxDepth    = 32
	maxPageSpan = 256 << 20
)

// walker makes one pass over a bbolt file, trusting nothing in it. It reads each
// page at most once, so it ends on any input.
type walker struct {
	ctx context.Context
	r   io.ReaderAt
	header
	// readAhead saves a second read of a long page where reads are costly.
	readAhead uint64
	used      bitset
	buffers   [maxDepth][]byte
}

func newWalker(ctx context.Context, r io.ReaderAt, h header) *walker {
	return &walker{ctx: ctx, r: r, header: h, used: newBitset(h.pages)}
}

type bitset []uint64

func newBitset(n uint64) bitset    { return make(bitset, n/64+1) }
func (b bitset) set(i uint64)      { b[i/64] |= 1 << (i % 64) }
func (b bitset) has(i uint64) bool { return i/64 < uint64(len(b)) && b[i/64]&(1<<(i%64)) != 0 }

func (b bitset) count() (n uint64) {
	for _, word := range b {
		n += uint64(bits.OnesCount64(word))
	}
	return n
}

// page is at least pageHeaderSize long.
type page []byte

func (p page) kind() uint16 { return le.Uint16(p[8:]) }
func (p page) count() int   { return int(le.Uint16(p[10:])) }

// element is a leaf's key and value, or a branch's key and child.
type element struct {
	key, value []byte
	isBucket   bool
	child      uint64
}

func (p page) element(i int) (element, error) {
	at := uint64(pageHeaderSize + i*elementSize)
	if at+elementSize > uint64(len(p)) {
		return element{}, damaged("a page counts more entries than it can hold")
	}
	field := func(n uint64) uint64 { return uint64(le.Uint32(p[at+4*n:])) }
	var e element
	var start, keySize, valueSize uint64
	if p.kind() == branchPage {
		start, keySize, e.child = at+field(0), field(1), le.Uint64(p[at+8:])
	} else {
		e.isBucket, start, keySize, valueSize = field(0)&1 != 0, at+field(1), field(2), field(3)
	}
	end := start + keySize + valueSize
	if keySize == 0 || start < uint64(pageHeaderSize+p.count()*elementSize) || end > uint64(len(p)) {
		return element{}, damaged("an entry lies outside its page")
	}
	e.key, e.value = p[start:start+keySize], p[start+keySize:end:end]
	return e, nil
}

func (w *walker) claim(id uint64) error {
	if id < 2 || id >= w.pages {
		return damaged("the database refers to page %d, but has %d pages", id, w.pages)
	}
	if w.used.has(id) {
		return damaged("page %d is used twice", id)
	}
	if w.used != nil {
		w.used.set(id)
	}
	return nil
}

// read returns a page with its overflow, valid until the next read at that depth.
func (w *walker) read(id uint64, depth int) (page, error) {
	if err := w.ctx.Err(); err != nil {
		return nil, err
	}
	if depth >= maxDepth {
		return nil, damaged("the database's tree is over %d levels deep", maxDepth)
	}
	if err := w.claim(id); err != nil {
		return nil, err
	}
	offset := id * w.pageSize
	have := min(max(w.pageSize, w.readAhead), uint64(w.size())-offset)
	b := slices.Grow(w.buffers[depth][:0], int(have))[:have]
	if err := readAt(w.r, b, int64(offset)); err != nil {
		return nil, err
	}
	if le.Uint64(b) != id {
		return nil, damaged("page %d has been overwritten", id)
	}
	overflow := uint64(le.Uint32(b[12:]))
	for i := range overflow {
		if err := w.claim(id + 1 + i); err != nil {
			return nil, err
		}
	}
	span := (overflow + 1) * w.pageSize
	if span > maxPageSpan {
		return nil, fmt.Errorf("%w: page %d is longer than %d MiB", ErrTooLarge, id, maxPageSpan>>20)
	}
	if span > have {
		b = slices.Grow(b, int(span-have))[:span]
		if err := readAt(w.r, b[have:], int64(offset+have)); err != nil {
			return nil, err
		}
	}
	w.buffers[depth] = b
	return b[:span], nil
}

// bucket is a tree's root page or, for a small one, its only page.
type bucket struct {
	root   uint64
	inline page
}

// buckets reads the top level, where etcd keeps all of its buckets.
func (w *walker) buckets() (map[string]bucket, error) {
	found := map[string]bucket{}
	err := w.each(bucket{root: w.root}, func(e element) error {
		if !e.isBucket || len(e.value) < bucketHeaderSize {
			return damaged("the top-level entry %.40q is not a bucket", e.key)
		}
		b := bucket{root: le.Uint64(e.value)}
		if b.root == 0 {
			b.inline = bytes.Clone(e.value[bucketHeaderSize:])
			if len(b.inline) < pageHeaderSize || b.inline.kind() != leafPage {
				return damaged("the bucket %.40q has no page", e.key)
			}
		}
		found[string(e.key)] = b
		return nil
	})
	return found, err
}

func (w *walker) top(b bucket) (page, error) {
	if b.inline != nil {
		return b.inline, nil
	}
	return w.read(b.root, 0)
}

// each visits a bucket's entries in key order.
func (w *walker) each(b bucket, fn func(element) error) error {
	p, err := w.top(b)
	if err != nil {
		return err
	}
	return w.descend(p, 0, nil, nil, fn)
}

// descend requires low <= key < high of every key; a nil high is no bound.
func (w *walker) descend(p page, depth int, low, high []byte, fn func(element) error) error {
	if err := p.checkInTree(depth); err != nil {
		return err
	}
	for i := range p.count() {
		e, err := p.element(i)
		if err != nil {
			return err
		}
		next := high
		if i+1 < p.count() {
			following, err := p.element(i + 1)
			if err != nil {
				return err
			}
			next = following.key
		}
		if bytes.Compare(e.key, low) < 0 || next != nil && bytes.Compare(e.key, next) >= 0 {
			return damaged("the keys are out of order")
		}
		if p.kind() == leafPage {
			err = fn(e)
		} else {
			var child page
			if child, err = w.read(e.child, depth+1); err == nil {
				err = w.descend(child, depth+1, e.key, next, fn)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p page) checkInTree(depth int) error {
	if p.kind() != branchPage && p.kind() != leafPage {
		return damaged("page %d is of the wrong type", le.Uint64(p))
	}
	if p.count() == 0 && (depth > 0 || p.kind() == branchPage) {
		return damaged("page %d has lost its entries", le.Uint64(p))
	}
	return nil
}

// lastKey reads only the tree's right edge. It returns nil for an empty bucket.
func (w *walker) lastKey(b bucket) ([]byte, error) {
	p, err := w.top(b)
	for depth := 0; err == nil; depth++ {
		if err := p.checkInTree(depth); err != nil || p.count() == 0 {
			return nil, err
		}
		var e element
		if e, err = p.element(p.count() - 1); err != nil || p.kind() == leafPage {
			return e.key, err
		}
		p, err = w.read(e.child, depth+1)
	}
	return nil, err
}

// checkFreeList comes after every bucket is walked: a page that is both free and
// in use would be overwritten by the next write.
func (w *walker) checkFreeList() error {
	if w.freeList == noFreeList {
		return nil
	}
	p, err := w.read(w.freeList, 0)
	if err != nil {
		return fmt.Errorf("%w (in the list of free pages)", err)
	}
	if p.kind() != freeListPage {
		return damaged("the list of free pages has been overwritten")
	}
	ids, count := p[pageHeaderSize:], uint64(p.count())
	if count == 0xffff { // too many for the header, so the count comes first
		ids, count = ids[8:], le.Uint64(ids)
	}
	if count > uint64(len(ids)/8) {
		return damaged("the list of free pages counts more than it can hold")
	}
	for i := range count {
		if err := w.claim(le.Uint64(ids[8*i:])); err != nil {
			return fmt.Errorf("%w (in the list of free pages)", err)
		}
	}
	return nil
}
