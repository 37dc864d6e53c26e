package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
)

// Extraction is what extract writes.
type Extraction struct {
	Backup   string `json:"backup"`
	Snapshot string `json:"snapshot"`
	// FilesDir holds a folder for each master. It is empty if the backup covers none.
	FilesDir string `json:"filesDir,omitempty"`
	Files    int    `json:"files"`
	DryRun   bool   `json:"dryRun"`
}

// Extract writes the plain snapshot and the masters' files into dir. It overwrites nothing, and
// leaves nothing behind if it fails. Every file is private, whatever its mode was on the node.
func (b *Backup) Extract(ctx context.Context, dir string, dryRun bool, report progress.Reporter) (Extraction, error) {
	if err := checkLocation(dir); err != nil {
		return Extraction{}, err
	}
	e := Extraction{Backup: b.Location, Snapshot: filepath.Join(dir, "snapshot.db"), DryRun: dryRun}
	if err := b.eachFile(func(string, io.Reader) error { e.Files++; return nil }); err != nil {
		return e, err
	}
	if e.Files > 0 {
		e.FilesDir = filepath.Join(dir, "files")
	}
	for _, path := range []string{e.Snapshot, e.FilesDir} {
		if _, err := os.Lstat(path); err == nil {
			return e, outcome.New(outcome.Refused, "%s exists already", path).Hint("give --to a new or empty folder")
		} else if !errors.Is(err, fs.ErrNotExist) {
			return e, err
		}
	}
	if dryRun {
		return e, nil
	}
	err := progress.Do(report, "Writing the files", b.File.Info().Size, func(moved io.Writer) error {
		if err := b.extractSnapshot(ctx, e.Snapshot, moved); err != nil {
			return err
		}
		err := b.eachFile(func(name string, content io.Reader) error { return copyTo(filepath.Join(e.FilesDir, name), content) })
		if err != nil {
			err = errors.Join(err, os.Remove(e.Snapshot), os.RemoveAll(e.FilesDir))
		}
		return err
	})
	if err != nil {
		return e, fmt.Errorf("extract: %w", err)
	}
	return e, nil
}

func (b *Backup) extractSnapshot(ctx context.Context, path string, moved io.Writer) error {
	plain, err := os.Open(b.plain)
	if err != nil {
		return err
	}
	defer func() { _ = plain.Close() }()
	defer context.AfterFunc(ctx, func() { _ = plain.Close() })()
	return copyTo(path, io.TeeReader(plain, moved))
}

func copyTo(path string, content io.Reader) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return writeFile(path, func(w io.Writer) error {
		_, err := io.Copy(w, content)
		return err
	})
}
