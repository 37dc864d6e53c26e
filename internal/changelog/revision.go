// Package changelog records every change to an etcd in a store, and replays those onto a backup.
package changelog

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"
)

// Revision is one transaction's writes.
type Revision struct {
	Number int64
	// Seen is when the follower received it. It was written at most Doubt earlier.
	Seen   time.Time
	Doubt  time.Duration
	Writes []Write
}

// Write is a put or a deletion.
type Write struct {
	Deleted bool
	// Record is an mvccpb.KeyValue, as etcd's database holds it.
	Record []byte
}

func newWrite(deleted bool, pair *mvccpb.KeyValue) (Write, error) {
	if deleted {
		pair = &mvccpb.KeyValue{Key: pair.GetKey()}
	}
	record, err := proto.Marshal(pair)
	return Write{deleted, record}, err
}

// Pair decodes the record. That of a deletion has only the key.
func (w Write) Pair() (*mvccpb.KeyValue, error) {
	pair := &mvccpb.KeyValue{}
	return pair, proto.Unmarshal(w.Record, pair)
}

// mark is a hash that tells two histories apart at one revision. The cluster ID and the revision number cannot: a
// restore with stock tools keeps the ID, and reuses revision numbers.
func (r Revision) mark() string {
	hash := sha256.New()
	for _, w := range r.Writes {
		_, _ = hash.Write(w.appendTo(nil))
	}
	return hex.EncodeToString(hash.Sum(nil)[:8])
}

func (w Write) appendTo(b []byte) []byte {
	length := uint64(len(w.Record)) << 1
	if w.Deleted {
		length |= 1
	}
	return append(binary.AppendUvarint(b, length), w.Record...)
}

func (r Revision) appendTo(b []byte) []byte {
	for _, n := range []int64{r.Number, r.Seen.UnixMicro(), r.Doubt.Microseconds(), int64(len(r.Writes))} {
		b = binary.AppendUvarint(b, uint64(n))
	}
	for _, w := range r.Writes {
		b = w.appendTo(b)
	}
	return b
}

var errRecords = errors.New("the segment's records cannot be decoded")

// parseRevisions returns records that point into b.
func parseRevisions(b []byte) ([]Revision, error) {
	valid := true
	next := func() int64 {
		n, size := binary.Uvarint(b)
		if size <= 0 || int64(n) < 0 {
			valid = false
			return 0
		}
		b = b[size:]
		return int64(n)
	}
	var revisions []Revision
	for valid && len(b) > 0 {
		r := Revision{Number: next(), Seen: time.UnixMicro(next()).UTC(), Doubt: time.Duration(next()) * time.Microsecond}
		for writes := next(); valid && writes > 0; writes-- {
			tagged := next()
			length := tagged >> 1
			if valid = valid && length > 0 && length <= int64(len(b)); valid {
				r.Writes, b = append(r.Writes, Write{tagged&1 == 1, b[:length:length]}), b[length:]
			}
		}
		revisions, valid = append(revisions, r), valid && len(r.Writes) > 0
	}
	if !valid {
		return nil, errRecords
	}
	return revisions, nil
}

// KeyValue is Pair without the copies, for a reader of millions. The value of a deletion is nil.
func (w Write) KeyValue() (key, value []byte, err error) {
	const keyField, valueField = 1, 5
	for rest := w.Record; len(rest) > 0; {
		number, kind, size := protowire.ConsumeField(rest)
		if size < 0 {
			return nil, nil, errRecords
		}
		if kind == protowire.BytesType && number == keyField {
			key, _ = protowire.ConsumeBytes(rest[1:])
		} else if kind == protowire.BytesType && number == valueField {
			value, _ = protowire.ConsumeBytes(rest[1:])
		}
		rest = rest[size:]
	}
	if value == nil && !w.Deleted {
		value = []byte{}
	}
	return key, value, nil
}
