package etcd

import (
	"context"
	"net/url"
	"strings"

	"google.golang.org/grpc"

	"github.com/etcd-restore/etcd-restore/internal/verbose"
)

// startRequest names a request for --verbose by its gRPC method alone, such as KV/Range. Its message can hold a Secret.
func (e Endpoint) startRequest(ctx context.Context, method string) verbose.Request {
	var host string
	if u, err := url.Parse(e.URL); err == nil {
		host = u.Host
	}
	return verbose.StartVia(ctx, "etcd", e.Via, host, strings.TrimPrefix(method, "/etcdserverpb."))
}

func (e Endpoint) logCall(ctx context.Context, method string, message, reply any, conn *grpc.ClientConn, call grpc.UnaryInvoker, options ...grpc.CallOption) error {
	request := e.startRequest(ctx, method)
	err := call(ctx, method, message, reply, conn, options...)
	request.End(err)
	return err
}

// logStream also logs the start, since a watch can last for days.
func (e Endpoint) logStream(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
	request := e.startRequest(ctx, method)
	request.Log("started")
	return open(ctx, desc, conn, method, append(options, grpc.OnFinish(request.End))...)
}
