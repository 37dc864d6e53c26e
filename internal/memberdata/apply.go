package memberdata

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/auth"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3alarm"
	"go.etcd.io/etcd/server/v3/etcdserver/apply"
	"go.etcd.io/etcd/server/v3/lease"
	"go.etcd.io/etcd/server/v3/storage/backend"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"
	"golang.org/x/crypto/bcrypt"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// applyEntries runs etcd's own state machine without the server around it, so
// each entry has the outcome it had there, permissions and alarms included.
//
// Nothing is closed by defer: after a panic a lock may be held, and Close would hang.
func applyEntries(ctx context.Context, lg *zap.Logger, path string, entries []*raftpb.Entry) error {
	tokens, err := auth.NewTokenProvider(lg, "", nil, 0)
	if err != nil {
		return err
	}
	config := backend.DefaultBackendConfig(lg)
	config.Path = path
	config.UnsafeNoFsync = true // the caller syncs once, at the end
	// The memory map grows with the file. The default of 10 GiB only helps a server's concurrent readers, and ulimit -v
	// may not allow it.
	config.MmapSize = 0
	be := backend.New(config)
	alarms, err := v3alarm.NewAlarmStore(lg, schema.NewAlarmBackend(lg, be))
	if err != nil {
		return errors.Join(err, be.Close())
	}
	cluster := membership.NewCluster(lg)
	// Only a leader's lessor expires leases, and this one is never promoted.
	lessor := lease.NewLessor(lg, be, cluster, lease.LessorConfig{})
	kv := mvcc.NewStore(lg, be, lessor, mvcc.StoreConfig{})
	users := auth.NewAuthStore(lg, schema.NewAuthBackend(lg, be), tokens, bcrypt.DefaultCost)
	applier := apply.NewUberApplier(apply.ApplierOptions{
		Logger: lg, Backend: be, KV: kv, Lessor: lessor, AlarmStore: alarms, AuthStore: users,
		Cluster: cluster, RaftStatus: noRaft{},
		QuotaBackendBytesCfg: -1, WarningApplyDuration: time.Hour,
	})

	err = applyEach(ctx, applier, entries)

	tx := be.BatchTx()
	tx.LockOutsideApply()
	last := entries[len(entries)-1]
	_, term := schema.UnsafeReadConsistentIndex(tx)
	if term != 0 { // a term would make etcd 3.4's data look like 3.5's
		term = last.GetTerm()
	}
	schema.UnsafeUpdateConsistentIndex(tx, last.GetIndex(), term)
	tx.Unlock()

	lessor.Stop()
	return errors.Join(err, kv.Close(), users.Close(), be.Close())
}

func applyEach(ctx context.Context, applier apply.UberApplier, entries []*raftpb.Entry) error {
	for _, e := range entries {
		if err := ctx.Err(); err != nil {
			return err
		}
		if e.GetType() != raftpb.EntryNormal || len(e.Data) == 0 || isV2(e.Data) {
			continue
		}
		var r etcdserverpb.InternalRaftRequest
		if err := proto.Unmarshal(e.Data, &r); err != nil {
			return fmt.Errorf("entry %d cannot be decoded: %w", e.GetIndex(), err)
		}
		// These concern the old cluster or its clients' sessions, not the data.
		if r.ClusterVersionSet != nil || r.ClusterMemberAttrSet != nil || r.DowngradeInfoSet != nil || r.Authenticate != nil {
			continue
		}
		// An error in the result is the answer that the client got, not a failure here.
		applier.Apply(&apply.InternalRaftRequestWrapper{InternalRaftRequest: &r, SkipRangeExecution: r.Txn != nil}, membership.ApplyBoth)
	}
	return nil
}

// isV2 recognises a request to the v2 store, which etcd logged up to 3.5 and which is
// no part of a snapshot. Bare or wrapped, it has a field 2; v3 requests never do.
func isV2(data []byte) bool {
	for {
		field, _, n := protowire.ConsumeField(data)
		if n < 0 {
			return false
		}
		if field == 2 {
			return true
		}
		data = data[n:]
	}
}

// noRaft fills in the headers of responses that nobody reads.
type noRaft struct{}

func (noRaft) MemberID() types.ID     { return 0 }
func (noRaft) Leader() types.ID       { return 0 }
func (noRaft) CommittedIndex() uint64 { return 0 }
func (noRaft) AppliedIndex() uint64   { return 0 }
func (noRaft) Term() uint64           { return 0 }
