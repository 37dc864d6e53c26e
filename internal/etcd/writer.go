package etcd

import (
	"context"
	"errors"
	"fmt"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// ErrKeyRefused marks a write that etcd has refused for its own key or value. Other writes may still succeed.
var ErrKeyRefused = errors.New("etcd refuses the key")

// Writer writes single keys through one member.
type Writer struct {
	url    string
	client *clientv3.Client
}

// Writer connects.
func (e Endpoint) Writer(ctx context.Context) (*Writer, error) {
	client, err := e.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return &Writer{e.URL, client}, nil
}

// Close ends the connection.
func (w *Writer) Close() { _ = w.client.Close() }

// Swap writes a key if its last write is still the one at a revision, where 0 stands for a missing key.
// Otherwise it returns what the key holds, or nil if it is missing.
func (w *Writer) Swap(ctx context.Context, key string, value []byte, revision int64) (swapped bool, now *mvccpb.KeyValue, err error) {
	timed, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	answer, err := w.client.Txn(timed).If(clientv3.Compare(clientv3.ModRevision(key), "=", revision)).
		Then(clientv3.OpPut(key, string(value))).Else(clientv3.OpGet(key)).Commit()
	switch {
	case err == nil && answer.Succeeded:
		return true, nil, nil
	case err == nil:
		if held := answer.Responses[0].GetResponseRange().GetKvs(); len(held) > 0 {
			return false, held[0], nil
		}
		return false, nil, nil
	case ctx.Err() != nil:
		return false, nil, context.Cause(ctx)
	// gRPC refuses a message that is far over the limit before etcd sees it.
	case Denied(err), errors.Is(err, rpctypes.ErrRequestTooLarge), status.Code(err) == codes.ResourceExhausted:
		return false, nil, fmt.Errorf("%w: %w", ErrKeyRefused, err)
	case errors.Is(err, context.DeadlineExceeded):
		err = fmt.Errorf("no answer to a write within %s", pageTimeout)
	}
	return false, nil, fmt.Errorf("etcd at %s: %w", w.url, err)
}

// CheckWrite sends a write whose condition is never true. etcd still checks the permission, the alarms and the quorum for it.
func (e Endpoint) CheckWrite(ctx context.Context, key string) error {
	return e.request(ctx, func(ctx context.Context, client *clientv3.Client) error {
		_, err := client.Txn(ctx).If(clientv3.Compare(clientv3.Version(key), "<", 0)).Then(clientv3.OpPut(key, "")).Commit()
		return err
	})
}
