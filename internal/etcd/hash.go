package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcd-restore/etcd-restore/internal/wait"
)

// Hashes returns each member's hash of its keys and values, at one revision. Members that hold the same data give the same hash.
func Hashes(ctx context.Context, members []Endpoint) ([]uint32, error) {
	clients := make([]*clientv3.Client, len(members))
	defer func() {
		for _, client := range clients {
			if client != nil {
				_ = client.Close()
			}
		}
	}()
	hashes := make([]uint32, len(members))
	revisions := make([]int64, len(members))
	compacted := make([]int64, len(members))
	hashAt := func(revision int64) error {
		return wait.All(members, func(i int, member Endpoint) error {
			answer, err := Maintenance(clients[i]).HashKV(ctx, "", revision)
			if err != nil {
				return fmt.Errorf("etcd at %s: %w", member.URL, err)
			}
			hashes[i] = answer.Hash
			revisions[i] = answer.Header.GetRevision()
			compacted[i] = answer.CompactRevision
			return nil
		})
	}
	err := wait.All(members, func(i int, member Endpoint) (err error) {
		clients[i], err = member.Connect(ctx)
		return err
	})
	if err != nil || len(members) == 0 {
		return nil, err
	}
	// Writes continue, so members at different revisions are asked again at the lowest of them.
	if err = hashAt(0); err == nil && slices.Min(revisions) != slices.Max(revisions) {
		err = hashAt(slices.Min(revisions))
	}
	if err == nil && slices.Min(compacted) != slices.Max(compacted) {
		err = errors.New("the members have compacted to different revisions, so their hashes cannot be compared")
	}
	return hashes, err
}
