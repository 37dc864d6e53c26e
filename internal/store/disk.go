package store

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"
)

// PartSuffix ends the name of a file on this machine while it is being written.
const PartSuffix = ".part"

// disk is this machine's files. gocloud's driver for them syncs nothing.
type disk struct{}

func (disk) stat(_ context.Context, name string) (Info, error) {
	info, err := os.Stat(name)
	if err != nil {
		return Info{}, err
	}
	return Info{Name: info.Name(), IsDir: info.IsDir(), Size: info.Size(), Modified: info.ModTime()}, nil
}

func (d disk) list(ctx context.Context, name string) ([]Info, error) {
	children, err := os.ReadDir(name)
	if err != nil {
		return nil, err
	}
	var entries []Info
	for _, child := range children {
		link := child.Type()&os.ModeSymlink != 0
		info, err := d.stat(ctx, filepath.Join(name, child.Name()))
		switch {
		// A deleted file or a broken link is still listed by name.
		case err == nil || errors.Is(err, os.ErrNotExist) || errors.Is(err, syscall.ELOOP):
		// A link that cannot be followed may lead to a backup. Listing the link itself then reports the cause.
		case link:
			info.IsDir = true
		default:
			return nil, err
		}
		info.Name, info.Link = child.Name(), link
		entries = append(entries, info)
	}
	return entries, nil
}

func (disk) open(_ context.Context, name string, offset int64) (io.ReadCloser, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	// A pipe cannot seek, even to its start.
	if offset > 0 {
		if _, err := file.Seek(offset, io.SeekStart); err != nil {
			return nil, errors.Join(err, file.Close())
		}
	}
	return file, nil
}

func (d disk) write(ctx context.Context, name string, content *io.SectionReader, moved io.Writer) (err error) {
	dir, draft := filepath.Dir(name), name+PartSuffix
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			_ = d.remove(ctx, draft)
		}
	}()
	file, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = file.Close() })()
	err = copySynced(file, content, moved)
	if err = cmp.Or(context.Cause(ctx), err, file.Close()); err != nil {
		return err
	}
	if err := os.Rename(draft, name); err != nil {
		return err
	}
	return cmp.Or(syncDir(dir), syncDir(filepath.Dir(dir)))
}

// syncEvery bounds what a large file has unsynced. Every other fsync on the disk waits behind that: a follower's, and on a master etcd's.
const syncEvery = 8 << 20

// copySynced writes each part while the one before is being synced.
func copySynced(file *os.File, content *io.SectionReader, moved io.Writer) error {
	buffer, synced := make([]byte, min(content.Size()+1, 1<<20)), make(chan error, 1)
	synced <- nil
	for offset := int64(0); offset == 0 || offset < content.Size(); offset += syncEvery {
		_, err := io.CopyBuffer(io.MultiWriter(file, moved), io.NewSectionReader(content, offset, syncEvery), buffer)
		if err := cmp.Or(err, <-synced); err != nil {
			return err
		}
		go func() { synced <- file.Sync() }()
	}
	return <-synced
}

// remove syncs, so that after a power cut no manifest comes back without its files.
func (disk) remove(_ context.Context, name string) error {
	dir := filepath.Dir(name)
	err := os.Remove(name)
	if err == nil {
		err = syncDir(dir)
	}
	_ = syscall.Rmdir(dir)
	return err
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	// Some network filesystems cannot sync a folder.
	if err = dir.Sync(); errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		err = nil
	}
	return cmp.Or(err, dir.Close())
}
