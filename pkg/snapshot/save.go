package snapshot

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// Save streams a snapshot to w and checks its SHA-256 on the way, in constant
// memory. The client should have one endpoint, so that the member is known.
//
// Save fails with ErrStalled when etcd sends nothing for stall, which must be
// positive; time blocked in w does not count. After an error, discard what w got.
func Save(ctx context.Context, from clientv3.Maintenance, w io.Writer, stall time.Duration) error {
	if stall <= 0 {
		return fmt.Errorf("the stall timeout must be positive, not %v", stall)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timer := time.AfterFunc(stall, func() { cancel(fmt.Errorf("%w: etcd sent nothing for %v", ErrStalled, stall)) })
	defer timer.Stop()

	check := streamCheck{body: sha256.New()}
	ended := func(err error) error {
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case errors.Is(err, io.EOF):
			return check.finish()
		case check.size > 0:
			return fmt.Errorf("%w: the stream broke after %d bytes: %w", ErrTruncated, check.size, err)
		}
		return fmt.Errorf("ask etcd for a snapshot: %w", err)
	}
	response, err := from.SnapshotWithVersion(ctx)
	if err != nil {
		return ended(err)
	}
	defer func() { _ = response.Snapshot.Close() }()

	buffer := make([]byte, 256<<10)
	for {
		timer.Reset(stall)
		n, err := response.Snapshot.Read(buffer)
		timer.Stop()
		check.add(buffer[:n])
		if n > 0 {
			if _, err := w.Write(buffer[:n]); err != nil {
				return err
			}
		}
		if err != nil {
			return ended(err)
		}
	}
}

// streamCheck hashes a stream except for its last bytes, which may be the checksum.
type streamCheck struct {
	size       int64
	head, tail []byte
	body       hash.Hash
}

func (c *streamCheck) add(b []byte) {
	c.size += int64(len(b))
	c.head = append(c.head, b[:min(len(b), headSize-len(c.head))]...)
	c.tail = append(c.tail, b...)
	if n := len(c.tail) - sha256.Size; n > 0 {
		_, _ = c.body.Write(c.tail[:n])
		c.tail = append(c.tail[:0], c.tail[n:]...)
	}
}

func (c *streamCheck) finish() error {
	h, err := parseHeader(c.head)
	switch {
	case err != nil:
		return err
	case c.size < h.size()+sha256.Size:
		return fmt.Errorf("%w: the stream ended after %d of %d bytes", ErrTruncated, c.size, h.size()+sha256.Size)
	case !bytes.Equal(c.body.Sum(nil), c.tail):
		return errTrailerMismatch
	}
	return nil
}
