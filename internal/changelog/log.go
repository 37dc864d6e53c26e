package changelog

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/signature"
	"github.com/etcd-restore/etcd-restore/internal/store"
)

const (
	logFolder   = "log"
	lineageFile = "lineage.json"
	hourFolder  = "20060102T15"
)

// Lineage is one unbroken part of the change log: every revision of one etcd cluster, from where a follower started until a gap or a restore.
type Lineage struct {
	Format  int       `json:"format"`
	ID      string    `json:"id"`
	Started time.Time `json:"started"`
	// Cluster is the kube-system namespace's UID, if there is one.
	Cluster       string `json:"cluster,omitempty"`
	EtcdClusterID string `json:"etcdClusterID"`
	// Revision is the revision just before the lineage's first.
	Revision int64 `json:"revision"`
	// Break says why the Previous lineage could not go on.
	Previous string `json:"previous,omitempty"`
	Break    string `json:"break,omitempty"`
	// PreviousRevision is the last revision that the follower recorded in Previous. It orders the two lineages without a clock.
	PreviousRevision int64 `json:"previousRevision,omitempty"`

	path store.Path
	// origin is shared by the lineage's segments.
	origin *origin
	// fault is set if only the lineage's ID and segments are known.
	fault string
	// segments are in order of After, Last and Until. The segments of two followers overlap.
	segments []Segment
	// drafts are the unfinished files that a killed follower left.
	drafts []Segment
	// predecessor is the previous lineage, if that ends where this one's follower left it.
	predecessor *Lineage
}

func randomName() string { return strings.ToLower(rand.Text()[:4]) }

// until is the zero time if there is no segment.
func (l *Lineage) until() time.Time { return chain(l.segments).until() }

// end is the segment that goes furthest. There must be one.
func (l *Lineage) end() Segment { return slices.MaxFunc(l.segments, compareProgress) }

func compareProgress(a, b Segment) int {
	return cmp.Or(cmp.Compare(a.Last, b.Last), a.Until.Compare(b.Until))
}

// hasSameWrites is true for the lineages of two followers that started at the same time. The argument is the later lineage.
func (l *Lineage) hasSameWrites(later *Lineage) bool {
	return l == later || l.EtcdClusterID == later.EtcdClusterID && !later.start().After(l.until())
}

// Log is a store's lineages, oldest first. Reading it lists the segments, and opens none.
type Log []*Lineage

// IsIn reports whether a store has a change log.
func IsIn(ctx context.Context, in store.Path) (bool, error) {
	lineages, err := list(ctx, in.Join(logFolder))
	return len(lineages) > 0, err
}

// Read returns an empty log for a store that has none. Each signed segment is checked against trust when it is opened.
func Read(ctx context.Context, in store.Path, trust signature.Trust, report progress.Reporter) (Log, error) {
	return read(ctx, in, trust, report, func(*Lineage) bool { return true })
}

func read(ctx context.Context, in store.Path, trust signature.Trust, report progress.Reporter, wanted func(*Lineage) bool) (log Log, err error) {
	lineages, err := readLineages(ctx, in, trust)
	if err != nil {
		return nil, err
	}
	for _, l := range lineages {
		if !wanted(l) {
			continue
		}
		if err := l.listSegments(ctx, math.MaxInt); err != nil {
			return nil, fmt.Errorf("read the change log: %w", err)
		}
		if l.fault == "" {
			log = append(log, l)
		} else if len(l.segments) > 0 {
			report.Warn("%s", l.fault)
			l.Started, log = l.segments[0].Until, append(log, l)
		}
	}
	log.order()
	if err := log.expandEvidence(ctx); err != nil {
		return nil, fmt.Errorf("read the change log: %w", err)
	}
	return log, nil
}

// readLineages lists no segments.
func readLineages(ctx context.Context, in store.Path, trust signature.Trust) (lineages []*Lineage, err error) {
	folders, err := list(ctx, in.Join(logFolder))
	if err != nil {
		return nil, fmt.Errorf("read the change log: %w", err)
	}
	for _, folder := range folders {
		if !folder.IsDir {
			continue
		}
		l := &Lineage{path: in.Join(logFolder).Join(folder.Name)}
		text, err := l.path.Join(lineageFile).ReadAll(ctx, 1<<20)
		// A lifecycle rule that goes by age archives this file while its lineage is still being written.
		archived := errors.Is(err, store.ErrArchived)
		if err != nil && !archived && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("read the change log: %w", err)
		}
		if err := cmp.Or(err, json.Unmarshal(text, l)); l.Format > format {
			return nil, fmt.Errorf("%s: %w", l.path.Label(), errNewerFormat)
		} else if archived {
			l = &Lineage{ID: folder.Name, path: l.path, fault: fmt.Sprintf("%s is in an archive tier; %s", l.path.Join(lineageFile).Label(), l.path.Retrieval())}
		} else if err != nil || l.ID != folder.Name {
			l = &Lineage{ID: folder.Name, path: l.path, fault: fmt.Sprintf("the %s of %s is missing or damaged", lineageFile, l.path.Label())}
		}
		if l.origin = (&origin{lineage: l.ID, trust: trust}); l.fault == "" {
			l.origin.sum = sumOf(text)
		}
		lineages = append(lineages, l)
	}
	return lineages, nil
}

func (log Log) order() {
	log.compareClocks()
	slices.SortStableFunc(log, func(a, b *Lineage) int { return a.start().Compare(b.start()) })
}

// Forget leaves a damaged segment out of every later plan. Another follower's segment may replace it, but no unsigned one replaces a signed one.
// A stand-in means its whole file, whose name alone is no reason to leave out anything else.
func (log Log) Forget(damaged Segment) {
	id := damaged.id()
	for _, l := range log {
		l.segments = slices.DeleteFunc(slices.Clone(l.segments), func(s Segment) bool {
			if damaged.isStandIn() {
				return s.in == damaged.in
			}
			return s.Last == damaged.Last && s.id() == id || damaged.signed && !s.signed && s.After < damaged.Last && damaged.After < s.Last
		})
	}
}

// chain is a sequence of a lineage's segments, with no revision missing among them.
type chain []Segment

func (l *Lineage) chains() (chains []chain) {
	var start int
	var last int64
	for i, s := range l.segments {
		if i > 0 && s.After > last {
			chains, start = append(chains, l.segments[start:i]), i
		}
		last = max(last, s.Last)
	}
	if len(l.segments) > 0 {
		chains = append(chains, l.segments[start:])
	}
	return chains
}

func (r chain) last() (revision int64) {
	for _, s := range r {
		revision = max(revision, s.Last)
	}
	return revision
}

// holding returns a segment that has a revision's mark.
func (r chain) holding(revision int64) Segment {
	return r[slices.IndexFunc(r, func(s Segment) bool { return s.After <= revision && revision <= s.Last })]
}

// between returns the segments that lead from one revision to another. It returns at least one, so that the start can be verified.
func (r chain) between(from, to int64) (path []Segment) {
	if from == to {
		return []Segment{r.holding(from)}
	}
	for _, s := range r {
		if s.Last > from && from < to {
			path, from = append(path, s), s.Last
		}
	}
	return path
}
