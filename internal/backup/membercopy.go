package backup

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/memberdata"
	"github.com/etcd-restore/etcd-restore/internal/memory"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/scratch"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/internal/store"
)

// kubeadmCopy starts the name of the folder into which kubeadm upgrade copies the data directory.
const kubeadmCopy = "kubeadm-backup-etcd-"

// locateMember reports whether a folder on this machine is a copy of a member's data: member/ itself, a data
// directory, or kubeadm's folder around one.
func (b *Backup) locateMember(path store.Path) bool {
	dir := path.OnDisk()
	if dir == "" {
		return false
	}
	candidates := []string{dir, filepath.Join(dir, "member")}
	if absolute, err := filepath.Abs(dir); err == nil && strings.HasPrefix(filepath.Base(absolute), kubeadmCopy) {
		entries, _ := os.ReadDir(dir) // The search for a store reports a folder that cannot be read.
		for _, entry := range entries {
			candidates = append(candidates, filepath.Join(dir, entry.Name(), "member"))
		}
	}
	for _, member := range candidates {
		if info, err := os.Stat(filepath.Join(member, "snap", "db")); err == nil && info.Mode().IsRegular() {
			b.Location, b.member = path.String(), member
			b.Time, b.TimeFrom = info.ModTime().UTC(), "file"
			return true
		}
	}
	return false
}

// applyWAL makes a snapshot of the member's data, whose database is behind its WAL (invariant 13).
func (b *Backup) applyWAL(ctx context.Context, report progress.Reporter) (err error) {
	if b.scratch, err = scratch.New(); err != nil {
		return &outcome.Error{Code: outcome.Failed, Err: err}
	}
	b.plain = b.scratch.Join("snapshot.db")
	err = progress.Do(report, "Applying the WAL to a copy of the database", 0, func(io.Writer) error {
		_, err := memberdata.Replay(ctx, b.member, b.plain)
		return err
	})
	isThisMachine := errors.Is(err, memory.ErrShort) || errors.As(err, new(*fs.PathError)) && !errors.Is(err, fs.ErrNotExist)
	if err == nil || isThisMachine {
		return err
	}
	refusal := &outcome.Error{Code: outcome.Refused, Err: err}
	return refusal.Hint("use another backup; if you have none, try the database without its WAL, which can lack the latest writes: name %s and add --waive no-checksum",
		shell.Quote(filepath.Join(b.member, "snap", "db")))
}
