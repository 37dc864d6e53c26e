package restore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// agree proves that the members are the one cluster that was built, and hold the same data.
func (r *run) agree(ctx context.Context) error {
	var alarmed atomic.Bool
	err := wait.All(r.members(), func(_ int, m master) error {
		err := r.lock.Persist(ctx, m.Name, func() error {
			return r.await(ctx, m, m.Pods[staticpods.Etcd], func(ctx context.Context) error {
				status, err := m.Etcd.Status(ctx)
				if err != nil {
					return err
				}
				if len(status.Alarms) > 0 {
					alarmed.Store(true)
				}
				return r.belongs(m, status)
			})
		})
		if err = r.tolerate(ctx, m, err); err != nil {
			return fmt.Errorf("%s: %w", m.Name, err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return wait.Until(ctx, "the members' hashes", r.patience(), func(ctx context.Context) error {
		if err := sameHashes(ctx, r.members()); err != nil || !alarmed.Load() {
			return err
		}
		return r.members()[0].Etcd.DisarmAll(ctx) // An alarm comes back with the snapshot, and would refuse every write.
	})
}

// belongs returns nil once a member has a quorum in the new cluster.
func (r *run) belongs(m master, status etcd.Status) error {
	switch {
	case status.ClusterID != r.spec.ClusterID || status.ID != m.spec.ID:
		return wait.GiveUp(fmt.Errorf("it is member %s of cluster %s, not %s of %s, so it does not run on the staged data", status.ID, status.ClusterID, m.spec.ID, r.spec.ClusterID))
	case !slices.Equal(memberIDs(status.Members), memberIDs(r.spec.founders())):
		return wait.GiveUp(fmt.Errorf("its members are %v, not %v", memberIDs(status.Members), memberIDs(r.spec.founders())))
	case status.Revision < r.spec.Revision:
		return wait.GiveUp(fmt.Errorf("it is at revision %d, below the staged %d", status.Revision, r.spec.Revision))
	case !status.Quorum:
		return errors.New("it has no quorum")
	}
	return nil
}

func memberIDs(members []snapshot.Member) []string {
	var ids []string
	for _, member := range members {
		ids = append(ids, member.ID)
	}
	slices.Sort(ids)
	return ids
}

// sameHashes returns nil if the masters' members hold the same data.
func sameHashes(ctx context.Context, masters []master) error {
	var endpoints []etcd.Endpoint
	for _, m := range masters {
		endpoints = append(endpoints, m.Etcd)
	}
	hashes, err := etcd.Hashes(ctx, endpoints)
	if i := slices.IndexFunc(hashes, func(hash uint32) bool { return hash != hashes[0] }); i >= 0 && err == nil {
		return wait.GiveUp(fmt.Errorf("%s and %s %w: their hashes are %d and %d", masters[0].Name, masters[i].Name, errDiverged, hashes[0], hashes[i]))
	}
	return err
}

var errDiverged = errors.New("hold different data")
