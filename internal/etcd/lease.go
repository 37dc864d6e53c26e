package etcd

import (
	"context"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// GrantLease creates the lease with the given ID. It fails with rpctypes.ErrLeaseExist if there is one, and under a
// NOSPACE alarm with rpctypes.ErrNoSpace.
func (e Endpoint) GrantLease(ctx context.Context, id, seconds int64) error {
	return e.request(ctx, func(ctx context.Context, client *clientv3.Client) error {
		_, err := etcdserverpb.NewLeaseClient(client.ActiveConnection()).LeaseGrant(ctx, &etcdserverpb.LeaseGrantRequest{ID: id, TTL: seconds})
		return clientv3.ContextError(ctx, err)
	})
}

// RenewLease starts a lease's time again.
func (e Endpoint) RenewLease(ctx context.Context, id int64) error {
	return e.request(ctx, func(ctx context.Context, client *clientv3.Client) error {
		_, err := client.KeepAliveOnce(ctx, clientv3.LeaseID(id))
		return err
	})
}

// RevokeLease ends a lease.
func (e Endpoint) RevokeLease(ctx context.Context, id int64) error {
	return e.request(ctx, func(ctx context.Context, client *clientv3.Client) error {
		_, err := client.Revoke(ctx, clientv3.LeaseID(id))
		return err
	})
}
