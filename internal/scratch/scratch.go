// Package scratch makes private temporary folders. They hold whole databases with their Secrets,
// so those that a killed command left are removed by the next one.
package scratch

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const prefix = "etcd-restore-scratch-"

// Dir is a folder that is locked for as long as its process lives.
type Dir struct {
	Path string
	lock *os.File
}

// New makes a folder under TMPDIR.
func New() (*Dir, error) {
	sweep()
	path, err := os.MkdirTemp("", prefix)
	if err != nil {
		return nil, fmt.Errorf("make a temporary folder: %w; set TMPDIR to a writable folder", err)
	}
	// Some filesystems have no locks. There the sweep cannot take one either, and leaves the folder alone.
	lock, _ := tryLock(path)
	return &Dir{Path: path, lock: lock}, nil
}

func tryLock(path string) (*os.File, error) {
	dir, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return dir, nil
}

func sweep() {
	entries, _ := os.ReadDir(os.TempDir())
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), prefix) {
			continue
		}
		// A new folder may not be locked yet.
		info, err := entry.Info()
		if err != nil || time.Since(info.ModTime()) < time.Minute || int(info.Sys().(*syscall.Stat_t).Uid) != os.Getuid() {
			continue
		}
		path := filepath.Join(os.TempDir(), entry.Name())
		if lock, err := tryLock(path); err == nil {
			(&Dir{Path: path, lock: lock}).Remove()
		}
	}
}

// Join returns a path in the folder.
func (d *Dir) Join(name string) string { return filepath.Join(d.Path, name) }

// Free returns how many bytes the folder's filesystem has free.
func (d *Dir) Free() (int64, error) {
	var stat syscall.Statfs_t
	if err := syscall.Statfs(d.Path, &stat); err != nil {
		return 0, fmt.Errorf("measure the free disk space in %s: %w", d.Path, err)
	}
	return int64(stat.Bavail * uint64(stat.Bsize)), nil
}

// Remove deletes the folder. What it cannot delete is left to a later sweep.
func (d *Dir) Remove() {
	_ = os.RemoveAll(d.Path)
	if d.lock != nil {
		_ = d.lock.Close()
	}
}
