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

// use makes one request, which a lost election can leave unanswered.
func (e Endpoint) use(ctx context.Context, request func(context.Context, *clientv3.Client) error) error {
	client, err := e.Connect(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()
	ctx, cancel := context.WithTimeout(ctx, e.timeout())
	defer cancel()
	if err := request(ctx, client); err != nil {
		return fmt.Errorf("etcd at %s: %w", e.URL, err)
	}
	return nil
}

// onMember is use for a request about one member. It takes the error done to mean that nothing is left to do.
func (e Endpoint) onMember(ctx context.Context, id string, done error, request func(context.Context, *clientv3.Client, uint64) error) error {
	number, err := strconv.ParseUint(id, 16, 64)
	if err != nil {
		return fmt.Errorf("%q is not a member's ID", id)
	}
	err = e.use(ctx, func(ctx context.Context, client *clientv3.Client) error { return request(ctx, client, number) })
	if done != nil && errors.Is(err, done) {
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

// AddLearner adds a member that has no vote, and so cannot cost the quorum.
func (e Endpoint) AddLearner(ctx context.Context, peerURLs []string) error {
	return e.use(ctx, func(ctx context.Context, client *clientv3.Client) error {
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

// HandOver asks the leader to pass the lead to another member, which spares the cluster an election.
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
	return e.use(ctx, func(ctx context.Context, client *clientv3.Client) error {
		_, err := Maintenance(client).AlarmDisarm(ctx, &clientv3.AlarmMember{})
		return err
	})
}

// Peers returns the ways to the other members, with the same login. It is empty if the member does not say.
func (e Endpoint) Peers(ctx context.Context) (peers []Endpoint) {
	_ = e.use(ctx, func(ctx context.Context, client *clientv3.Client) error {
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
