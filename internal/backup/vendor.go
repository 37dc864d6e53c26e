package backup

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/openshift"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// OpenShift's cluster-backup.sh writes two files that have the same time in their names.
const (
	pairTime  = "2006-01-02_150405"
	dirtyMark = "__POSSIBLY_DIRTY__"
)

var pairName = regexp.MustCompile(`^(?:snapshot_(` + pairStamp + `)\.db|static_kuberesources_(` + pairStamp + `)\.tar\.gz)$`)

const pairStamp = `\d{4}-\d\d-\d\d_\d{6}(?:` + dirtyMark + `)?`

// pair is one of the vendor's backups. Either file may be missing.
type pair struct{ dir, stamp string }

func pairOf(file string) (p pair, ok bool) {
	match := pairName.FindStringSubmatch(filepath.Base(file))
	if match == nil {
		return pair{}, false
	}
	return pair{filepath.Dir(file), match[1] + match[2]}, true
}

func (p pair) snapshot() string { return filepath.Join(p.dir, "snapshot_"+p.stamp+".db") }
func (p pair) archive() string {
	return filepath.Join(p.dir, "static_kuberesources_"+p.stamp+".tar.gz")
}
func (p pair) dirty() bool { return strings.HasSuffix(p.stamp, dirtyMark) }

func exists(file string) bool {
	_, err := os.Stat(file)
	return !errors.Is(err, fs.ErrNotExist)
}

// findPairs looks in a folder, and one level down, where the vendor's scheduled backups are. The newest comes first.
func findPairs(dir string, depth int) []pair {
	var pairs []pair
	children, _ := os.ReadDir(dir) // What cannot be read holds none.
	for _, child := range children {
		file := filepath.Join(dir, child.Name())
		if p, ok := pairOf(file); ok && file == p.snapshot() {
			pairs = append(pairs, p)
		} else if child.IsDir() && depth > 0 {
			pairs = append(pairs, findPairs(file, depth-1)...)
		}
	}
	slices.SortStableFunc(pairs, func(a, b pair) int { return strings.Compare(b.stamp, a.stamp) })
	return pairs
}

// choosePair takes the newest that is whole and clean, or else the best that there is. The vendor's
// script takes the newest of each kind, which may belong to different backups.
func choosePair(pairs []pair, report progress.Reporter) pair {
	flaws := func(p pair) (n int) {
		if !exists(p.archive()) {
			n += 2
		}
		if p.dirty() {
			n++
		}
		return n
	}
	best := slices.MinFunc(pairs, func(a, b pair) int { return flaws(a) - flaws(b) })
	if skipped := slices.Index(pairs, best); skipped > 0 {
		report.Warn("passing over %d newer snapshot(s), such as %s, that are possibly dirty or lack their static_kuberesources file", skipped, pairs[0].snapshot())
	}
	report.Note("Using %s", best.snapshot())
	return best
}

// readPair adds what the vendor's backup has beside its snapshot.
func (b *Backup) readPair(p pair, report progress.Reporter) error {
	if p.dirty() {
		b.suspect = append(b.suspect, "it is marked "+dirtyMark+": it was taken with --force, perhaps in mid-rollout")
		report.Warn("%s: %s", b.Location, b.suspect[len(b.suspect)-1])
	}
	if !exists(p.archive()) {
		report.Warn("%s is missing, so the snapshot comes without its static pod resources", p.archive())
		return nil
	}
	resources, err := readResourceArchive(p.archive())
	if err != nil {
		return outcome.New(outcome.Refused, "%s: %w", p.archive(), err).Hint("copy it again; or move it away to use the snapshot alone, which is sound")
	}
	b.Resources = map[string]openshift.Resources{"": resources}
	// With encryption on, the snapshot does not show its CA.
	ca := kube.Fingerprint(resources[staticpods.ControllerManager].Files[openshift.RootCA].Data)
	b.Summary.Identity.CAFingerprint = cmp.Or(b.Summary.Identity.CAFingerprint, ca)
	return nil
}

func readResourceArchive(path string) (openshift.Resources, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	plain, err := gzip.NewReader(file)
	if err != nil {
		return nil, fmt.Errorf("it is no gzip file: %w", err)
	}
	resources, err := openshift.ReadArchive(plain)
	// The checksum comes after the archive's end.
	_, rest := io.Copy(io.Discard, io.LimitReader(plain, 1<<20))
	return resources, cmp.Or(rest, err)
}

func (b *Backup) writeResourceArchive(path string, resources openshift.Resources) error {
	return writeFile(path, func(w io.Writer) error {
		compressor := gzip.NewWriter(w)
		return cmp.Or(openshift.WriteArchive(compressor, resources, b.Time), compressor.Close())
	})
}
