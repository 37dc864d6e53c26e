package backup

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/store"
	"github.com/etcd-restore/etcd-restore/internal/wait"
)

const (
	// manyBackups is where listing all files at once begins to save requests.
	manyBackups = 20
	// Two backups that run at once do not see each other, so a few are read even if the first would do.
	newestBatch = 4
	newestLimit = 8 * newestBatch
	// A manifest that a store received more than longUpload after its backup began may be a copy.
	longUpload = time.Hour
	// storeClockSlack is how far a store's clock may be behind a backup's.
	storeClockSlack = 5 * time.Minute
)

// readNewest reads only the backups that a bucket has received last, if those are enough to make the choice that all of them would give.
// Whatever is in doubt, including every error, is left to readStore.
func readNewest(ctx context.Context, in folder, o OpenOptions) (found listing, isEnough bool) {
	if len(in.files) < manyBackups || o.Label != "" {
		return found, false
	}
	// An ID starts with its year. The change log's many files are left out by that.
	files, err := in.path.ListFolders(ctx, "2")
	if err != nil || files == nil {
		return found, false
	}
	return readLastStored(ctx, in, files, o)
}

// readLastStored takes the files of each of the store's folders.
func readLastStored(ctx context.Context, in folder, files map[string][]store.Info, o OpenOptions) (found listing, isEnough bool) {
	renamed, rest := lastStoredFirst(in, files)
	for len(rest) > 0 && len(found.entries) < newestLimit {
		names := slices.Concat(renamed, rest[:min(newestBatch, len(rest))])
		renamed, rest = nil, rest[min(newestBatch, len(rest)):]
		entries := make([]Entry, len(names))
		for i, err := range wait.Each(names, func(i int, name string) (err error) {
			entries[i], err = readEntry(ctx, in.path.Join(name), o.Trust)
			return err
		}) {
			if err == nil {
				found.entries = append(found.entries, entries[i])
			} else if !errors.Is(err, fs.ErrNotExist) {
				return found, false
			}
		}
		sortNewestFirst(found.entries)
		assess(found.entries, time.Now())
		if best := choices(found.entries); len(best) > 0 && best[0].isOf(o.Cluster) && best[0].isOriginalIn(in.path, files) && best[0].outranks(rest, files) {
			return found, true
		}
	}
	return found, false
}

// lastStoredFirst returns the folders that have a backup's name and a manifest, by the store's own dates, and before them all that have another name.
func lastStoredFirst(in folder, files map[string][]store.Info) (renamed, names []string) {
	stored := map[string]time.Time{}
	for _, child := range in.files {
		manifest, isFinished := folder{files: files[child.Name]}.file(manifestFile)
		switch {
		case !mayHoldBackup(child):
		case !IsID(child.Name) || files[child.Name] == nil:
			renamed = append(renamed, child.Name)
		case isFinished:
			names, stored[child.Name] = append(names, child.Name), manifest.Modified
		}
	}
	slices.SortFunc(names, func(a, b string) int { return cmp.Or(stored[b].Compare(stored[a]), strings.Compare(b, a)) })
	return renamed, names
}

// isOriginalIn reports whether the backup was written to this store when it was taken.
// The date tells apart two buckets of one name on different servers.
func (e Entry) isOriginalIn(in store.Path, files map[string][]store.Info) bool {
	manifest, _ := folder{files: files[e.ID]}.file(manifestFile)
	delay := manifest.Modified.Sub(e.Created)
	return slices.Contains(e.StoreHashes, hashOfStore(in)) && -storeClockSlack <= delay && delay <= longUpload
}

// outranks reports whether none of some backups, which were stored before this one, could be chosen in its place or show another cluster.
// One that was stored after this one began may have been taken after it, since copying changes the order of a store's dates.
func (e Entry) outranks(unread []string, files map[string][]store.Info) bool {
	return e.Alone && !e.Future && !e.isMoved() && !slices.ContainsFunc(unread, func(name string) bool {
		_, isSigned := folder{files: files[name]}.file(signatureFile)
		manifest, _ := folder{files: files[name]}.file(manifestFile)
		began, _ := timeOfID(name)
		return !later(began, manifest.Modified).Before(e.Created.Truncate(time.Second)) || isSigned && !e.claimsSignature()
	})
}

// isAlone reports whether the stores were read completely, and hold only this cluster's backups.
func (p *Prepared) isAlone(m *Manifest) bool {
	taken, earlier := withNewest(m, p.earlier)
	return !p.partlyRead && !slices.ContainsFunc(earlier, func(e Entry) bool { return !e.goesWith(taken) })
}

// storeHashes leaves out a store that could not be reached, and so was not read.
func (p *Prepared) storeHashes() (hashes []string) {
	for _, t := range p.targets {
		if t.err == nil {
			hashes = append(hashes, hashOfStore(t.path))
		}
	}
	return hashes
}

// hashOfStore leaves out a URL's parameters, which differ between machines that use one bucket.
func hashOfStore(in store.Path) string {
	location, _, _ := strings.Cut(in.String(), "?")
	return sumOf([]byte(location))
}
