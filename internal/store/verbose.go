package store

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/verbose"
)

// request is retry, with a line for --verbose after each attempt.
func (b *bucket) request(ctx context.Context, text string, attempt func(ctx context.Context, alive func()) error) error {
	return b.retry(ctx, func(ctx context.Context, alive func()) error {
		request := b.startRequest(ctx, text)
		err := attempt(ctx, alive)
		request.Log(resultOf(err))
		return err
	})
}

func (b *bucket) startRequest(ctx context.Context, text string) verbose.Request {
	return verbose.Start(ctx, "bucket", Path{bucket: b.location}.String(), text)
}

// resultOf never quotes a cloud client's error, which can hold a signed URL or a credential helper's output.
func resultOf(err error) string {
	if err == nil {
		return "ok"
	}
	if a := answerIn(err); a.status != 0 {
		return strings.TrimSpace(fmt.Sprintf("HTTP %d %s", a.status, a.code))
	}
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return network.Error()
	}
	if errors.Is(err, context.Canceled) {
		return "timed out or interrupted"
	}
	return kindOf(err).Error()
}
