package changelog

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/seal"
)

func TestSegmentsOfMoreThanTheOrdinarySize(t *testing.T) {
	large := Revision{Number: 8, Seen: now, Writes: []Write{{Record: bytes.Repeat([]byte("k"), ordinaryRecords)}, {Deleted: true, Record: []byte("b")}}}.appendTo(nil)
	for name, c := range map[string]struct {
		records []byte
		want    error
	}{
		"one large revision": {large, nil},
		"zeros":              {make([]byte, len(large)), errRecords},
		"cut short":          {large[:len(large)-1], errRecords},
		"with more after it": {sample.appendTo(bytes.Clone(large)), errRecords},
	} {
		file := must(pack(header{Lineage: "one", After: 7, Last: 8, Until: now}, c.records, seal.Recipients{}, nil))
		got, err := unpack(Segment{After: 7, Last: 8, Until: now, of: &origin{lineage: "one"}}, file)
		if !errors.Is(err, c.want) || err == nil && !bytes.Equal(got.revisions[0].appendTo(nil), large) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAValueThatNoSnapshotMayHoldIsNotReplayed(t *testing.T) {
	// The record's pages are never touched, so they take no memory.
	huge := Revision{Number: 8, Writes: []Write{{Record: make([]byte, maxRecord+1)}}}
	r := replayer{Replayed: Replayed{Point: Point{Revision: 7}}}
	if err := r.add(contents{Segment: Segment{After: 7, Last: 8}, revisions: []Revision{huge}}, 8); err == nil || !strings.Contains(err.Error(), "over 256 MiB") {
		t.Errorf("got %v", err)
	}
}
