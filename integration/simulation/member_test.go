package simulation

import (
	"bytes"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/raft/v3/raftpb"
)

const (
	dataDir       = "/var/lib/etcd"
	databaseFile  = dataDir + "/member/snap/db"
	firstWAL      = "0000000000000000-0000000000000000.wal"
	archivePrefix = "member-removed-archive-"
)

// member is a running etcd. Its database is written only when the members change, so it is always far behind its WAL (invariant 13).
type member struct {
	host *host
	*writeAheadLog
	contents
	db *inode
	etcdServer
}

func (h *host) walDir() string {
	if h.hasWALDir {
		return "/var/lib/etcd-wal/wal"
	}
	return dataDir + "/member/wal"
}

// openData does what etcd does with whatever is in its data directory. It leaves the task waiting, serving or ended.
func (h *host) openData(t *task) {
	walFile, db := h.disk.find(path.Join(h.walDir(), firstWAL)), h.disk.find(databaseFile)
	if walFile == nil && db == nil {
		h.startEmpty(t)
		return
	}
	if len(walFile.content()) == 0 || len(db.content()) == 0 {
		h.violated("invariant 5: etcd on %s has started on incomplete data", h.name)
		h.end(t)
		return
	}
	m := &member{host: h, db: db}
	if err := m.load(walFile); err != nil {
		if !h.damaged[walFile] {
			h.violated("invariant 5: etcd on %s has started on data that a run has spoilt: %v", h.name, err)
		}
		h.end(t)
		return
	}
	h.serve(m)
}

func (m *member) load(walFile *inode) (err error) {
	if m.writeAheadLog, err = openWAL(walFile); err != nil {
		return err
	}
	if m.contents, err = readDatabase(m.db.data); err != nil {
		return err
	}
	if last := m.start.GetIndex() + uint64(len(m.entries)); m.index < m.start.GetIndex() || m.index > last {
		return fmt.Errorf("the database is at entry %d, and the WAL has %d to %d", m.index, m.start.GetIndex(), last)
	}
	if m.peer(m.id) == nil {
		return fmt.Errorf("the database does not list the WAL's member %x", m.id)
	}
	for _, e := range m.entries[m.index-m.start.GetIndex():] {
		if err := m.apply(e); err != nil {
			return err
		}
	}
	return nil
}

func (h *host) serve(m *member) {
	h.log("etcd on %s serves cluster %x from revision %d", h.name, m.clusterID, m.revision)
	h.judgeStart(m)
	h.member = m
}

// startEmpty joins the cluster that expects this host. OpenShift's pod waits for that, and any other etcd needs a flag.
func (h *host) startEmpty(t *task) {
	if h.platform != openShift && !bytes.Contains(t.settings, []byte("initial-cluster-state=existing")) {
		h.violated("invariant 5: etcd on %s has no data, and founds a cluster of its own", h.name)
		h.end(t)
		return
	}
	leader, at := h.leader(), -1
	if leader != nil {
		at = slices.IndexFunc(leader.peers, func(p peer) bool { return p.PeerURLs[0] == h.url(peerPort) && p.Name == "" })
	}
	if at < 0 {
		if h.platform != openShift {
			h.end(t)
		}
		return
	}
	peers := slices.Clone(leader.peers)
	peers[at].Name = h.memberName()
	leader.changeMembers(peers)

	h.disk.removeAll(h.walDir()) // etcd does this, with anything that a run has left in there.
	m := &member{host: h, db: h.disk.install(databaseFile, leader.db.data), contents: must(readDatabase(leader.db.data))}
	m.writeAheadLog = &writeAheadLog{file: h.disk.install(path.Join(h.walDir(), firstWAL), nil), id: peers[at].ID, clusterID: leader.clusterID, start: leader.start}
	m.writeHeader()
	for _, e := range leader.entries {
		m.add(e)
	}
	h.serve(m)
}

func (h *host) memberName() string {
	if h.platform == kubespray {
		return strings.Replace(h.name, "master-", "etcd", 1)
	}
	return h.name
}

func (c contents) peer(id uint64) *peer {
	if i := slices.IndexFunc(c.peers, func(p peer) bool { return p.ID == id }); i >= 0 {
		return &c.peers[i]
	}
	return nil
}

func (m *member) term() uint64 {
	if len(m.entries) == 0 {
		return m.start.GetTerm()
	}
	return m.entries[len(m.entries)-1].GetTerm()
}

func (m *member) isLearner() bool { return m.peer(m.id) != nil && m.peer(m.id).IsLearner }

// fellows returns the running members that are in m's list, with m itself.
func (m *member) fellows() (members []*member) {
	for _, h := range m.host.hosts {
		if h.member != nil && h.member.clusterID == m.clusterID && m.peer(h.member.id) != nil {
			members = append(members, h.member)
		}
	}
	return members
}

func (m *member) isMajority(members []*member) bool {
	voters, votes := 0, 0
	for _, p := range m.peers {
		if !p.IsLearner {
			voters++
			if slices.ContainsFunc(members, func(other *member) bool { return other.id == p.ID }) {
				votes++
			}
		}
	}
	return 2*votes > voters
}

// leader returns the leader, as long as it has a majority.
func (w *world) leader() *member {
	if m := w.elected; m != nil && m.host.member == m && m.isMajority(m.fellows()) {
		return m
	}
	return nil
}

// ownLeader is nil unless the member follows a leader.
func (m *member) ownLeader() *member {
	if leader := m.host.leader(); leader != nil && slices.Contains(leader.fellows(), m) {
		return leader
	}
	return nil
}

// tickRaft elects the member with the longest log, and ends one that has been removed.
func (w *world) tickRaft() {
	if leader := w.leader(); leader != nil {
		for _, h := range w.hosts {
			if m := h.member; m != nil && m.clusterID == leader.clusterID && leader.peer(m.id) == nil {
				h.end(h.running["etcd"])
			}
		}
		return
	}
	for _, h := range w.hosts {
		m := h.member
		if m == nil || m.isLearner() || !m.isMajority(m.fellows()) || slices.ContainsFunc(m.fellows(), func(other *member) bool { return other.index > m.index }) {
			continue
		}
		w.log("%s is the leader", h.name)
		w.elected = m
		m.replicate(&raftpb.Entry{Term: new(m.term() + 1)})
		return
	}
}

// replicate gives an entry to a majority at least. The world's laggard gets it late if it is not needed for that.
func (m *member) replicate(e *raftpb.Entry) {
	e.Index = new(m.index + 1)
	followers := m.fellows()
	quick := slices.DeleteFunc(slices.Clone(followers), func(f *member) bool { return f != m && f.host == m.host.laggard && time.Now().Unix()%4 != 0 })
	if m.isMajority(quick) && e.GetType() == raftpb.EntryNormal {
		followers = quick
	}
	m.take(e)
	for _, follower := range followers {
		follower.catchUp(m)
	}
}

func (m *member) catchUp(leader *member) {
	for _, e := range leader.entries[len(m.entries):] {
		m.take(e)
	}
}

func (m *member) take(e *raftpb.Entry) {
	m.add(e)
	if err := m.apply(e); err != nil {
		panic(err)
	}
	if e.GetType() == raftpb.EntryConfChange && m.peer(m.id) != nil {
		m.db.data = must(m.database())
		m.db.syncedData = m.db.data
	}
}

func (m *member) changeMembers(peers []peer) {
	m.replicate(&raftpb.Entry{Term: new(m.term()), Type: new(raftpb.EntryConfChange), Data: toJSON(peers)})
}

// put writes a key through the leader, or with nil deletes it.
func (m *member) put(key string, value []byte) {
	request := &etcdserverpb.InternalRaftRequest{Header: &etcdserverpb.RequestHeader{ID: m.index}}
	if value == nil {
		request.DeleteRange = &etcdserverpb.DeleteRangeRequest{Key: []byte(key)}
	} else {
		request.Put = &etcdserverpb.PutRequest{Key: []byte(key), Value: value}
	}
	m.replicate(&raftpb.Entry{Term: new(m.term()), Data: marshal(request)})
}
