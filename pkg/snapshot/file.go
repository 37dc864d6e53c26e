package snapshot

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// Options changes what Open accepts.
type Options struct {
	// AllowNoChecksum accepts a copy of a member's own database, which can lack
	// writes that were still only in its WAL. A wrong checksum is never accepted.
	AllowNoChecksum bool
	// ReadOnly accepts a damaged freelist, which only a writer uses. Build and WriteRaised then fail.
	ReadOnly bool
	// Disposable says that the file is the caller's own copy, which nothing else uses. Build may
	// then move, change or remove it, and works only once. The File stays readable.
	Disposable bool
}

// File is a verified snapshot. Its methods may be called concurrently.
type File struct {
	file     *os.File
	opened   os.FileInfo
	header   header
	contents contents

	disposable bool
	// spent is set once Build has taken a disposable file, and moved if it did not copy it.
	spent, moved atomic.Bool
}

// Plain reports whether the file starts as a bare database, so that Open can read
// it in place. Anything else goes through Unwrap first.
func Plain(path string) (bool, error) {
	file, stat, err := openRegular(path)
	if err != nil {
		return false, err
	}
	defer func() { _ = file.Close() }()
	head := make([]byte, min(stat.Size(), int64(len(databaseStart))))
	if err := readAt(file, head, 0); err != nil {
		return false, err
	}
	return startsAsDatabase(head), nil
}

// openRegular looks before it opens, because opening a named pipe blocks.
func openRegular(path string) (*os.File, os.FileInfo, error) {
	stat, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, nil, err
	case stat.IsDir():
		return nil, nil, fmt.Errorf("%w: the path is a directory", ErrNotSnapshot)
	case !stat.Mode().IsRegular():
		return nil, nil, fmt.Errorf("%w: the path is not a regular file", ErrNotSnapshot)
	}
	file, err := os.Open(path)
	return file, stat, err
}

// Open verifies the checksum and the whole structure of the database at path. It
// neither writes to the file nor locks it.
func Open(ctx context.Context, path string, o Options) (*File, error) {
	file, stat, err := openRegular(path)
	if err != nil {
		return nil, err
	}
	f := &File{file: file, opened: stat, disposable: o.Disposable}
	if err := f.verify(ctx, o); err != nil {
		_ = file.Close()
		return nil, err
	}
	return f, nil
}

func (f *File) verify(ctx context.Context, o Options) (err error) {
	size := f.opened.Size()
	if size > maxSize {
		return errOverMaxSize
	}
	if f.header, err = readHeader(f.file, size); err != nil {
		return err
	}
	hasChecksum, err := f.header.hasChecksum(size)
	if err != nil {
		return err
	}
	if !hasChecksum {
		// Allowing a missing checksum would not help with another program's file.
		if _, err := newWalker(ctx, f.file, f.header).etcdBuckets(); err != nil {
			return err
		}
		if !o.AllowNoChecksum {
			return fmt.Errorf("%w: the file looks like a copy of a member's own database, not a saved snapshot", ErrNoChecksum)
		}
	}

	// Compute the hash even after finding damage. A wrong checksum explains the damage, so it is reported first.
	var sum string
	var walkErr error
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		sum, err = f.hash(ctx, hasChecksum)
		return err
	})
	group.Go(func() error {
		if f.contents, walkErr = readContents(ctx, f.file, f.header); walkErr == nil && !o.ReadOnly {
			walkErr = f.contents.freeListErr
		}
		if hasChecksum {
			return nil
		}
		return walkErr
	})
	if err := group.Wait(); err != nil {
		return err
	}
	info := &f.contents.info
	info.Size, info.SHA256, info.HasChecksum = size, sum, hasChecksum
	return walkErr
}

// hash checks the trailer and returns the whole file's digest, in one pass.
func (f *File) hash(ctx context.Context, hasChecksum bool) (string, error) {
	var trailer []byte
	if hasChecksum {
		trailer = make([]byte, sha256.Size)
	}
	body := f.opened.Size() - int64(len(trailer))
	h := sha256.New()
	if err := copyTo(ctx, h, f.file, body); err != nil {
		return "", err
	}
	if err := readAt(f.file, trailer, body); err != nil {
		return "", err
	}
	if hasChecksum && !bytes.Equal(h.Sum(nil), trailer) {
		return "", errTrailerMismatch
	}
	_, _ = h.Write(trailer)
	return hex.EncodeToString(h.Sum(nil)), nil
}

var errTrailerMismatch = fmt.Errorf("%w: the content does not match the SHA-256 at its end", ErrChecksum)

func copyTo(ctx context.Context, w io.Writer, r io.ReaderAt, size int64) error {
	buffer := make([]byte, min(size, 1<<20))
	for offset := int64(0); offset < size; offset += int64(len(buffer)) {
		if err := ctx.Err(); err != nil {
			return err
		}
		chunk := buffer[:min(int64(len(buffer)), size-offset)]
		if err := readAt(r, chunk, offset); err != nil {
			return err
		}
		if _, err := w.Write(chunk); err != nil {
			return err
		}
	}
	return nil
}

// checkUnchanged detects a file that is still being written, such as a running member's database. Open's verification
// does not hold for such a file.
func (f *File) checkUnchanged() error {
	now, err := f.file.Stat()
	if err == nil && !f.moved.Load() && (now.Size() != f.opened.Size() || !now.ModTime().Equal(f.opened.ModTime())) {
		return fmt.Errorf("%w: the file changed after it was verified", ErrChecksum)
	}
	return err
}

// Close releases the file.
func (f *File) Close() error { return f.file.Close() }

// Info describes the snapshot.
func (f *File) Info() Info {
	info := f.contents.info
	info.Alarms = slices.Clone(info.Alarms)
	info.Members = slices.Clone(info.Members)
	for i, m := range info.Members {
		info.Members[i].PeerURLs = slices.Clone(m.PeerURLs)
	}
	return info
}

// Each calls fn once for the latest version of every live key, in no promised
// order, and stops at fn's first error. The slices are valid only during the call.
func (f *File) Each(ctx context.Context, fn func(key, value []byte) error) error {
	return f.EachAt(ctx, func(key, value []byte, _ Revision) error { return fn(key, value) })
}
