package sandbox

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// Digest describes the node's files, one a line, so that two digests differ if
// anything was written in between, even a file that was removed again. It leaves
// out what changes by itself: the pods' logs, and the inside of etcd's live
// folders, whose replacement it still shows.
func (n *Node) Digest() (string, error) {
	var lines []string
	err := filepath.WalkDir(n.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		stat := info.Sys().(*syscall.Stat_t)
		line := fmt.Sprintf("%q %v %d:%d inode=%d", strings.TrimPrefix(path, n.Dir), info.Mode(), stat.Uid, stat.Gid, stat.Ino)
		switch path {
		case n.Path(logDir), n.Path(walDir), filepath.Join(n.MemberDir(), "snap"), filepath.Join(n.MemberDir(), "wal"):
			lines = append(lines, line)
			return fs.SkipDir
		}
		line += fmt.Sprintf(" modified=%d", info.ModTime().UnixNano())
		if info.Mode().IsRegular() {
			sum, err := hashFile(path)
			if err != nil {
				return err
			}
			line += fmt.Sprintf(" sha256=%x", sum[:8])
		}
		lines = append(lines, line)
		return nil
	})
	return strings.Join(lines, "\n"), err
}

func hashFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	sum := sha256.New()
	_, err = io.Copy(sum, f)
	return sum.Sum(nil), err
}
