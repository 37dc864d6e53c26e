package etcd

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// request connects and makes one request. It has a timeout, since a leader election can leave a request unanswered.
func (e Endpoint) request(ctx context.Context, send func(context.Context, *clientv3.Client) error) error {
	client, err := e.Connect(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()
	ctx, cancel := context.WithTimeout(ctx, e.timeout())
	defer cancel()
	if err := send(ctx, client); err != nil {
		return fmt.Errorf("etcd at %s: %w", e.URL, err)
	}
	return nil
}

// onMember makes a request about one member. The error alreadyDone counts as success.
func (e Endpoint) onMember(ctx context.Context, id string, alreadyDone error, send func(context.Context, *clientv3.Client, uint64) error) error {
	number, err := strconv.ParseUint(id, 16, 64)
	if err != nil {
		return fmt.Errorf("%q is not a member ID", id)
	}
	err = e.request(ctx, func(ctx context.Context, client *clientv3.Client) error { return send(ctx, client, number) })
	if alreadyDone != nil && errors.Is(err, alreadyDone) {
		return nil
	}
	return err
}

// Remove takes a member out of the cluster, if it is still in.
func (e Endpoint) Remove(ctx context.Context, id string) error {
	return e.onMember(ctx, id, rpctypes.ErrMemberNotFound, func(ctx context.Context, client *clientv3.Client, id uint64) error {
		_, err := client.MemberRemove(ctx, id)
		return err
	})
}

// AddLearner adds a learner. A learner has no vote, so adding it cannot break the quorum.
func (e Endpoint) AddLearner(ctx context.Context, peerURLs []string) error {
	return e.request(ctx, func(ctx context.Context, client *clientv3.Client) error {
		_, err := client.MemberAddAsLearner(ctx, peerURLs)
		return err
	})
}

// Promote gives a learner its vote. etcd refuses until the learner has caught up.
func (e Endpoint) Promote(ctx context.Context, id string) error {
	return e.onMember(ctx, id, rpctypes.ErrMemberNotLearner, func(ctx context.Context, client *clientv3.Client, id uint64) error {
		_, err := client.MemberPromote(ctx, id)
		return err
	})
}

// HandOver asks the leader to transfer leadership to another member, which avoids an election.
func (e Endpoint) HandOver(ctx context.Context, to string) error {
	return e.onMember(ctx, to, nil, func(ctx context.Context, client *clientv3.Client, id uint64) error {
		_, err := Maintenance(client).MoveLeader(ctx, id)
		return err
	})
}

// Disarm clears one alarm.
func (e Endpoint) Disarm(ctx context.Context, alarm Alarm) error {
	return e.onMember(ctx, alarm.Member, nil, func(ctx context.Context, client *clientv3.Client, id uint64) error {
		_, err := Maintenance(client).AlarmDisarm(ctx, &clientv3.AlarmMember{MemberID: id, Alarm: etcdserverpb.AlarmType(etcdserverpb.AlarmType_value[alarm.Kind])})
		return err
	})
}

// DisarmAll clears every alarm.
func (e Endpoint) DisarmAll(ctx context.Context) error {
	return e.request(ctx, func(ctx context.Context, client *clientv3.Client) error {
		_, err := Maintenance(client).AlarmDisarm(ctx, &clientv3.AlarmMember{})
		return err
	})
}

// TryWrite makes a write that no client sees: it grants a lease, and revokes it.
func (e Endpoint) TryWrite(ctx context.Context) error {
	return e.request(ctx, func(ctx context.Context, client *clientv3.Client) error {
		lease, err := client.Grant(ctx, 10)
		if err == nil {
			_, err = client.Revoke(ctx, lease.ID)
		}
		return err
	})
}

// Peers returns the endpoints of the other members, with the same credentials. It is empty if the member does not answer.
func (e Endpoint) Peers(ctx context.Context) (peers []Endpoint) {
	_ = e.request(ctx, func(ctx context.Context, client *clientv3.Client) error {
		list, err := client.MemberList(ctx, clientv3.WithSerializable())
		if err != nil {
			return err
		}
		for _, m := range list.Members {
			if m.ID != list.Header.GetMemberId() && !m.IsLearner && len(m.ClientURLs) > 0 {
				peer := e
				peer.URL = m.ClientURLs[0]
				peers = append(peers, peer)
			}
		}
		return nil
	})
	return peers
}
