package snapshot

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"syscall"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
)

// sender is a server that sends data and then does whatever end does.
type sender struct {
	etcdserverpb.UnimplementedMaintenanceServer
	data []byte
	end  func(context.Context) error
}

func (s sender) Snapshot(_ *etcdserverpb.SnapshotRequest, stream etcdserverpb.Maintenance_SnapshotServer) error {
	for blob := range slices.Chunk(s.data, 1021) {
		if err := stream.Send(&etcdserverpb.SnapshotResponse{Blob: blob}); err != nil {
			return err
		}
	}
	return s.end(stream.Context())
}

func sending(t *testing.T, data []byte, end func(context.Context) error) *clientv3.Client {
	listener, server := must(net.Listen("tcp", "127.0.0.1:0")), grpc.NewServer()
	etcdserverpb.RegisterMaintenanceServer(server, sender{data: data, end: end})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	c := must(clientv3.New(clientv3.Config{Endpoints: []string{listener.Addr().String()}, Logger: zap.NewNop()}))
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func finish(context.Context) error   { return nil }
func drop(context.Context) error     { return errors.New("gone") }
func hang(ctx context.Context) error { <-ctx.Done(); return nil }

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(b []byte) (int, error) { return f(b) }

func TestSaveRefusesABadStream(t *testing.T) {
	db := database(t)
	good := sealed(db)
	for name, c := range map[string]struct {
		data []byte
		end  func(context.Context) error
		kind error
	}{
		"ends early":      {good[:4*testPageSize+32], finish, ErrTruncated},
		"has no trailer":  {db, finish, ErrTruncated},
		"breaks":          {good[:5000], drop, ErrTruncated},
		"is empty":        {nil, finish, ErrEmpty},
		"is changed":      {flipped(good, 5000), finish, ErrChecksum},
		"never starts":    {nil, hang, ErrStalled},
		"freezes halfway": {good[:5000], hang, ErrStalled},
	} {
		t.Run(name, func(t *testing.T) {
			stall := time.Minute
			if errors.Is(c.kind, ErrStalled) {
				stall = 200 * time.Millisecond
			}
			wantError(t, Save(t.Context(), sending(t, c.data, c.end), io.Discard, stall), c.kind, "")
		})
	}
}

func TestSaveDoesNotCountASlowWriter(t *testing.T) {
	good := sealed(database(t))
	var out bytes.Buffer
	check(t, Save(t.Context(), sending(t, good, finish), writerFunc(func(b []byte) (int, error) {
		if out.Len() == 0 {
			time.Sleep(1200 * time.Millisecond)
		}
		return out.Write(b)
	}), time.Second))
	if !bytes.Equal(out.Bytes(), good) {
		t.Error("the copy differs")
	}
}

func TestSavePassesOnOtherFailures(t *testing.T) {
	c := sending(t, database(t), hang)
	err := Save(t.Context(), c, writerFunc(func([]byte) (int, error) { return 0, syscall.ENOSPC }), time.Minute)
	if !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("a full disk gave %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err = Save(ctx, c, writerFunc(func(b []byte) (int, error) { cancel(); return len(b), nil }), time.Minute)
	if !errors.Is(err, context.Canceled) || len(kinds(err)) > 0 {
		t.Errorf("cancelling gave %v", err)
	}
}
