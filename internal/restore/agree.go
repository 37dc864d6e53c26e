package restore

import (
	"context"
	"errors"
	"fmt"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// agree proves that the members are the one cluster that was built, and hold the same data.
func (r *run) agree(ctx context.Context) error {
	err := wait.All(r.members(), func(_ int, m master) error {
		err := r.lock.Persist(ctx, m.Name, func() error {
			return r.await(ctx, m, m.Pods[staticpods.Etcd], func(ctx context.Context) error { return r.belongs(ctx, m) })
		})
		if err = r.tolerate(ctx, m, err); err != nil {
			return fmt.Errorf("%s: %w", m.Name, err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return wait.Until(ctx, "the members' hashes", r.patience(), r.compareHashes)
}

// belongs returns nil once a member has a quorum in the new cluster.
func (r *run) belongs(ctx context.Context, m master) error {
	status, err := m.Etcd.Status(ctx)
	switch {
	case err != nil:
		return err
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

// compareHashes asks each member for the hash of its latest revision. Leases expire and direct clients write,
// so members at different revisions are asked again at the lowest of them.
func (r *run) compareHashes(ctx context.Context) error {
	masters := r.members()
	clients := make([]*clientv3.Client, len(masters))
	defer func() {
		for _, client := range clients {
			if client != nil {
				_ = client.Close()
			}
		}
	}()
	err := wait.All(masters, func(i int, m master) (err error) {
		clients[i], err = m.Etcd.Connect(ctx)
		return err
	})
	if err != nil {
		return err
	}
	hashes, revisions := make([]uint32, len(masters)), make([]int64, len(masters))
	hashAt := func(revision int64) error {
		return wait.All(clients, func(i int, client *clientv3.Client) error {
			answer, err := etcd.Maintenance(client).HashKV(ctx, "", revision)
			if err != nil {
				return fmt.Errorf("%s: %w", masters[i].Name, err)
			}
			hashes[i], revisions[i] = answer.Hash, answer.Header.GetRevision()
			return nil
		})
	}
	err = hashAt(0)
	if err == nil && slices.Min(hashes) != slices.Max(hashes) && slices.Max(revisions) > r.spec.Revision {
		err = hashAt(slices.Min(revisions))
	}
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(hashes, func(hash uint32) bool { return hash != hashes[0] }); i >= 0 {
		return wait.GiveUp(fmt.Errorf("%s and %s hold different data: their hashes are %d and %d", masters[0].Name, masters[i].Name, hashes[0], hashes[i]))
	}
	// An alarm comes back with the snapshot, and would refuse every write. An empty member stands for all.
	_, err = etcd.Maintenance(clients[0]).AlarmDisarm(ctx, &clientv3.AlarmMember{})
	return err
}
