package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/ocp"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/store"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// OpenShift's cluster-backup.sh writes two files that have the same time in their names.
const (
	pairTime  = "2006-01-02_150405"
	dirtyMark = "__POSSIBLY_DIRTY__"
)

var pairName = regexp.MustCompile(`^(?:snapshot_(` + pairStamp + `)\.db|static_kuberesources_(` + pairStamp + `)\.tar\.gz)$`)

const pairStamp = `\d{4}-\d\d-\d\d_\d{6}(?:` + dirtyMark + `)?`

// pair is one backup from cluster-backup.sh. Either file may be missing.
type pair struct {
	dir   store.Path
	stamp string
	// complete is set by findPairs if both files are there.
	complete bool
}

func pairOf(file store.Path) (p pair, ok bool) {
	match := pairName.FindStringSubmatch(file.Base())
	if match == nil {
		return pair{}, false
	}
	return pair{dir: file.Dir(), stamp: match[1] + match[2]}, true
}

func (p pair) snapshot() store.Path { return p.dir.Join("snapshot_" + p.stamp + ".db") }
func (p pair) archive() store.Path  { return p.dir.Join("static_kuberesources_" + p.stamp + ".tar.gz") }
func (p pair) dirty() bool          { return strings.HasSuffix(p.stamp, dirtyMark) }

// findPairs looks in a folder, and one level down, where Red Hat's scheduled backups are. The newest comes first.
// With an error, a newer one may have been missed.
func findPairs(ctx context.Context, dir store.Path, depth int) ([]pair, error) {
	var pairs []pair
	children, err := dir.List(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, child := range children {
		if p, ok := pairOf(dir.Join(child.Name)); ok && child.Name == p.snapshot().Base() {
			_, p.complete = folder{files: children}.file(p.archive().Base())
			pairs = append(pairs, p)
		} else if mayHoldBackup(child) && depth > 0 {
			below, belowErr := findPairs(ctx, dir.Join(child.Name), depth-1)
			pairs, err = append(pairs, below...), cmp.Or(err, belowErr)
		}
	}
	slices.SortStableFunc(pairs, func(a, b pair) int { return strings.Compare(b.stamp, a.stamp) })
	return pairs, err
}

// choosePair takes the newest pair that is complete and not dirty, or else the best remaining one. OpenShift's restore
// script takes the newest file of each kind, and those may belong to different backups.
func choosePair(pairs []pair, report progress.Reporter) pair {
	flaws := func(p pair) (n int) {
		if !p.complete {
			n += 2
		}
		if p.dirty() {
			n++
		}
		return n
	}
	best := slices.MinFunc(pairs, func(a, b pair) int { return flaws(a) - flaws(b) })
	if skipped := slices.Index(pairs, best); skipped > 0 {
		report.Warn("skipping %d newer snapshot(s), such as %s, that are marked as possibly dirty or lack their static_kuberesources file", skipped, pairs[0].snapshot().Label())
	}
	report.Note("Using %s", best.snapshot().Label())
	return best
}

var errBadResources = errors.New("the static pod resources cannot be read")

// readPair adds the static pod resources that cluster-backup.sh wrote beside the snapshot.
func (b *Backup) readPair(ctx context.Context, p pair, report progress.Reporter) error {
	if p.dirty() {
		b.suspect = append(b.suspect, "the backup is marked "+dirtyMark+": cluster-backup.sh ran with --force, perhaps during a rollout")
		report.Warn("%s: %s", b.stored.Label(), b.suspect[len(b.suspect)-1])
	}
	resources, err := readResourceArchive(ctx, p.archive())
	switch {
	case errors.Is(err, fs.ErrNotExist):
		report.Warn("%s is missing, so the snapshot comes without its static pod resources", p.archive().Label())
		return nil
	case errors.Is(err, store.ErrUnavailable):
		return err
	case err != nil:
		return outcome.New(outcome.Refused, "%s: %w: %w", p.archive().Label(), errBadResources, err).Hint("copy that file again; or move it away to use only the snapshot, which is valid")
	}
	b.Resources = map[string]ocp.Resources{"": resources}
	if keys, err := kube.ParseKeyring(resources[staticpods.APIServer].Files[ocp.EncryptionConfig].Data); err == nil {
		if err := b.AddKeys(ctx, keys); err != nil {
			return err
		}
	}
	// With encryption through KMS, the snapshot does not show its CA.
	ca := kube.Fingerprint(resources[staticpods.ControllerManager].Files[ocp.RootCA].Data)
	b.Summary.Identity.CAFingerprint = cmp.Or(b.Summary.Identity.CAFingerprint, ca)
	return nil
}

func readResourceArchive(ctx context.Context, path store.Path) (ocp.Resources, error) {
	file, err := path.Open(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	plain, err := gzip.NewReader(file)
	if err != nil {
		return nil, fmt.Errorf("not a gzip file: %w", err)
	}
	resources, err := ocp.ReadArchive(plain)
	// The checksum comes after the archive's end.
	_, rest := io.Copy(io.Discard, io.LimitReader(plain, 1<<20))
	return resources, cmp.Or(rest, err)
}

func (b *Backup) writeResourceArchive(path string, resources ocp.Resources) error {
	return writeFile(path, func(w io.Writer) error {
		compressor := gzip.NewWriter(w)
		return cmp.Or(ocp.WriteArchive(compressor, resources, b.Time), compressor.Close())
	})
}
