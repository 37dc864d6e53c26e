package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/internal/signature"
	"github.com/etcd-restore/etcd-restore/internal/store"
)

// Entry is a backup in a store.
type Entry struct {
	Location string `json:"location"`
	*Manifest
	// Accepted holds the former Suspect reasons, once the operator has accepted the backup.
	Accepted []string `json:"accepted,omitempty"`
	// Damage names a file that is missing or has the wrong size.
	Damage string `json:"damage,omitempty"`
	// Archived names the archive tier that one of its files is in. Retrieved is true while all such files can be read anyway.
	Archived  string            `json:"archived,omitempty"`
	Retrieved bool              `json:"retrieved,omitempty"`
	Signature signature.Verdict `json:"signature"`
	Pinned    bool              `json:"pinned,omitempty"`
	// Ignored names the files beside the manifest that do not count, since the backup's CA has not signed them.
	Ignored []string `json:"ignored,omitempty"`
	Assessment

	folder
	manifestSHA256 string
}

// Good reports whether a backup can be relied on, as far as a listing can tell.
func (e Entry) Good() bool { return len(e.Suspect) == 0 && e.Damage == "" && e.Archived == "" }

// OutOfReach reports whether a backup must be retrieved from an archive tier before it can be read.
func (e Entry) OutOfReach() bool { return e.Archived != "" && !e.Retrieved }

// folder is a store's subfolder, which may or may not be a backup.
type folder struct {
	path  store.Path
	files []store.Info
	link  bool
}

func (f folder) file(name string) (store.Info, bool) {
	if i := slices.IndexFunc(f.files, func(file store.Info) bool { return file.Name == name && !file.IsDir }); i >= 0 {
		return f.files[i], true
	}
	return store.Info{}, false
}

// Locate turns what the operator typed into a path.
func Locate(ctx context.Context, location string, o store.Options) (store.Path, error) {
	path, err := store.Parse(ctx, location, o)
	if errors.Is(err, store.ErrLocation) {
		return path, (&outcome.Error{Code: outcome.Usage, Err: err}).Hint("a store is a folder, or a URL such as s3://BUCKET/FOLDER")
	}
	return path, err
}

// List returns a store's backups, newest first. A folder with no manifest is not a backup (invariant 12).
func List(ctx context.Context, in store.Path, trust signature.Trust, report progress.Reporter) ([]Entry, error) {
	found, err := scan(ctx, in, trust, report)
	if err == nil && len(found.entries) == 0 {
		// The scan has warned of the folders that cannot be read.
		if pairs, _ := findPairs(ctx, in, 1); len(pairs) > 0 {
			report.Note("%s holds %d backup(s) from cluster-backup.sh, which inspect and restore read; the newest is %s", in.Label(), len(pairs), pairs[0].snapshot().Label())
		}
	}
	if err == nil && len(found.entries) > 0 {
		report.Note("list checks only that each file is there and has the right size. To verify the content too: %s", outcome.Command("etcd-restore verify %s --all", shell.Quote(in.String())))
	}
	if slices.ContainsFunc(found.entries, func(e Entry) bool { return len(e.Suspect) > 0 }) {
		report.Note("A suspect backup may lack data, so it is never chosen automatically. You can still name it, or accept it")
	}
	return found.entries, err
}

func sortNewestFirst(entries []Entry) {
	slices.SortStableFunc(entries, func(a, b Entry) int { return cmp.Or(b.Created.Compare(a.Created), strings.Compare(b.ID, a.ID)) })
}

// errBadManifest marks a manifest that was read, and cannot be used.
var errBadManifest = errors.New("the manifest cannot be used")

// badManifest is an errBadManifest that says only its cause.
type badManifest struct{ error }

func (badManifest) Is(target error) bool { return target == errBadManifest }
func (b badManifest) Unwrap() error      { return b.error }

// readEntry returns the folder's files even if it has no manifest. Only then does the error wrap fs.ErrNotExist.
func readEntry(ctx context.Context, path store.Path, trust signature.Trust) (e Entry, err error) {
	e.Location, e.path = path.String(), path
	text, err := e.readManifest(ctx)
	if err != nil {
		return e, err
	}
	if e.Manifest, err = parseManifest(text); err != nil {
		return e, fmt.Errorf("%s: %w", path.Join(manifestFile).Label(), badManifest{err})
	}
	e.manifestSHA256 = sumOf(text)
	if e.Signature, err = e.readSignature(ctx, text, trust); err != nil {
		return e, err
	}
	e.readRecords(ctx)
	for _, payload := range e.payloads() {
		if file, there := e.file(payload.name); !there {
			e.Damage = payload.name + " is missing"
		} else if file.Size != payload.Stored.Size {
			e.Damage = fmt.Sprintf("%s has %d bytes, not %d", payload.name, file.Size, payload.Stored.Size)
		}
	}
	if e.Signature.State == signature.Wrong {
		e.Damage = trust.Admit(e.Signature).Error()
	}
	e.Archived, e.Retrieved = e.archiveTier()
	e.CurrentName = e.ClusterName
	return e, nil
}

// readManifest lists the folder too. A folder with no manifest gets deleted, so both the listing and the read must
// show that it has none. They can disagree once if a backup or a prune is running.
func (f *folder) readManifest(ctx context.Context) (text []byte, err error) {
	manifest := f.path.Join(manifestFile)
	_, isBackup := timeOfID(f.path.Base())
	for range 2 {
		if f.files, err = f.path.List(ctx); err != nil {
			return nil, err
		}
		_, listed := f.file(manifestFile)
		if !listed && !isBackup {
			return nil, &fs.PathError{Op: "open", Path: manifest.Label(), Err: fs.ErrNotExist}
		}
		text, err = manifest.ReadAll(ctx, maxManifestSize)
		absent := errors.Is(err, fs.ErrNotExist)
		switch {
		case err != nil && !absent:
			return nil, err
		case listed && !absent:
			return text, nil
		case !listed && absent:
			return nil, err
		}
	}
	return nil, fmt.Errorf("%s: cannot tell whether the file exists: listing the folder and reading the file disagree", manifest.Label())
}

// archiveTier looks at the files that a restore reads.
func (e Entry) archiveTier() (tier string, retrieved bool) {
	names := []string{manifestFile}
	for _, payload := range e.payloads() {
		names = append(names, payload.name)
	}
	for _, name := range names {
		file, _ := e.file(name)
		if file.Archived != "" && !file.Retrieved {
			return file.Archived, false
		}
		tier = cmp.Or(tier, file.Archived)
	}
	return tier, tier != ""
}
