package etcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	pageTimeout = 30 * time.Second
	// etcd loads a page's values even when it sends only keys, so these pages are bounded too.
	maxPageKeys = 1000
	pageBytes   = 8 << 20
	// A value is at most 1.5 MiB by default.
	valuesAtOnce = 32

	firstKey, noEnd = "\x00", "\x00"
)

// View reads one member's keys as they were at one revision. It needs no quorum.
type View struct {
	Revision int64
	url      string
	client   *clientv3.Client
}

// View connects, and pins the member's current revision.
func (e Endpoint) View(ctx context.Context) (*View, error) {
	client, err := e.Connect(ctx)
	if err != nil {
		return nil, err
	}
	v := &View{url: e.URL, client: client}
	answer, err := v.get(ctx, v.op(cmp.Or(e.Readable, firstKey), clientv3.WithCountOnly()))
	if err != nil {
		v.Close()
		return nil, err
	}
	v.Revision = answer.Header.GetRevision()
	return v, nil
}

// Close ends the connection.
func (v *View) Close() { _ = v.client.Close() }

func (v *View) op(key string, options ...clientv3.OpOption) clientv3.Op {
	return clientv3.OpGet(key, append(options, clientv3.WithSerializable(), clientv3.WithRev(v.Revision))...)
}

func (v *View) get(ctx context.Context, gets ...clientv3.Op) (*clientv3.TxnResponse, error) {
	timed, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	answer, err := v.client.Txn(timed).Then(gets...).Commit()
	switch {
	case err == nil:
		return answer, nil
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case errors.Is(err, context.DeadlineExceeded):
		err = fmt.Errorf("the member sent no page of keys within %s", pageTimeout)
	case errors.Is(err, rpctypes.ErrCompacted):
		err = fmt.Errorf("the member compacted revision %d during the read; run the command again", v.Revision)
	}
	return nil, fmt.Errorf("etcd at %s: %w", v.url, err)
}

// Scan visits every key in order, a page at a time. boundaries are sorted keys that are likely to divide the keys into
// pages. They may be wrong or missing, and only save etcd some counting.
func (v *View) Scan(ctx context.Context, boundaries []string, withValues bool, visit func(key, value []byte, revision int64) error) error {
	return v.scan(ctx, firstKey, append(slices.Clone(boundaries), noEnd), withValues, func(pair *mvccpb.KeyValue) error {
		return visit(pair.Key, pair.Value, pair.ModRevision)
	})
}

// Under visits the keys with a prefix.
func (v *View) Under(ctx context.Context, prefix string, visit func(key, value []byte) error) error {
	return v.Pairs(ctx, prefix, nil, func(pair *mvccpb.KeyValue) error { return visit(pair.Key, pair.Value) })
}

// Pairs is Under with all that etcd knows of each key, and with boundaries as for Scan.
func (v *View) Pairs(ctx context.Context, prefix string, boundaries []string, visit func(*mvccpb.KeyValue) error) error {
	return v.scan(ctx, prefix, append(slices.Clone(boundaries), clientv3.GetPrefixRangeEnd(prefix)), true, visit)
}

func (v *View) scan(ctx context.Context, from string, ends []string, withValues bool, visit func(*mvccpb.KeyValue) error) error {
	pages, limit := &pager{view: v, ends: ends, keysOnly: !withValues}, int64(valuesAtOnce)
	for {
		page, err := pages.next(ctx, from, limit)
		if err != nil || len(page) == 0 {
			return err
		}
		size := int64(1)
		for _, pair := range page {
			if err := visit(pair); err != nil {
				return err
			}
			size += int64(len(pair.Value))
		}
		from = string(page[len(page)-1].Key) + "\x00"
		if int64(len(page)) == limit {
			limit = max(1, min(2*limit, limit*pageBytes/size, maxPageKeys))
		}
	}
}

// Values visits those of the keys that exist.
func (v *View) Values(ctx context.Context, keys []string, visit func(key string, value []byte) error) error {
	for batch := range slices.Chunk(keys, valuesAtOnce) {
		var gets []clientv3.Op
		for _, key := range batch {
			gets = append(gets, v.op(key))
		}
		answer, err := v.get(ctx, gets...)
		if err != nil {
			return err
		}
		for _, response := range answer.Responses {
			for _, pair := range response.GetResponseRange().GetKvs() {
				if err := visit(string(pair.Key), pair.Value); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
