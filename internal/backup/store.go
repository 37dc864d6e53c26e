package backup

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/klauspost/compress/zstd"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// Entry is a backup in a store.
type Entry struct {
	Location string `json:"location"`
	*Manifest
}

// checkLocation keeps a URL from becoming a folder named "s3:".
func checkLocation(location string) error {
	if strings.Contains(location, "://") {
		return outcome.New(outcome.Usage, "%s is a URL, and only folders and files are supported", location).Hint("mount the storage, or copy the backup to this machine")
	}
	return nil
}

// List returns a store's backups, newest first. A folder with no manifest is no backup (invariant 12).
func List(store string, report progress.Reporter) ([]Entry, error) {
	if err := checkLocation(store); err != nil {
		return nil, err
	}
	children, err := os.ReadDir(store)
	if err != nil {
		return nil, fmt.Errorf("read the store: %w", err)
	}
	entries := []Entry{}
	for _, child := range children {
		location := filepath.Join(store, child.Name())
		manifest, err := readManifest(location)
		switch {
		case err == nil:
			entries = append(entries, Entry{location, manifest})
		case !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) && child.Name() != "lost+found":
			report.Warn("skipping %v", err)
		}
	}
	if len(entries) == 0 {
		if pairs := findPairs(store, 1); len(pairs) > 0 {
			report.Note("%s holds %d backup(s) from cluster-backup.sh, which inspect and restore read; the newest is %s", store, len(pairs), pairs[0].snapshot())
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Or(b.Created.Compare(a.Created), strings.Compare(b.ID, a.ID)) })
	return entries, nil
}

func readManifest(folder string) (*Manifest, error) {
	path := filepath.Join(folder, manifestFile)
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(file, 16<<20))
	if err != nil {
		return nil, err
	}
	manifest, err := parseManifest(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return manifest, nil
}

// newest picks the backup that a store stands for.
func newest(store string, report progress.Reporter) (Entry, error) {
	entries, err := List(store, report)
	if err != nil {
		return Entry{}, err
	}
	if len(entries) == 0 {
		return Entry{}, outcome.New(outcome.Refused, "%s holds no backup", store).Hint("for a snapshot that another tool made, name the file itself")
	}
	list := "see them all with: etcd-restore list " + nodes.Quote(store)
	good := slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool { return len(e.Suspect) > 0 })
	if len(good) == 0 {
		return Entry{}, outcome.New(outcome.Refused, "every backup in %s is suspect, so none is chosen unasked", store).Hint("name one yourself; %s", list)
	}
	if other := slices.IndexFunc(good, func(e Entry) bool { return !sameCluster(e.Manifest, good[0].Manifest) }); other >= 0 {
		return Entry{}, outcome.New(outcome.Refused, "%s holds backups of more than one cluster, such as %s and %s", store, good[0].ID, good[other].ID).Hint("name one yourself; %s", list)
	}
	if skipped := slices.Index(entries, good[0]); skipped > 0 {
		report.Warn("passing over %d newer suspect backup(s); the newest is suspect because %s", skipped, entries[0].Suspect[0])
	}
	return good[0], nil
}

// sameCluster also holds across a loss of all data, after which the same machines have a new UID.
func sameCluster(a, b *Manifest) bool {
	if a.Cluster.Same(b.Cluster) || a.Etcd.ClusterID == b.Etcd.ClusterID && a.Cluster == b.Cluster {
		return true
	}
	return a.Cluster.SameCA(b.Cluster) && slices.ContainsFunc(a.Etcd.Members, func(ours snapshot.Member) bool {
		return slices.ContainsFunc(b.Etcd.Members, func(theirs snapshot.Member) bool { return cluster.SharePeerURL(ours, theirs) })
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

// writeCompressed returns the digest of what was stored.
func writeCompressed(path string, write func(io.Writer) error) (Digest, error) {
	stored := newDigester()
	err := writeFile(path, func(file io.Writer) error {
		compressor, err := zstd.NewWriter(io.MultiWriter(file, stored))
		if err != nil {
			return err
		}
		return cmp.Or(write(compressor), compressor.Close())
	})
	return stored.digest(), err
}

// commit makes a folder a backup. Dying before the rename leaves a folder that nothing lists.
func commit(folder string, manifest *Manifest) error {
	draft := filepath.Join(folder, manifestFile+".part")
	err := writeFile(draft, func(w io.Writer) error {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		return encoder.Encode(manifest)
	})
	if err = cmp.Or(err, syncDir(folder)); err != nil {
		return err
	}
	if err := os.Rename(draft, filepath.Join(folder, manifestFile)); err != nil {
		return err
	}
	return cmp.Or(syncDir(folder), syncDir(filepath.Dir(folder)))
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	// Some network filesystems cannot sync a folder.
	if err = dir.Sync(); errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		err = nil
	}
	return cmp.Or(err, dir.Close())
}
