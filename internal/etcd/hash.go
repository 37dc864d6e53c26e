package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// Hashes returns each member's hash of its keys and values, at one revision. Members that hold the same data give the same.
func Hashes(ctx context.Context, members []Endpoint) ([]uint32, error) {
	clients := make([]*clientv3.Client, len(members))
	defer func() {
		for _, client := range clients {
			if client != nil {
				_ = client.Close()
			}
		}
	}()
	onAll := func(ask func(i int) error) error {
		errs := make([]error, len(members))
		var group sync.WaitGroup
		for i := range members {
			group.Go(func() { errs[i] = ask(i) })
		}
		group.Wait()
		return errors.Join(errs...)
	}
	hashes, revisions, compacted := make([]uint32, len(members)), make([]int64, len(members)), make([]int64, len(members))
	hashAt := func(revision int64) error {
		return onAll(func(i int) error {
			answer, err := Maintenance(clients[i]).HashKV(ctx, "", revision)
			if err != nil {
				return fmt.Errorf("etcd at %s: %w", members[i].URL, err)
			}
			hashes[i], revisions[i], compacted[i] = answer.Hash, answer.Header.GetRevision(), answer.CompactRevision
			return nil
		})
	}
	err := onAll(func(i int) (err error) {
		clients[i], err = members[i].Connect(ctx)
		return err
	})
	if err != nil || len(members) == 0 {
		return nil, err
	}
	// Writes go on, so members at different revisions are asked again at the lowest of them.
	if err = hashAt(0); err == nil && slices.Min(revisions) != slices.Max(revisions) {
		err = hashAt(slices.Min(revisions))
	}
	if err == nil && slices.Min(compacted) != slices.Max(compacted) {
		err = errors.New("the members have compacted to different revisions, so their hashes do not compare")
	}
	return hashes, err
}
