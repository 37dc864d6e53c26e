package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/openshift"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/scratch"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// OpenOptions say what to open.
type OpenOptions struct {
	// Location is a backup's folder, a store, a snapshot file in any wrapping, what cluster-backup.sh wrote, or "-" for Stdin.
	Location        string
	Stdin           io.Reader
	AllowNoChecksum bool
}

// Backup is a verified backup or snapshot.
type Backup struct {
	// Location names this very backup, and Store where it was chosen from, if it was.
	Location, Store string
	// Manifest is nil for another tool's snapshot.
	Manifest *Manifest
	File     *snapshot.File
	Summary  objects.Summary
	// Time is when it was taken. TimeFrom is "manifest", "leases" or "file", or "" if there is no telling.
	Time     time.Time
	TimeFrom string
	// Resources are OpenShift's static pod resources, by master. The vendor's backup names no master.
	Resources map[string]openshift.Resources

	suspect []string
	plain   string
	scratch *scratch.Dir
}

// Open finds a backup and verifies all of it. The input is only read (invariant 3).
// A fault in the backup is an error with the code outcome.Refused.
func Open(ctx context.Context, o OpenOptions, report progress.Reporter) (*Backup, error) {
	if err := checkLocation(o.Location); err != nil {
		return nil, err
	}
	b := &Backup{Location: o.Location}
	err := b.locate(report)
	if err == nil {
		err = b.verify(ctx, o, report)
	}
	if p, ok := pairOf(b.Location); ok && err == nil && b.Manifest == nil {
		err = b.readPair(p, report)
	}
	if err != nil {
		b.Close()
		// An interrupt says nothing about the backup.
		return nil, cmp.Or(context.Cause(ctx), b.advise(err))
	}
	if strings.HasSuffix(b.Location, ".part") {
		report.Warn("%s is named like an unfinished download, but it is whole", b.Location)
	}
	return b, nil
}

// Close removes the unpacked copy, if one was made.
func (b *Backup) Close() {
	if b.File != nil {
		_ = b.File.Close()
	}
	if b.scratch != nil {
		b.scratch.Remove()
	}
}

func (b *Backup) locate(report progress.Reporter) error {
	if b.Location == "-" {
		return nil
	}
	if p, ok := pairOf(b.Location); ok && exists(b.Location) {
		b.Location = p.snapshot()
	}
	info, err := os.Stat(b.Location)
	switch {
	case err != nil:
		return err
	case !info.IsDir() && filepath.Base(b.Location) == manifestFile:
		b.Location = filepath.Dir(b.Location)
	case !info.IsDir():
		if info.Mode().IsRegular() {
			b.Time, b.TimeFrom = info.ModTime().UTC(), "file"
		}
		return nil
	}
	b.Manifest, err = readManifest(b.Location)
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if _, err := os.Stat(filepath.Join(b.Location, snapshotFile)); err == nil {
		return outcome.New(outcome.Refused, "%s has no manifest, so the backup never finished", b.Location).
			Hint("use another backup, or try its snapshot alone: %s", nodes.Quote(filepath.Join(b.Location, snapshotFile)))
	}
	if ours, _ := List(b.Location, progress.Silent{}); len(ours) == 0 {
		if pairs := findPairs(b.Location, 1); len(pairs) > 0 {
			b.Store, b.Location = b.Location, choosePair(pairs, report).snapshot()
			return b.locate(report)
		}
	}
	entry, err := newest(b.Location, report)
	if err != nil {
		return err
	}
	b.Store, b.Location, b.Manifest = b.Location, entry.Location, entry.Manifest
	report.Note("Using %s, the newest backup in %s that is not suspect", entry.ID, b.Store)
	return nil
}

func (b *Backup) verify(ctx context.Context, o OpenOptions, report progress.Reporter) error {
	path := b.Location
	if b.Manifest != nil {
		path = filepath.Join(b.Location, snapshotFile)
	}
	if err := b.unpack(ctx, path, o.Stdin, report); err != nil {
		return inFile(path, err)
	}
	return progress.Do(report, "Verifying the backup", 0, func(io.Writer) (err error) {
		// A download that stopped on a page boundary looks like a raw database.
		allowRaw := o.AllowNoChecksum && b.Manifest == nil && !strings.HasSuffix(path, ".part")
		if b.File, err = snapshot.Open(ctx, b.plain, snapshot.Options{AllowNoChecksum: allowRaw}); err != nil {
			return inFile(path, err)
		}
		if b.Summary, err = objects.Summarize(ctx, b.File); err != nil {
			return inFile(path, err)
		}
		if b.Manifest == nil {
			b.suspect = b.Summary.OpenShift.Rollouts(nil)
			if !b.Summary.LastSeen.IsZero() {
				b.Time, b.TimeFrom = b.Summary.LastSeen, "leases"
			}
			return nil
		}
		b.Time, b.TimeFrom, b.suspect = b.Manifest.Created, "manifest", b.Manifest.Suspect
		b.Summary.Identity.CAFingerprint = cmp.Or(b.Summary.Identity.CAFingerprint, b.Manifest.Cluster.CAFingerprint)
		if err := b.Manifest.Snapshot.Plain.match(Digest{b.File.Info().Size, b.File.Info().SHA256}); err != nil {
			return inFile(path, err)
		}
		if err := b.readResources(); err != nil {
			return (&outcome.Error{Code: outcome.Refused, Err: err}).Hint("the snapshot is sound, and can be named alone: %s", nodes.Quote(path))
		}
		return nil
	})
}

func inFile(path string, err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok && failure.Path == path {
		return err
	}
	if path == "-" {
		path = "standard input"
	}
	return fmt.Errorf("%s: %w", path, err)
}

// unpack sets b.plain to a bare database, which is the input itself where it can be.
func (b *Backup) unpack(ctx context.Context, path string, input io.Reader, report progress.Reporter) (err error) {
	var size int64
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			if plain, err := snapshot.Plain(path); err != nil || plain && b.Manifest == nil {
				b.plain = path
				return err
			}
			size = info.Size()
		}
		input = file
	}
	if b.scratch, err = scratch.New(); err != nil {
		return &outcome.Error{Code: outcome.Failed, Err: err}
	}
	b.plain = b.scratch.Join("snapshot.db")
	return progress.Do(report, "Unpacking the backup", size, func(moved io.Writer) error {
		if b.Manifest == nil {
			return snapshot.Unwrap(ctx, io.TeeReader(input, moved), path, b.plain)
		}
		stored := newDigester()
		input = io.TeeReader(input, io.MultiWriter(stored, moved))
		unwrapErr := snapshot.Unwrap(ctx, input, path, b.plain)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		// The manifest can say more exactly what is wrong than the decompressor can.
		_, err := io.Copy(io.Discard, input)
		return cmp.Or(err, b.Manifest.Snapshot.Stored.match(stored.digest()), unwrapErr)
	})
}

// advise gives a failure to open a backup its exit code and next step.
func (b *Backup) advise(err error) error {
	refused := &outcome.Error{Code: outcome.Refused, Err: err}
	is := func(kinds ...error) bool {
		for _, kind := range kinds {
			if errors.Is(err, kind) {
				return true
			}
		}
		return false
	}
	switch {
	case errors.As(err, new(*outcome.Error)):
		return err
	case is(syscall.ENOSPC, syscall.EDQUOT):
		return (&outcome.Error{Code: outcome.Failed, Err: err}).Hint("this machine is short of room to unpack the backup; set TMPDIR to a folder with more")
	case is(fs.ErrNotExist, fs.ErrPermission):
		return refused.Hint("check the path; BACKUP is a backup's folder, a store or a snapshot file")
	case strings.HasSuffix(b.Location, ".part"):
		refused.Err = fmt.Errorf("this is a .part file, left by a snapshot that never finished: %w", err)
		return refused.Hint("use the file without .part, or an earlier snapshot")
	case is(snapshot.ErrNoChecksum):
		return refused.Hint("if it is a copy of member/snap/db and there is nothing better, add --waive no-checksum")
	case is(snapshot.ErrNotSnapshot):
		return refused.Hint("BACKUP is a backup's folder, a store, or an etcd snapshot, which may be compressed or archived")
	case is(snapshot.ErrEmpty, snapshot.ErrTruncated, snapshot.ErrChecksum, snapshot.ErrDamaged):
		return refused.Hint("copy it again from where it was made, or use another backup")
	}
	return refused
}
