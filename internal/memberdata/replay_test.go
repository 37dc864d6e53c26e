package memberdata

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	bolt "go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/etcd/server/v3/storage/wal/walpb"
	"go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"
)

// member is a directory written by hand, for states that a kill seldom hits.
type member struct {
	*testing.T
	dir string
	log *wal.WAL
}

func newMember(t *testing.T) member {
	m := member{T: t, dir: t.TempDir()}
	check(t, os.Mkdir(filepath.Join(m.dir, "snap"), 0o700))
	m.database("db", 0)
	metadata := must(proto.Marshal(&etcdserverpb.Metadata{NodeID: new(uint64(1)), ClusterID: new(uint64(0xabc))}))
	m.log = must(wal.Create(zap.NewNop(), filepath.Join(m.dir, "wal"), metadata))
	t.Cleanup(func() { check(t, m.log.Close()) })
	return m
}

// database writes an empty one, as from etcd 3.4, that has applied the given entry.
func (m member) database(name string, applied uint64) {
	db := must(bolt.Open(filepath.Join(m.dir, "snap", name), 0o600, nil))
	check(m.T, db.Update(func(tx *bolt.Tx) error {
		must(tx.CreateBucketIfNotExists([]byte("key")))
		return errors.Join(
			must(tx.CreateBucketIfNotExists([]byte("cluster"))).Put([]byte("clusterVersion"), []byte("3.4.0")),
			must(tx.CreateBucketIfNotExists([]byte("meta"))).Put([]byte("consistent_index"), binary.BigEndian.AppendUint64(nil, applied)))
	}))
	check(m.T, db.Close())
}

func (m member) append(term, index, commit uint64, data []byte) {
	check(m.T, m.log.Save(&raftpb.HardState{Term: &term, Commit: &commit}, []*raftpb.Entry{{Term: &term, Index: &index, Data: data}}))
}

// put logs one write for each letter, from the entry index on.
func (m member) put(term, index, commit uint64, letters string) {
	for i, key := range []byte(letters) {
		put := &etcdserverpb.PutRequest{Key: []byte{key}, Value: bytes.Repeat([]byte{key}, 60<<10)}
		m.append(term, index+uint64(i), commit, must(proto.Marshal(&etcdserverpb.InternalRaftRequest{ID: 1, Put: put})))
	}
}

func (m member) snapshot(term, index uint64) {
	check(m.T, m.log.SaveSnapshot(&walpb.Snapshot{Term: &term, Index: &index, ConfState: &raftpb.ConfState{Voters: []uint64{1}}}))
}

func (m member) commit(term, index uint64) {
	check(m.T, m.log.Save(&raftpb.HardState{Term: &term, Commit: &index}, nil))
}

func (m member) walFiles() []string { return must(filepath.Glob(filepath.Join(m.dir, "wal", "*.wal"))) }

// spoil edits a log file from the middle of the given key's value on.
func (m member) spoil(key byte, edit func(rest []byte)) {
	for _, path := range m.walFiles() {
		data := must(os.ReadFile(path))
		if at := bytes.Index(data, bytes.Repeat([]byte{key}, 100)); at >= 0 {
			edit(data[at+5000:])
			check(m.T, os.WriteFile(path, data, 0o600))
			return
		}
	}
	m.Fatalf("%c is not in the WAL", key)
}

func TestReplayAndPosition(t *testing.T) {
	for name, c := range map[string]struct {
		write               func(member)
		keys                string
		term, index, commit uint64
	}{
		"entries past the commit index": {func(m member) { m.put(2, 1, 1, "abc") }, "abc", 2, 3, 1},
		"several files":                 {func(m member) { m.put(2, 1, 1, "abcdefghijkl") }, "abcdefghijkl", 2, 12, 1},
		"entries already applied":       {func(m member) { m.put(2, 1, 1, "abc"); m.database("db", 2) }, "c", 2, 3, 1},
		"nothing to apply":              {func(m member) { m.put(2, 1, 1, "a"); m.database("db", 1) }, "", 2, 1, 1},
		"entries overwritten":           {func(m member) { m.put(2, 1, 1, "abc"); m.put(3, 2, 1, "x") }, "ax", 3, 2, 1},
		"a torn end":                    {func(m member) { m.put(2, 1, 1, "abc"); m.spoil('c', func(b []byte) { clear(b) }) }, "ab", 2, 2, 1},
		"a v2 request": {func(m member) {
			m.append(2, 1, 1, []byte("\x08\x01\x12\x03PUT\x1a\x0a/0/version\x22\x053.7.0"))
			m.put(2, 2, 1, "a")
		}, "a", 2, 2, 1},
		"the leader's snapshot, not yet in place": {func(m member) {
			m.put(2, 1, 1, "ab")
			m.snapshot(3, 16)
			m.database("0000000000000010.snap.db", 16)
			m.put(3, 17, 16, "x")
		}, "x", 3, 17, 16},
		"the leader's snapshot over a longer WAL": {func(m member) {
			m.put(2, 1, 1, "abcd")
			m.snapshot(3, 2)
			m.commit(3, 2)
			m.database("db", 2)
		}, "", 3, 2, 2},
		"a snapshot never committed": {func(m member) { m.put(2, 1, 1, "ab"); m.snapshot(3, 16) }, "ab", 2, 2, 1},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMember(t)
			c.write(m)
			if got, want := must(ReadPosition(m.dir)), (Position{c.term, c.index, c.commit, "abc"}); got != want {
				t.Errorf("position %+v, want %+v", got, want)
			}
			before := must(os.ReadFile(filepath.Join(m.dir, "snap", "db")))
			keys, info := replayed(t, m.dir)
			if got := strings.Join(slices.Sorted(maps.Keys(keys)), ""); got != c.keys || info.EtcdVersion != "3.4" {
				t.Errorf("keys %q from etcd %s, want %q from 3.4", got, info.EtcdVersion, c.keys)
			}
			if !bytes.Equal(before, must(os.ReadFile(filepath.Join(m.dir, "snap", "db")))) {
				t.Error("the member's database changed")
			}
		})
	}
}

func TestReplayRefusesDamage(t *testing.T) {
	hole := func(b []byte) { clear(b[:2048]) }
	for want, damage := range map[string]func(member){
		"crc mismatch":               func(m member) { m.spoil('b', func(b []byte) { b[0]++ }) },
		"is truncated":               func(m member) { m.spoil('b', hole) },
		"damaged after entry 12":     func(m member) { m.put(2, 13, 1, "yz"); m.spoil('y', hole); m.database("db", 13) },
		"does not continue":          func(m member) { check(m.T, os.Remove(m.walFiles()[1])) },
		"lacks entry 1":              func(m member) { check(m.T, os.Remove(m.walFiles()[0])) },
		"20 was committed":           func(m member) { m.commit(3, 20) },
		"older than the WAL's":       func(m member) { m.snapshot(2, 1) },
		"entry 13 cannot be decoded": func(m member) { m.append(2, 13, 1, []byte{0xff}) },
		"not implemented":            func(m member) { m.append(2, 13, 1, []byte{0x08, 0x01}) }, // etcd panics
		"database: cut short":        func(m member) { check(m.T, os.Truncate(filepath.Join(m.dir, "snap", "db"), 9000)) },
		"from its first record": func(m member) {
			for _, path := range m.walFiles()[1:] {
				check(m.T, os.Remove(path))
			}
			check(m.T, os.WriteFile(m.walFiles()[0], []byte("\x00\x00\x00\x00\x00\x00\x00\x00 and then noise"), 0o600))
		},
		"has no WAL": func(m member) {
			for _, path := range m.walFiles() {
				check(m.T, os.Remove(path))
			}
		},
	} {
		t.Run(want, func(t *testing.T) {
			dst := filepath.Join(t.TempDir(), "out")
			m := newMember(t)
			m.put(2, 1, 1, "abcdefghijkl")
			damage(m)
			if _, err := Replay(t.Context(), m.dir, dst); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v", err)
			}
			if _, err := os.Stat(dst); err == nil {
				t.Error("the output was left behind")
			}
		})
	}
}

func TestReplayStopsWhenCancelledAndNeverOverwrites(t *testing.T) {
	m := newMember(t)
	m.put(2, 1, 1, "a")
	dst := filepath.Join(t.TempDir(), "out")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Replay(ctx, m.dir, dst); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	check(t, os.WriteFile(dst, []byte("kept"), 0o600))
	if _, err := Replay(t.Context(), m.dir, dst); !errors.Is(err, os.ErrExist) || string(must(os.ReadFile(dst))) != "kept" {
		t.Errorf("got %v", err)
	}
}
