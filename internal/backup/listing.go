package backup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/signature"
	"github.com/etcd-restore/etcd-restore/internal/store"
)

// listing is all the folders of a store, by what is known of each.
type listing struct {
	// entries are newest first.
	entries []Entry
	// unfinished are the folders that are proven to have no manifest.
	unfinished []folder
	unread     []unread
	// files are those beside the folders.
	files []store.Info
}

// unread is a folder whose manifest is refused, archived or unusable. Nothing in it may be deleted.
type unread struct {
	folder
	// began is from the folder's name, to the second. It is zero if that is not a backup's.
	began time.Time
	err   error
}

func (u unread) mayBeAfter(t time.Time) bool {
	return !u.began.IsZero() && t.Before(u.began.Add(time.Second))
}

func mayHoldBackup(child store.Info) bool { return child.IsDir && child.Name != "lost+found" }

// readStore fails only if the store itself cannot be read. A folder that cannot be read is listed as unread.
func readStore(ctx context.Context, in store.Path, trust signature.Trust) (listing, error) {
	children, err := in.List(ctx)
	if err != nil {
		return listing{}, fmt.Errorf("read the store: %w", err)
	}
	found := listing{entries: []Entry{}, files: slices.DeleteFunc(slices.Clone(children), mayHoldBackup)}
	children = slices.DeleteFunc(children, func(child store.Info) bool { return !mayHoldBackup(child) })
	read, problems := make([]Entry, len(children)), make([]error, len(children))
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for i, child := range children {
		group.Go(func() error {
			read[i], problems[i] = readEntry(groupCtx, in.Join(child.Name), trust)
			read[i].link = child.Link
			if errors.Is(problems[i], store.ErrUnavailable) && !isAny(problems[i], fs.ErrPermission, store.ErrArchived) {
				return problems[i]
			}
			return context.Cause(groupCtx)
		})
	}
	if err := group.Wait(); err != nil {
		return listing{}, fmt.Errorf("read the store: %w", err)
	}
	for i, entry := range read {
		switch {
		case problems[i] == nil:
			found.entries = append(found.entries, entry)
		case errors.Is(problems[i], fs.ErrNotExist):
			found.unfinished = append(found.unfinished, entry.folder)
		default:
			began, _ := timeOfID(entry.path.Base())
			found.unread = append(found.unread, unread{entry.folder, began, problems[i]})
		}
	}
	sortNewestFirst(found.entries)
	learnCAs(ctx, found.entries)
	assess(found.entries, time.Now())
	return found, nil
}

// checkNewerThan fails if a backup that could not be read may be newer than a time. It warns of the other unread folders.
func (l listing) checkNewerThan(t time.Time, report progress.Reporter) (err error) {
	for _, u := range l.unread {
		if u.mayBeAfter(t) {
			err = fmt.Errorf("a backup that may be the newest cannot be read: %w", u.err)
		} else {
			report.Warn("skipping %v", u.err)
		}
	}
	return err
}

// judgeUnread fails rather than leave out what may be the store's newest backup. An unusable manifest only gets
// a warning: other credentials would not fix that, and it must not keep the operator from listing the others.
func (l listing) judgeUnread(report progress.Reporter) error {
	var refused listing
	for _, u := range l.unread {
		if errors.Is(u.err, errBadManifest) {
			report.Warn("skipping %v", u.err)
		} else {
			refused.unread = append(refused.unread, u)
		}
	}
	usable := func(e Entry) bool { return len(e.Suspect) == 0 && e.Damage == "" && !e.Future }
	var newest time.Time
	if i := slices.IndexFunc(l.entries, usable); i >= 0 {
		newest = l.entries[i].Created
	}
	return refused.checkNewerThan(newest, report)
}

// scan reads a store, and fails if its newest backup may be missing from the entries.
func scan(ctx context.Context, in store.Path, trust signature.Trust, report progress.Reporter) (listing, error) {
	found, err := readStore(ctx, in, trust)
	if err != nil {
		return found, err
	}
	return found, found.judgeUnread(report)
}
