package backup

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/changelog"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/store"
)

// The values of ExtractOptions.Format.
const (
	FormatPlain     = "plain"
	FormatOpenShift = "openshift"
)

// ExtractOptions say what to write, and where.
type ExtractOptions struct {
	Dir, Format string
	// Master names the one whose static pod resources FormatOpenShift takes.
	Master string
	// RaiseRevision is for a restore that would otherwise take the revision back.
	RaiseRevision bool
	DryRun        bool
}

// Extraction is what extract writes.
type Extraction struct {
	Backup   string `json:"backup"`
	Snapshot string `json:"snapshot"`
	// FilesDir holds a folder for each master. It is empty if the backup covers none.
	FilesDir string `json:"filesDir,omitempty"`
	Files    int    `json:"files"`
	// Resources is OpenShift's archive, with the static pod resources of Master.
	Resources string              `json:"resources,omitempty"`
	Master    string              `json:"master,omitempty"`
	DryRun    bool                `json:"dryRun"`
	Replayed  *changelog.Replayed `json:"replayed,omitempty"`
	// Revision is the snapshot's new revision, if it is raised.
	Revision int64 `json:"revision,omitempty"`
}

// Extract writes the plain snapshot and the masters' files into a folder. It overwrites nothing, and
// leaves nothing behind if it fails. Every file is private, whatever its mode was on the node.
func (b *Backup) Extract(ctx context.Context, o ExtractOptions, report progress.Reporter) (Extraction, error) {
	if store.IsURL(o.Dir) {
		return Extraction{}, outcome.New(outcome.Usage, "%s is a URL, and extract writes only to a folder", store.Label(o.Dir)).Hint("give --to a folder on this machine")
	}
	e, plan := Extraction{Backup: b.Location, DryRun: o.DryRun, Replayed: b.Replayed}, b.planPlain
	if o.Format == FormatOpenShift {
		plan = b.planPair
	}
	writeRest, err := plan(ctx, o, &e)
	if err != nil {
		return e, err
	}
	for _, path := range []string{e.Snapshot, e.FilesDir, e.Resources} {
		if _, err := os.Lstat(path); err == nil {
			return e, outcome.New(outcome.Refused, "%s already exists", path).Hint("give --to a new or empty folder")
		} else if !errors.Is(err, fs.ErrNotExist) {
			return e, err
		}
	}
	size := b.File.Info().Size
	writeSnapshot := func(moved io.Writer) error { return b.extractSnapshot(ctx, e.Snapshot, moved) }
	if o.RaiseRevision {
		if e.Revision, err = b.raisedRevision(time.Now(), report); err != nil {
			return e, err
		}
		size = 0 // It is known only once the old revisions are dropped.
		writeSnapshot = func(io.Writer) error { return b.extractRaised(ctx, e.Snapshot, e.Revision) }
	}
	if o.DryRun {
		return e, nil
	}
	err = progress.Do(report, "Writing the files", size, func(moved io.Writer) error {
		if err := writeSnapshot(moved); err != nil {
			return err
		}
		if err := writeRest(); err != nil {
			return errors.Join(err, os.Remove(e.Snapshot), os.RemoveAll(e.FilesDir))
		}
		return nil
	})
	if err != nil {
		return e, fmt.Errorf("extract: %w", err)
	}
	return e, nil
}

func (b *Backup) planPlain(_ context.Context, o ExtractOptions, e *Extraction) (writeRest func() error, err error) {
	e.Snapshot = filepath.Join(o.Dir, "snapshot.db")
	err = b.eachFile(func(*tar.Header, io.Reader) error { e.Files++; return nil })
	if e.Files > 0 {
		e.FilesDir = filepath.Join(o.Dir, "files")
	}
	return func() error {
		return b.eachFile(func(header *tar.Header, content io.Reader) error {
			return copyTo(filepath.Join(e.FilesDir, header.Name), content)
		})
	}, err
}

// planPair plans what cluster-backup.sh would have written on one master.
func (b *Backup) planPair(ctx context.Context, o ExtractOptions, e *Extraction) (writeRest func() error, err error) {
	complete := slices.DeleteFunc(slices.Sorted(maps.Keys(b.Resources)), func(name string) bool { return !b.Resources[name].Complete() })
	present, err := findPairs(ctx, store.Local(o.Dir), 0)
	switch {
	case err != nil:
		return nil, err
	case len(complete) == 0:
		return nil, outcome.New(outcome.Refused, "the backup holds no OpenShift master's static pod resources").
			Hint("use a backup that was taken with --node or --local; without --format, extract writes the snapshot alone")
	case o.Master != "" && !slices.Contains(complete, o.Master):
		return nil, outcome.New(outcome.Refused, "the backup has no static pod resources under the name %s", o.Master).
			Hint("leave --master off%s", strings.TrimSuffix(", or name one of: "+strings.Join(complete, ", "), ", or name one of: "))
	// OpenShift's restore script would take the newest file of each kind, whichever backup it is from.
	case len(present) > 0:
		return nil, outcome.New(outcome.Refused, "%s already holds a backup", o.Dir).Hint("give --to a new or empty folder")
	}
	p := pair{dir: store.Local(o.Dir), stamp: b.Time.UTC().Format(pairTime)}
	if len(b.Brief().Suspect) > 0 {
		p.stamp += dirtyMark
	}
	e.Snapshot, e.Resources, e.Master = p.snapshot().String(), p.archive().String(), cmp.Or(o.Master, complete[0])
	return func() error { return b.writeResourceArchive(e.Resources, b.Resources[e.Master]) }, nil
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

func (b *Backup) extractRaised(ctx context.Context, path string, revision int64) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return b.File.WriteRaised(ctx, path, revision)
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

// writeFile creates a private file that must not exist yet, and makes it durable. It leaves nothing behind if it fails.
func writeFile(path string, write func(io.Writer) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err = write(file); err == nil {
		err = file.Sync()
	}
	if err = cmp.Or(err, file.Close()); err != nil {
		_ = os.Remove(path)
	}
	return err
}
