package etcd

import (
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
)

// snapshotCodec is gRPC's protobuf codec, with buffers that fit a snapshot's messages. Each message is a few bytes
// over 32 KiB, so the default pool would zero a 1 MiB buffer for it.
type snapshotCodec struct {
	encoding.CodecV2
	pool mem.BufferPool
}

func newSnapshotCodec() snapshotCodec {
	return snapshotCodec{encoding.GetCodecV2(proto.Name), mem.NewTieredBufferPool(36 << 10)}
}

func (c snapshotCodec) Unmarshal(data mem.BufferSlice, message any) error {
	buffer := data.MaterializeToBuffer(c.pool)
	defer buffer.Free()
	return c.CodecV2.Unmarshal(mem.BufferSlice{buffer}, message)
}

// Name is empty, so that requests have the same content type as with etcd's own client.
func (snapshotCodec) Name() string { return "" }
