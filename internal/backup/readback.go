package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"

	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/signature"
	"github.com/etcd-restore/etcd-restore/internal/store"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// isDamage reports whether a failure to read a backup is the backup's fault, and not the store's, a key's or this machine's.
func isDamage(err error) bool {
	if failure, ok := errors.AsType[*outcome.Error](err); ok && failure.Code != outcome.Refused || isAny(err, store.ErrUnavailable, fs.ErrPermission) {
		return false
	}
	return isAny(err, errBadManifest, errBadResources, fs.ErrNotExist, signature.ErrWrong, signature.ErrUntrusted,
		snapshot.ErrEmpty, snapshot.ErrTruncated, snapshot.ErrChecksum, snapshot.ErrNoChecksum, snapshot.ErrDamaged, snapshot.ErrNotSnapshot)
}

// readBack proves that a store still has the bytes which were verified when the backup was taken. It needs no key and no disk space.
func (e Entry) readBack(ctx context.Context, report progress.Reporter) error {
	return progress.Do(report, "Reading back "+e.ID, e.Size(), func(moved io.Writer) error {
		for _, payload := range e.payloads() {
			check := checkUnpacked
			if len(e.Recipients) > 0 {
				check = func(ctx context.Context, file store.Path, want Payload, moved io.Writer) error {
					return checkStored(ctx, file, want.Stored, moved)
				}
			}
			file := e.path.Join(payload.name)
			if err := check(ctx, file, payload.Payload, moved); err != nil {
				return inFile(file.Label(), err)
			}
		}
		return nil
	})
}

// checkUnpacked checks both of a file's digests, since a restore would refuse a changed manifest too.
func checkUnpacked(ctx context.Context, file store.Path, want Payload, moved io.Writer) error {
	packed, feed := io.Pipe()
	var unpacking errgroup.Group
	unpacking.Go(func() error {
		// Read to the end even after an error: the stored file's digest explains a fault better.
		defer func() { _, _ = io.Copy(io.Discard, packed) }()
		unpacked, err := zstd.NewReader(packed, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20))
		if err != nil {
			return err
		}
		defer unpacked.Close()
		plain := newDigester()
		if _, err := io.Copy(plain, io.LimitReader(unpacked, want.Plain.Size+1)); err != nil {
			return fmt.Errorf("%w: %w", snapshot.ErrDamaged, err)
		}
		return want.Plain.match(plain.digest())
	})
	err := checkStored(ctx, file, want.Stored, io.MultiWriter(feed, moved))
	return cmp.Or(err, feed.Close(), unpacking.Wait())
}
