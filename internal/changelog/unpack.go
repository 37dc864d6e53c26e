package changelog

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/etcd-restore/etcd-restore/internal/memory"
)

const (
	// ordinaryRecords is a full segment, and one more request of the largest size that etcd takes by default.
	ordinaryRecords = segmentBytes + 2<<20
	// maxWindow is what the zstd command accepts by default. A follower uses 8 MiB at most.
	maxWindow = 128 << 20

	// A replay holds a record in several forms at once, plus a small overhead for each write.
	memoryPerByte  = 8
	memoryPerWrite = 400
)

var ordinaryDecompressor = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderMaxMemory(ordinaryRecords))
})

// unpackOrdinary is cheap enough to do for many segments at once. It leaves any other payload, and any fault, to decode.
func (c *contents) unpackOrdinary() {
	decoder, err := ordinaryDecompressor()
	if err != nil {
		return
	}
	if records, err := decoder.DecodeAll(c.packed, nil); err == nil {
		c.packed, c.records = nil, records
	}
}

// decode sets the revisions.
func (c *contents) decode() (err error) {
	if c.undecrypted {
		return nil
	}
	if len(c.packed) > 0 {
		if c.records, err = unpackLarge(c.packed, c.Segment); err != nil {
			return err
		}
	}
	revisions, err := parseRevisions(c.records)
	if err != nil || int64(len(revisions)) != c.Segment.Last-c.Segment.After {
		return errRecords
	}
	for i, r := range revisions {
		if r.Number != c.Segment.After+1+int64(i) {
			return errRecords
		}
	}
	c.packed, c.revisions = nil, revisions
	return nil
}

// unpackLarge has no size limit below etcd's own, since one deletion can cover any number of keys. It measures the
// records first, and allocates only if they are valid and there is enough memory.
func unpackLarge(packed []byte, s Segment) ([]byte, error) {
	decoder, err := zstd.NewReader(bytes.NewReader(packed), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
	if err != nil {
		return nil, err
	}
	defer decoder.Close()
	m := measurer{from: bufio.NewReaderSize(decoder, 64<<10)}
	if err := m.measure(s); err != nil {
		return nil, err
	}
	if err := decoder.Reset(bytes.NewReader(packed)); err != nil {
		return nil, err
	}
	records := make([]byte, m.size)
	_, err = io.ReadFull(decoder, records)
	return records, err
}

// measurer walks records as parseRevisions does, without keeping them.
type measurer struct {
	from         *bufio.Reader
	size, writes int64
	// checked is the last amount of memory that was found to be available.
	checked int64
}

// ReadByte counts what binary.ReadUvarint takes.
func (m *measurer) ReadByte() (byte, error) {
	m.size++
	return m.from.ReadByte()
}

func (m *measurer) needed() int64 { return m.size*memoryPerByte + m.writes*memoryPerWrite }

func (m *measurer) measure(s Segment) error {
	for revision := s.After + 1; revision <= s.Last; revision++ {
		var head [4]uint64
		for i := range head {
			var err error
			if head[i], err = binary.ReadUvarint(m); err != nil {
				return errRecords
			}
		}
		number, writes := head[0], head[3]
		if number != uint64(revision) || writes == 0 {
			return errRecords
		}
		for range writes {
			if err := m.skipWrite(); err != nil {
				return err
			}
		}
	}
	if _, err := m.from.ReadByte(); !errors.Is(err, io.EOF) {
		return errRecords
	}
	return memory.Check(m.needed())
}

func (m *measurer) skipWrite() error {
	tagged, err := binary.ReadUvarint(m)
	length := int64(tagged >> 1)
	if err != nil || length == 0 || length > maxSegment-m.size {
		return errRecords
	}
	m.size += length
	m.writes++
	// Check while reading, to refuse early an input that will not fit in memory.
	if m.needed() > 2*m.checked {
		m.checked = m.needed()
		if err := memory.Check(m.checked); err != nil {
			return err
		}
	}
	if _, err := m.from.Discard(int(length)); err != nil {
		return errRecords
	}
	return nil
}
