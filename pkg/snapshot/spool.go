package snapshot

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
)

// spool copies r to a temporary file, which is removed unless use renames it.
func (u *unwrapper) spool(r io.Reader, use func(file *os.File, size int64) error) (err error) {
	file, err := os.CreateTemp(filepath.Dir(u.dst), ".unwrap-*")
	if err != nil {
		return u.fail(err)
	}
	defer func() {
		if closeErr := file.Close(); closeErr != nil {
			err = u.fail(closeErr)
		}
		_ = os.Remove(file.Name())
	}()
	size, err := writeInBlocks(file, r)
	if writeErr := (*os.PathError)(nil); errors.As(err, &writeErr) {
		return u.fail(err)
	}
	if err != nil {
		return err
	}
	return use(file, size)
}

// writeInBlocks is io.Copy with large writes, which cost the kernel much less for each byte.
// A block of zeros becomes a hole, so that a small file that unpacks to zeros cannot fill the disk.
func writeInBlocks(file *os.File, r io.Reader) (size int64, err error) {
	const blockSize = 1 << 20
	block, zeros := bytes.NewBuffer(make([]byte, 0, blockSize+bytes.MinRead)), make([]byte, blockSize)
	for {
		block.Reset()
		n, err := block.ReadFrom(io.LimitReader(r, blockSize))
		if err == nil && !bytes.Equal(block.Bytes(), zeros) {
			_, err = file.WriteAt(block.Bytes(), size)
		}
		if err != nil {
			return size, err
		}
		if size += n; n < blockSize {
			return size, file.Truncate(size)
		}
	}
}

// atMost fails with tooLong if r has more than limit bytes.
func atMost(r io.Reader, limit int64, tooLong error) io.Reader {
	return readerFunc(func(b []byte) (int, error) {
		n, err := r.Read(b)
		if limit -= int64(n); limit < 0 {
			return 0, tooLong
		}
		return n, err
	})
}
