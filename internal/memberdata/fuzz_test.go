package memberdata

import (
	"bytes"
	"os"
	"testing"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"google.golang.org/protobuf/proto"
)

// The log has an entry for each byte of data, and then one byte of its file is spoiled.
func FuzzDamageNeverInventsAnEntry(f *testing.F) {
	f.Add([]byte("abc"), uint16(0), byte(0))
	f.Add([]byte("abcdef"), uint16(150), byte(0x80))
	size := wal.SegmentSizeBytes
	wal.SegmentSizeBytes = 8 << 10 // Each run would allocate 64 MB.
	f.Cleanup(func() { wal.SegmentSizeBytes = size })
	f.Fuzz(func(t *testing.T, data []byte, at uint16, flip byte) {
		m := newMember(t)
		data = data[:min(len(data), 8)]
		for i := range data {
			m.append(1, uint64(i+1), uint64(i), data[i:])
		}
		path := m.walFiles()[0]
		file := must(os.ReadFile(path))
		file[int(at)%min(len(file), 1024)] ^= flip
		check(t, os.WriteFile(path, file, 0o600))

		l, err := readWAL(t.Context(), m.dir, 0)
		if flip == 0 && (err != nil || len(l.entries) != len(data)) {
			t.Fatalf("a valid WAL reads as %+v, %v", l, err)
		}
		entries := must(readDamagedWAL(t.Context(), m.dir, 0)).entries
		if err == nil && l.continues(0) == nil {
			entries = append(entries, l.entries...)
		}
		for _, e := range entries {
			if i := int(e.GetIndex()) - 1; i >= len(data) || !bytes.Equal(e.Data, data[i:]) {
				t.Errorf("entry %d was never written: %v", i+1, e)
			}
		}
	})
}

// A write that is taken for a v2 request would be dropped.
func FuzzIsV2(f *testing.F) {
	f.Add(uint64(2), []byte("\x12\x03PUT"))
	f.Fuzz(func(t *testing.T, id uint64, value []byte) {
		put := must(proto.Marshal(&etcdserverpb.InternalRaftRequest{ID: id, Put: &etcdserverpb.PutRequest{Key: value, Value: value}}))
		if isV2(put) {
			t.Errorf("%q is a v3 request", put)
		}
		if v2 := append([]byte("\x08\x01\x12\x03PUT"), value...); !isV2(v2) {
			t.Errorf("%q is a v2 request", v2)
		}
	})
}
