package simulation

import (
	"context"
	"crypto/sha256"
	"hash/crc32"
	"slices"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/test/bufconn"
)

// etcdServer is a member's client port.
type etcdServer struct {
	pb.UnimplementedKVServer
	pb.UnimplementedClusterServer
	pb.UnimplementedMaintenanceServer
	pb.UnimplementedLeaseServer
	server   *grpc.Server
	listener *bufconn.Listener
}

func (m *member) listen() *bufconn.Listener {
	if m.server == nil {
		m.server, m.listener = grpc.NewServer(grpc.Creds(credentials.NewTLS(m.host.etcdTLS)), grpc.UnaryInterceptor(m.intercept)), bufconn.Listen(bufferSize)
		pb.RegisterKVServer(m.server, m)
		pb.RegisterClusterServer(m.server, m)
		pb.RegisterMaintenanceServer(m.server, m)
		pb.RegisterLeaseServer(m.server, m)
		go func() { _ = m.server.Serve(m.listener) }()
	}
	return m.listener
}

func (m *member) close() {
	if m.server != nil {
		_ = m.listener.Close()
		go m.server.Stop()
	}
}

// intercept gives each request the world's lock. A fault may strike once a change is made, before its reply is sent.
func (m *member) intercept(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	m.host.mu.Lock()
	defer m.host.mu.Unlock()
	if m.host.member != m {
		return nil, rpctypes.ErrGRPCStopped
	}
	before := m.index
	reply, err := handle(ctx, request)
	if _, isRead := request.(*pb.RangeRequest); m.index != before && !isRead {
		m.host.reachInAllSessions()
	}
	return reply, err
}

func (m *member) header() *pb.ResponseHeader {
	return &pb.ResponseHeader{ClusterId: m.clusterID, MemberId: m.id, Revision: m.revision, RaftTerm: m.term()}
}

// throughLeader runs what needs a quorum, and then brings this member up to date.
func (m *member) throughLeader(do func(leader *member) error) error {
	leader := m.ownLeader()
	if leader == nil {
		return rpctypes.ErrGRPCNoLeader
	}
	defer m.catchUp(leader)
	return do(leader)
}

func (m *member) Status(context.Context, *pb.StatusRequest) (*pb.StatusResponse, error) {
	size := int64(len(m.db.data))
	status := &pb.StatusResponse{Header: m.header(), Version: etcdVersion, DbSize: size, DbSizeInUse: size, IsLearner: m.isLearner()}
	if leader := m.ownLeader(); leader != nil {
		status.Leader = leader.id
	}
	return status, nil
}

// Range knows only the present revision.
func (m *member) Range(_ context.Context, request *pb.RangeRequest) (*pb.RangeResponse, error) {
	if !request.Serializable {
		if err := m.throughLeader(func(*member) error { return nil }); err != nil {
			return nil, err
		}
	}
	pairs := m.between(string(request.Key), string(request.RangeEnd))
	reply := &pb.RangeResponse{Header: m.header(), Count: int64(len(pairs))}
	if reply.More = request.Limit > 0 && reply.Count > request.Limit; reply.More {
		pairs = pairs[:request.Limit]
	}
	if !request.CountOnly {
		reply.Kvs = pairs
	}
	return reply, nil
}

func (c contents) between(first, end string) (pairs []*mvccpb.KeyValue) {
	for key, pair := range c.keys {
		if key == first || key > first && (key < end || end == "\x00") {
			pairs = append(pairs, pair)
		}
	}
	slices.SortFunc(pairs, func(a, b *mvccpb.KeyValue) int { return slices.Compare(a.Key, b.Key) })
	return pairs
}

// Txn takes only reads.
func (m *member) Txn(ctx context.Context, request *pb.TxnRequest) (*pb.TxnResponse, error) {
	reply := &pb.TxnResponse{Header: m.header(), Succeeded: true}
	for _, operation := range request.Success {
		found, err := m.Range(ctx, operation.GetRequestRange())
		if err != nil {
			return nil, err
		}
		reply.Responses = append(reply.Responses, &pb.ResponseOp{Response: &pb.ResponseOp_ResponseRange{ResponseRange: found}})
	}
	return reply, nil
}

// HashKV covers the client's keys, which are written once each.
func (m *member) HashKV(_ context.Context, request *pb.HashKVRequest) (*pb.HashKVResponse, error) {
	if leader := m.ownLeader(); leader != nil {
		m.catchUp(leader)
	}
	reply := &pb.HashKVResponse{Header: m.header()}
	for key, pair := range m.keys {
		if strings.HasPrefix(key, m.host.clientKey("")) && (request.Revision == 0 || pair.ModRevision <= request.Revision) {
			reply.Hash += crc32.ChecksumIEEE(pair.Key) ^ uint32(pair.ModRevision)
		}
	}
	return reply, nil
}

func (m *member) Snapshot(_ *pb.SnapshotRequest, stream pb.Maintenance_SnapshotServer) error {
	m.host.mu.Lock()
	file := must(m.database())
	m.host.mu.Unlock()
	sum := sha256.Sum256(file)
	return stream.Send(&pb.SnapshotResponse{Blob: append(file, sum[:]...)})
}

func (m *member) LeaseGrant(context.Context, *pb.LeaseGrantRequest) (*pb.LeaseGrantResponse, error) {
	return &pb.LeaseGrantResponse{Header: m.header(), ID: 1}, m.throughLeader(func(*member) error { return nil })
}

func (m *member) LeaseRevoke(context.Context, *pb.LeaseRevokeRequest) (*pb.LeaseRevokeResponse, error) {
	return &pb.LeaseRevokeResponse{Header: m.header()}, m.throughLeader(func(*member) error { return nil })
}

func (m *member) MoveLeader(_ context.Context, request *pb.MoveLeaderRequest) (*pb.MoveLeaderResponse, error) {
	return &pb.MoveLeaderResponse{Header: m.header()}, m.throughLeader(func(leader *member) error {
		for _, next := range leader.fellows() {
			if next.id == request.TargetID {
				next.catchUp(leader)
				m.host.elected = next
			}
		}
		return nil
	})
}

func (m *member) MemberList(context.Context, *pb.MemberListRequest) (*pb.MemberListResponse, error) {
	reply := &pb.MemberListResponse{Header: m.header()}
	for _, p := range m.peers {
		reply.Members = append(reply.Members, &pb.Member{ID: p.ID, Name: p.Name, PeerURLs: p.PeerURLs, IsLearner: p.IsLearner})
	}
	return reply, nil
}

func (m *member) MemberAdd(_ context.Context, request *pb.MemberAddRequest) (*pb.MemberAddResponse, error) {
	return &pb.MemberAddResponse{Header: m.header()}, m.throughLeader(func(leader *member) error {
		return leader.addPeer(peer{PeerURLs: request.PeerURLs, IsLearner: request.IsLearner})
	})
}

func (m *member) addPeer(added peer) error {
	if slices.ContainsFunc(m.peers, func(p peer) bool { return slices.Equal(p.PeerURLs, added.PeerURLs) }) {
		return rpctypes.ErrGRPCPeerURLExist
	}
	added.ID = m.host.random.Uint64()
	m.changeMembers(append(slices.Clone(m.peers), added))
	return nil
}

func (m *member) MemberRemove(_ context.Context, request *pb.MemberRemoveRequest) (*pb.MemberRemoveResponse, error) {
	return &pb.MemberRemoveResponse{Header: m.header()}, m.throughLeader(func(leader *member) error {
		if leader.peer(request.ID) == nil {
			return rpctypes.ErrGRPCMemberNotFound
		}
		leader.changeMembers(slices.DeleteFunc(slices.Clone(leader.peers), func(p peer) bool { return p.ID == request.ID }))
		return nil
	})
}

func (m *member) MemberPromote(_ context.Context, request *pb.MemberPromoteRequest) (*pb.MemberPromoteResponse, error) {
	return &pb.MemberPromoteResponse{Header: m.header()}, m.throughLeader(func(leader *member) error { return leader.promote(request.ID) })
}

func (m *member) promote(id uint64) error {
	changed := contents{peers: slices.Clone(m.peers)}
	switch learner := changed.peer(id); {
	case learner == nil:
		return rpctypes.ErrGRPCMemberNotFound
	case !learner.IsLearner:
		return rpctypes.ErrGRPCMemberNotLearner
	case !slices.ContainsFunc(m.fellows(), func(other *member) bool { return other.id == id }):
		return rpctypes.ErrGRPCLearnerNotReady
	default:
		learner.IsLearner = false
	}
	m.changeMembers(changed.peers)
	return nil
}
