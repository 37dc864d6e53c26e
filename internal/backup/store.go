package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/store"
)

// Entry is a backup in a store.
type Entry struct {
	Location string `json:"location"`
	*Manifest
	// Accepted has what Suspect had, once the operator has accepted the backup.
	Accepted []string `json:"accepted,omitempty"`
	// Damage names a file that is missing or has the wrong size.
	Damage string `json:"damage,omitempty"`

	folder
}

// Good reports whether a backup can be relied on, as far as a listing can tell.
func (e Entry) Good() bool { return len(e.Suspect) == 0 && e.Damage == "" }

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
		return path, (&outcome.Error{Code: outcome.Usage, Err: err}).Hint("a store is a folder, or a URL such as 's3://BUCKET/FOLDER?region=eu-west-1'")
	}
	return path, err
}

// List returns a store's backups, newest first. A folder with no manifest is no backup (invariant 12).
func List(ctx context.Context, in store.Path, report progress.Reporter) ([]Entry, error) {
	entries, _, err := scan(ctx, in, report)
	if err == nil && len(entries) == 0 {
		if pairs := findPairs(ctx, in, 1); len(pairs) > 0 {
			report.Note("%s holds %d backup(s) from cluster-backup.sh, which inspect and restore read; the newest is %s", in.Label(), len(pairs), pairs[0].snapshot().Label())
		}
	}
	return entries, err
}

// scan also returns the folders that have no manifest. It fails rather than leave out what may be the newest backup, but
// then still returns the others. An older one that the store will not hand over, as from an archive tier, is skipped.
func scan(ctx context.Context, in store.Path, report progress.Reporter) (entries []Entry, unfinished []folder, err error) {
	children, err := in.List(ctx)
	if err != nil {
		return nil, nil, fmt.Errorf("read the store: %w", err)
	}
	children = slices.DeleteFunc(children, func(child store.Info) bool { return !child.IsDir || child.Name == "lost+found" })
	read, problems := make([]Entry, len(children)), make([]error, len(children))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for i, child := range children {
		group.Go(func() error {
			read[i], problems[i] = readEntry(ctx, in.Join(child.Name))
			read[i].link = child.Link
			if errors.Is(problems[i], store.ErrUnavailable) && !errors.Is(problems[i], fs.ErrPermission) {
				return problems[i]
			}
			return context.Cause(ctx)
		})
	}
	if err := group.Wait(); err != nil {
		return nil, nil, fmt.Errorf("read the store: %w", err)
	}
	entries = []Entry{}
	for i, entry := range read {
		switch {
		case problems[i] == nil:
			entries = append(entries, entry)
		case errors.Is(problems[i], fs.ErrNotExist):
			unfinished = append(unfinished, entry.folder)
		case errors.Is(problems[i], store.ErrUnavailable) && mayBeNewest(entry.folder, read):
			err = fmt.Errorf("read the store: %w", problems[i])
		default:
			report.Warn("skipping %v", problems[i])
		}
	}
	sortNewestFirst(entries)
	return entries, unfinished, err
}

func mayBeNewest(unread folder, entries []Entry) bool {
	began, isBackup := timeOfID(unread.path.Base())
	return isBackup && !slices.ContainsFunc(entries, func(e Entry) bool { return e.Manifest != nil && e.Good() && e.Created.Sub(began) >= time.Second })
}

func sortNewestFirst(entries []Entry) {
	slices.SortStableFunc(entries, func(a, b Entry) int { return cmp.Or(b.Created.Compare(a.Created), strings.Compare(b.ID, a.ID)) })
}

// readEntry returns the folder's files even if it has no manifest.
func readEntry(ctx context.Context, path store.Path) (e Entry, err error) {
	e.Location, e.path = path.String(), path
	if e.files, err = path.List(ctx); err != nil {
		return e, err
	}
	if _, finished := e.file(manifestFile); !finished {
		return e, &fs.PathError{Op: "open", Path: path.Join(manifestFile).Label(), Err: fs.ErrNotExist}
	}
	text, err := path.Join(manifestFile).ReadAll(ctx, 16<<20)
	if err != nil {
		return e, err
	}
	if e.Manifest, err = parseManifest(text); err != nil {
		return e, fmt.Errorf("%s: %w", path.Join(manifestFile).Label(), err)
	}
	if _, accepted := e.file(acceptedFile); accepted {
		e.Accepted, e.Suspect = e.Suspect, []string{}
	}
	for _, payload := range e.payloads() {
		if file, there := e.file(payload.name); !there {
			e.Damage = payload.name + " is missing"
		} else if file.Size != payload.Stored.Size {
			e.Damage = fmt.Sprintf("%s has %d bytes, not %d", payload.name, file.Size, payload.Stored.Size)
		}
	}
	return e, nil
}
