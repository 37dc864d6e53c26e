package etcd

import (
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
)

// snugCodec is gRPC's own, with buffers that fit a snapshot's messages. Those are a few bytes over 32 KiB,
// so the default pool would clear its next size, a whole MiB, for each.
type snugCodec struct {
	encoding.CodecV2
	pool mem.BufferPool
}

func newSnugCodec() snugCodec {
	return snugCodec{encoding.GetCodecV2(proto.Name), mem.NewTieredBufferPool(36 << 10)}
}

func (c snugCodec) Unmarshal(data mem.BufferSlice, message any) error {
	whole := data.MaterializeToBuffer(c.pool)
	defer whole.Free()
	return c.CodecV2.Unmarshal(mem.BufferSlice{whole}, message)
}

// Name is empty, which leaves the requests' content type as etcd's own client has it.
func (snugCodec) Name() string { return "" }
