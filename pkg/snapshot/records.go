package snapshot

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"go.etcd.io/etcd/api/v3/authpb"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/lease/leasepb"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

const (
	keyBucket     = "key"
	metaBucket    = "meta"
	membersBucket = "members"
	removedBucket = "members_removed"
	alarmBucket   = "alarm"

	// A revision is stored as main, '_', sub. A tombstone has an extra 't' at the end.
	revisionSize = 8 + 1 + 8
)

// etcdBuckets returns the top level, provided that it is etcd's.
func (w *walker) etcdBuckets() (map[string]bucket, error) {
	buckets, err := w.buckets()
	if err != nil {
		return nil, err
	}
	for _, name := range []string{keyBucket, metaBucket} {
		if _, ok := buckets[name]; !ok {
			return nil, fmt.Errorf("%w: the file is a bbolt database without etcd's %q bucket", ErrNotSnapshot, name)
		}
	}
	return buckets, nil
}

func decodeRevision(b []byte) (main int64, deleted bool, err error) {
	deleted = len(b) == revisionSize+1 && b[revisionSize] == 't'
	if len(b) != revisionSize && !deleted || b[8] != '_' || b[0] > 0x7f || b[9] > 0x7f {
		return 0, false, damaged("%.20x is not a revision", b)
	}
	return int64(binary.BigEndian.Uint64(b)), deleted, nil
}

func encodeRevision(main int64) []byte {
	b := make([]byte, revisionSize)
	binary.BigEndian.PutUint64(b, uint64(main))
	b[8] = '_'
	return b
}

func decodeKeyValue(record []byte) (key, value []byte, err error) {
	p, err := decodePair(record)
	return p.Key, p.Value, err
}

// decodePair reads an mvccpb.KeyValue in place; proto.Unmarshal would copy
// every value. The empty record of a revision bump gives an empty key.
func decodePair(record []byte) (p Pair, err error) {
	const keyField, valueField, leaseField = 1, 5, 6
	for b := record; len(b) > 0; {
		field, kind, n := protowire.ConsumeField(b)
		if n < 0 || !field.IsValid() {
			return Pair{}, damaged("a key's record does not decode")
		}
		if kind == protowire.BytesType {
			_, _, tag := protowire.ConsumeTag(b)
			switch content, _ := protowire.ConsumeBytes(b[tag:]); field {
			case keyField:
				p.Key = slices.Clip(content)
			case valueField:
				p.Value = slices.Clip(content)
			}
		} else if kind == protowire.VarintType && field == leaseField {
			_, _, tag := protowire.ConsumeTag(b)
			lease, _ := protowire.ConsumeVarint(b[tag:])
			p.Lease = int64(lease)
		}
		b = b[n:]
	}
	if len(p.Key) == 0 && len(record) > 0 {
		return Pair{}, damaged("a key's record has no key")
	}
	return p, nil
}

// facts holds what is read from all buckets except the key bucket.
type facts struct {
	compacted                      int64
	storageVersion, clusterVersion string
	members                        []Member
	alarms                         []string
	authEnabled                    bool
	access                         access
}

// revision is at least the compaction mark: compaction can remove the last record.
func (f *facts) revision(lastRecord int64) int64 { return max(1, lastRecord, f.compacted) }

// read also decodes the records that it has no use for, since a starting server
// panics on one that is broken.
func (f *facts) read(w *walker, name string, b bucket) error {
	return w.each(b, func(e element) error {
		if e.isBucket || !f.add(name, e.key, e.value) {
			return damaged("the record %.40q in the bucket %.40q does not decode", e.key, name)
		}
		return nil
	})
}

func (f *facts) add(bucket string, key, value []byte) (ok bool) {
	switch bucket {
	case membersBucket:
		return f.addMember(key, value)
	case removedBucket:
		_, err := strconv.ParseUint(string(key), 16, 64)
		return err == nil
	case alarmBucket:
		var alarm etcdserverpb.AlarmMember
		if proto.Unmarshal(key, &alarm) != nil {
			return false
		}
		if name := alarm.Alarm.String(); alarm.Alarm != etcdserverpb.AlarmType_NONE && !slices.Contains(f.alarms, name) {
			f.alarms = append(f.alarms, name)
		}
		return true
	case "lease":
		return proto.Unmarshal(value, &leasepb.Lease{}) == nil
	case "authUsers":
		user := &authpb.User{}
		f.access.users = append(f.access.users, user)
		return proto.Unmarshal(value, user) == nil
	case "authRoles":
		role := &authpb.Role{}
		f.access.roles = append(f.access.roles, role)
		return proto.Unmarshal(value, role) == nil
	}
	switch bucket + "/" + string(key) {
	case "meta/scheduledCompactRev", "meta/finishedCompactRev":
		revision, _, err := decodeRevision(value)
		f.compacted = max(f.compacted, revision)
		return err == nil
	case "meta/consistent_index", "meta/term", "auth/authRevision":
		return len(value) == 8
	case "meta/confState", "cluster/downgrade":
		return json.Valid(value)
	case "meta/storageVersion":
		f.storageVersion = majorMinor(value)
		return f.storageVersion != "" || len(value) == 0 // empty in mid-upgrade
	case "cluster/clusterVersion":
		f.clusterVersion = majorMinor(value)
		return f.clusterVersion != ""
	case "auth/authEnabled":
		f.authEnabled = bytes.Equal(value, []byte{1})
	}
	return true
}

func (f *facts) addMember(key, value []byte) (ok bool) {
	var m struct {
		Name      string
		PeerURLs  []string
		IsLearner bool
	}
	id, err := strconv.ParseUint(string(key), 16, 64)
	if err != nil || json.Unmarshal(value, &m) != nil {
		return false
	}
	f.members = append(f.members, Member{ID: strconv.FormatUint(id, 16), Name: m.Name, PeerURLs: m.PeerURLs, Learner: m.IsLearner})
	return true
}

func (f *facts) sortedMembers() []Member {
	members := append([]Member{}, f.members...)
	slices.SortStableFunc(members, func(a, b Member) int { return cmp.Compare(a.Name, b.Name) })
	return members
}

var versionPattern = regexp.MustCompile(`^(\d+\.\d+)\.\d+`)

func majorMinor(version []byte) string {
	if m := versionPattern.FindSubmatch(version); m != nil {
		return string(m[1])
	}
	return ""
}
