package simulation

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"slices"
	"strconv"

	bolt "go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/etcd/server/v3/storage/wal/walpb"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

// The simulated members keep etcd's real files, since the product builds, reads and replays those with etcd's libraries.

// peer is an entry of a member list, as the database has it.
type peer struct {
	ID        uint64   `json:"id"`
	PeerURLs  []string `json:"peerURLs"`
	Name      string   `json:"name,omitempty"`
	IsLearner bool     `json:"isLearner,omitempty"`
}

// contents is what a member holds once it has applied the entries up to index.
type contents struct {
	keys     map[string]*mvccpb.KeyValue
	revision int64
	peers    []peer
	index    uint64
}

func withDatabase(file []byte, use func(*bolt.DB) error) ([]byte, error) {
	temporary, err := os.CreateTemp("", "database")
	if err != nil {
		return nil, err
	}
	defer os.Remove(temporary.Name())
	_, err = temporary.Write(file)
	if err = errors.Join(err, temporary.Close()); err != nil {
		return nil, err
	}
	db, err := bolt.Open(temporary.Name(), 0o600, &bolt.Options{NoSync: true, NoGrowSync: true, NoFreelistSync: true})
	if err != nil {
		return nil, err
	}
	db.AllocSize = 0
	if err := errors.Join(use(db), db.Close()); err != nil {
		return nil, err
	}
	return os.ReadFile(temporary.Name())
}

func readDatabase(file []byte) (c contents, err error) {
	c.keys = map[string]*mvccpb.KeyValue{}
	_, err = withDatabase(file, func(db *bolt.DB) error {
		return db.View(func(tx *bolt.Tx) error {
			c.index = binary.BigEndian.Uint64(tx.Bucket([]byte("meta")).Get([]byte("consistent_index")))
			return errors.Join(tx.Bucket([]byte("key")).ForEach(c.addRevision), tx.Bucket([]byte("members")).ForEach(func(_, value []byte) error {
				c.peers = append(c.peers, peer{})
				return json.Unmarshal(value, &c.peers[len(c.peers)-1])
			}))
		})
	})
	return c, err
}

func (c *contents) addRevision(revision, value []byte) error {
	c.revision = int64(binary.BigEndian.Uint64(revision))
	pair := &mvccpb.KeyValue{}
	err := proto.Unmarshal(value, pair)
	if isTombstone := revision[len(revision)-1] == 't' && len(revision) > 17; isTombstone {
		delete(c.keys, string(pair.Key))
	} else if len(pair.Key) > 0 {
		c.keys[string(pair.Key)] = pair
	}
	return err
}

func encodeRevision(main int64, sub int) []byte {
	return binary.BigEndian.AppendUint64(append(binary.BigEndian.AppendUint64(nil, uint64(main)), '_'), uint64(sub))
}

// database returns a file with no old revisions, as after a compaction.
func (c contents) database() ([]byte, error) {
	buckets := map[string]map[string][]byte{
		"key": {string(encodeRevision(c.revision, 0)): {}}, "members": {}, "cluster": {"clusterVersion": []byte("3.6.0")},
		"members_removed": {}, "lease": {}, "alarm": {}, "auth": {}, "authUsers": {}, "authRoles": {},
		"meta": {
			"consistent_index": binary.BigEndian.AppendUint64(nil, c.index), "term": binary.BigEndian.AppendUint64(nil, 1),
			"confState": []byte("{}"), "storageVersion": []byte("3.6.0"),
			"scheduledCompactRev": encodeRevision(c.revision, 0), "finishedCompactRev": encodeRevision(c.revision, 0),
		},
	}
	for _, key := range slices.Sorted(maps.Keys(c.keys)) {
		revision := encodeRevision(c.keys[key].ModRevision, 0)
		for sub := 1; len(buckets["key"][string(revision)]) > 0; sub++ {
			revision = encodeRevision(c.keys[key].ModRevision, sub)
		}
		buckets["key"][string(revision)] = marshal(c.keys[key])
	}
	for _, p := range c.peers {
		buckets["members"][strconv.FormatUint(p.ID, 16)] = toJSON(p)
	}
	return withDatabase(nil, func(db *bolt.DB) error {
		return db.Update(func(tx *bolt.Tx) error {
			for name, pairs := range buckets {
				bucket, err := tx.CreateBucket([]byte(name))
				for key, value := range pairs {
					err = errors.Join(err, bucket.Put([]byte(key), value))
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
	})
}

// apply takes the entry after index. A change of members carries the whole new list.
func (c *contents) apply(e *raftpb.Entry) error {
	c.index = e.GetIndex()
	if e.GetType() == raftpb.EntryConfChange {
		c.peers = nil
		return json.Unmarshal(e.Data, &c.peers)
	}
	var request etcdserverpb.InternalRaftRequest
	err := proto.Unmarshal(e.Data, &request)
	if put := request.Put; put != nil {
		c.revision++
		pair := &mvccpb.KeyValue{Key: put.Key, Value: put.Value, CreateRevision: c.revision, ModRevision: c.revision, Version: 1}
		if old := c.keys[string(put.Key)]; old != nil {
			pair.CreateRevision, pair.Version = old.CreateRevision, old.Version+1
		}
		c.keys[string(put.Key)] = pair
	} else if key := string(request.GetDeleteRange().GetKey()); c.keys[key] != nil {
		c.revision++
		delete(c.keys, key)
	}
	return err
}

// writeAheadLog is one WAL file.
type writeAheadLog struct {
	file          *inode
	checksum      uint32
	id, clusterID uint64
	// start is the snapshot that the entries follow.
	start   *walpb.Snapshot
	entries []*raftpb.Entry
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (l *writeAheadLog) write(kind int64, message proto.Message) {
	record := &walpb.Record{Type: &kind}
	if message != nil {
		record.Data = marshal(message)
	}
	l.checksum = crc32.Update(l.checksum, castagnoli, record.Data)
	record.Crc = &l.checksum
	data := marshal(record)
	length, padding := uint64(len(data)), -len(data)&7
	if padding > 0 {
		length |= uint64(0x80|padding) << 56
	}
	l.file.data = append(append(binary.LittleEndian.AppendUint64(l.file.data, length), data...), make([]byte, padding)...)
	l.file.syncedData = l.file.data
}

func (l *writeAheadLog) writeHeader() {
	l.write(wal.CrcType, nil)
	l.write(wal.MetadataType, &etcdserverpb.Metadata{NodeID: &l.id, ClusterID: &l.clusterID})
	l.write(wal.SnapshotType, l.start)
	l.write(wal.StateType, &raftpb.HardState{Term: l.start.Term, Commit: l.start.Index})
}

// add records the entry before as committed. A member learns only later that an entry is.
func (l *writeAheadLog) add(e *raftpb.Entry) {
	l.entries = append(l.entries, e)
	l.write(wal.EntryType, e)
	l.write(wal.StateType, &raftpb.HardState{Term: e.Term, Commit: new(e.GetIndex() - 1)})
}

// openWAL leaves the file ready for more records.
func openWAL(file *inode) (*writeAheadLog, error) {
	l, rest := &writeAheadLog{file: file}, file.data
	for len(rest) >= 8 && binary.LittleEndian.Uint64(rest) != 0 {
		length := binary.LittleEndian.Uint64(rest) &^ (0xff << 56)
		var record walpb.Record
		if length > uint64(len(rest)-8) || proto.Unmarshal(rest[8:8+length], &record) != nil {
			return nil, fmt.Errorf("the WAL is damaged at byte %d", len(file.data)-len(rest))
		}
		if err := l.read(&record); err != nil {
			return nil, err
		}
		rest = rest[min(8+(length+7)&^7, uint64(len(rest))):]
	}
	if l.start == nil {
		return nil, errors.New("the WAL has no snapshot")
	}
	// etcd would write over the zeros that follow, and dropping them here must not count as an unsynced write.
	isSynced := bytes.Equal(file.data, file.syncedData)
	if file.data = bytes.Clone(file.data[:len(file.data)-len(rest)]); isSynced {
		file.syncedData = file.data
	}
	return l, nil
}

func (l *writeAheadLog) read(record *walpb.Record) (err error) {
	switch l.checksum = record.GetCrc(); record.GetType() {
	case wal.MetadataType:
		var metadata etcdserverpb.Metadata
		err = proto.Unmarshal(record.Data, &metadata)
		l.id, l.clusterID = metadata.GetNodeID(), metadata.GetClusterID()
	case wal.SnapshotType:
		l.start, l.entries = &walpb.Snapshot{}, nil
		err = proto.Unmarshal(record.Data, l.start)
	case wal.EntryType:
		l.entries = append(l.entries, &raftpb.Entry{})
		err = proto.Unmarshal(record.Data, l.entries[len(l.entries)-1])
	}
	return err
}

func marshal(message proto.Message) []byte { return must(proto.Marshal(message)) }

func toJSON(value any) []byte { return must(json.Marshal(value)) }

// must is for what only a mistake in the simulation itself can make fail.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
