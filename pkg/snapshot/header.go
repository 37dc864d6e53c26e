package snapshot

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
)

// bbolt writes in the machine's byte order. Big-endian hosts are not supported.
var le = binary.LittleEndian

const (
	minPageSize = 1 << 10
	maxPageSize = 64 << 10
	// headSize covers both copies of the header at any page size.
	headSize   = maxPageSize + headerSize
	headerSize = pageHeaderSize + 64
	noFreeList = ^uint64(0)
)

// databaseStart is how page 0 begins: its number, its type and bbolt's magic.
var databaseStart = []byte{0, 0, 0, 0, 0, 0, 0, 0, 4, 0, 0, 0, 0, 0, 0, 0, 0xed, 0xda, 0x0c, 0xed}

// startsAsDatabase checks for compression and archive formats first. Compressed data can hold the first bytes of a
// database unchanged, and so can have bbolt's magic number at the same offset.
func startsAsDatabase(head []byte) bool {
	return len(head) >= len(databaseStart) && bytes.Equal(head[pageHeaderSize:len(databaseStart)], databaseStart[pageHeaderSize:]) &&
		byMagic(head) == ""
}

// header is a bbolt meta page. Pages 0 and 1 hold one each, and the newer counts.
type header struct {
	pageSize, pages uint64
	root, freeList  uint64
	transaction     uint64
}

// size is the length of the part of the file that is in use.
func (h header) size() int64 { return int64(h.pages * h.pageSize) }

func decodeHeader(head []byte, offset uint64) (header, bool) {
	if uint64(len(head)) < offset+headerSize || !startsAsDatabase(head[offset:]) {
		return header{}, false
	}
	b := head[offset+pageHeaderSize:]
	sum := fnv.New64a()
	_, _ = sum.Write(b[:56])
	const formatVersion = 2
	return header{
		pageSize:    uint64(le.Uint32(b[8:])),
		root:        le.Uint64(b[16:]),
		freeList:    le.Uint64(b[32:]),
		pages:       le.Uint64(b[40:]),
		transaction: le.Uint64(b[48:]),
	}, le.Uint32(b[4:]) == formatVersion && le.Uint64(b[56:]) == sum.Sum64()
}

// parseHeader picks the copy that bbolt would, from a file's first headSize bytes.
func parseHeader(head []byte) (header, error) {
	first, firstOK := decodeHeader(head, 0)
	for size := uint64(minPageSize); size <= maxPageSize; size *= 2 {
		if firstOK && first.pageSize != size {
			continue
		}
		h, ok := decodeHeader(head, size)
		if firstOK && (!ok || h.transaction <= first.transaction) {
			h, ok = first, true
		}
		switch {
		case !ok:
			continue
		case !firstOK && !startsAsDatabase(head) && head[0] != 0:
			// An archive can hold a database at just this offset.
			return header{}, fmt.Errorf("%w: the file is %s", ErrNotSnapshot, describe(head))
		case h.pageSize != size:
			return header{}, damaged("the database's two headers disagree on the page size")
		case h.pages > maxSize/size:
			return header{}, errOverMaxSize
		}
		return h, nil
	}
	switch {
	case len(head) == 0:
		return header{}, fmt.Errorf("%w: the file has no bytes", ErrEmpty)
	case len(head) < headerSize && (startsAsDatabase(head) || bytes.HasPrefix(databaseStart, head)):
		return header{}, fmt.Errorf("%w: the file ends after %d bytes, inside the database's header", ErrTruncated, len(head))
	case startsAsDatabase(head):
		return header{}, damaged("neither copy of the database's header is valid")
	}
	return header{}, fmt.Errorf("%w: the file is %s", ErrNotSnapshot, describe(head))
}

// readHeader also makes sure that every page in use lies within size.
func readHeader(r io.ReaderAt, size int64) (header, error) {
	head := make([]byte, max(0, min(size, headSize)))
	if err := readAt(r, head, 0); err != nil {
		return header{}, err
	}
	h, err := parseHeader(head)
	if err == nil && size < h.size() {
		err = cutShort(size, h.size())
	}
	return h, err
}

// hasChecksum tells from a file's length whether a SHA-256 follows the database.
func (h header) hasChecksum(size int64) (bool, error) {
	switch extra := size - h.size(); {
	case extra < 0:
		return false, cutShort(size, h.size())
	case extra > maxSpare:
		return false, h.longTail(maxSpare)
	case extra%512 == 0:
		return false, nil
	case extra%512 == sha256.Size:
		return true, nil
	case extra < sha256.Size:
		return false, fmt.Errorf("%w: the file ends inside its checksum", ErrTruncated)
	default:
		return false, damaged("the %d bytes after the last page are neither a checksum nor spare pages", extra)
	}
}

func (h header) longTail(limit int64) error {
	return damaged("more than %d MiB follow the last page; a snapshot of this database ends after %d bytes", limit>>20, h.size()+sha256.Size)
}

func cutShort(size, want int64) error {
	return fmt.Errorf("%w: the file has %d bytes of a database of %d", ErrTruncated, size, want)
}

func readAt(r io.ReaderAt, b []byte, offset int64) error {
	n, err := r.ReadAt(b, offset)
	switch {
	case n == len(b):
		return nil
	case errors.Is(err, io.EOF):
		return fmt.Errorf("%w: the file ends after %d bytes", ErrTruncated, offset+int64(n))
	}
	return err
}
