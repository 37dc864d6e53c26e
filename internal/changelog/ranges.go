package changelog

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Base is a backup, as far as the log is concerned.
type Base struct {
	Location      string
	Created       time.Time
	EtcdClusterID string
	Revision      int64
	// Mark is "" if the backup has none.
	Mark    string
	Suspect bool
	// Signed is true if the backup has a signature that the reader admits.
	Signed bool
	// Future is true if Created is known to be too late.
	Future bool
	// Archived is true while the backup must be retrieved from an archive tier before it can be read.
	Archived bool
	// Foreign tells a follower that the backup is of another cluster with the same UID, such as a copy on spare machines.
	Foreign bool
	// LacksKeys tells a follower that the cluster has a key for encryption at rest that the backup has not.
	LacksKeys bool
}

// Point is a moment of a lineage.
type Point struct {
	Time     time.Time `json:"time"`
	Revision int64     `json:"revision"`
}

// Range is the points that can be restored from some bases and the segments after them.
type Range struct {
	Lineage string `json:"lineage"`
	From    Point  `json:"from"`
	To      Point  `json:"to"`
	// Gap says what came between it and the range before.
	Gap string `json:"gap,omitempty"`
	// Suspect is true if all of the range's bases are suspect.
	Suspect  bool  `json:"suspect,omitempty"`
	Segments int   `json:"segments"`
	Size     int64 `json:"size"`
	// Archived counts the bases and segments that are in an archive tier. The points that need one must wait for its retrieval.
	Archived int `json:"archived,omitempty"`
	// Unsigned counts the segments that nothing vouches for.
	Unsigned int `json:"unsigned,omitempty"`

	of    *Lineage
	chain chain
	// bases are oldest first.
	bases []Base
}

// Ranges returns the ranges that can be restored, oldest first.
func (log Log) Ranges(bases []Base) []Range {
	ranges := []Range{}
	for _, l := range log {
		gap, chains := l.Break, l.chains()
		for i, segments := range chains {
			if i > 0 {
				gap = missing(chains[i-1], segments)
			}
			if r, recoverable := l.rangeOf(segments, bases); recoverable {
				r.Gap = gap
				ranges = append(ranges, r)
			}
		}
	}
	return ranges
}

func missing(before, after chain) string {
	return fmt.Sprintf("the segments with the revisions from %d to %d are missing or damaged", before.last()+1, after[0].After)
}

// rangeOf takes any backup of this etcd that was made while the lineage was followed. A replay checks that by its mark.
func (l *Lineage) rangeOf(segments chain, bases []Base) (r Range, recoverable bool) {
	r = Range{Lineage: l.ID, To: Point{segments.until(), segments.last()}, Suspect: true, of: l, chain: segments}
	// A follower dates its bases by the same clock as its segments, right or wrong.
	first, last := l.start(), segments.claimedUntil()
	for _, b := range bases {
		if b.EtcdClusterID == l.EtcdClusterID && !b.Created.Before(first) && !b.Created.After(last) && segments[0].After <= b.Revision && b.Revision <= r.To.Revision {
			r.bases, r.Suspect = append(r.bases, b), r.Suspect && b.Suspect
		}
	}
	if len(r.bases) == 0 {
		return r, false
	}
	slices.SortFunc(r.bases, func(a, b Base) int { return cmp.Or(cmp.Compare(a.Revision, b.Revision), a.Created.Compare(b.Created)) })
	r.From = Point{r.bases[0].Created, r.bases[0].Revision}
	// A backup is dated by its start, and may hold writes from a moment later.
	if i := slices.IndexFunc(segments, func(s Segment) bool { return s.After < r.From.Revision && r.From.Revision <= s.Last }); i >= 0 {
		r.From.Time = later(r.From.Time, segments[i].Until)
	}
	if start := segments.holding(r.From.Revision); !start.closedBy.IsZero() {
		r.From.Time = earlier(r.From.Time, start.closedBy)
	}
	for _, s := range segments {
		if s.Last >= r.From.Revision {
			r.Segments, r.Size = r.Segments+s.count(), r.Size+s.Size
			if s.Archived {
				r.Archived += s.count()
			}
			if !s.signed {
				r.Unsigned += s.count()
			}
		}
	}
	for _, b := range r.bases {
		if b.Archived {
			r.Archived++
		}
	}
	return r, true
}

// baseFor returns the newest base at or before a revision. A suspect or archived one is used only if there is no other.
func (r Range) baseFor(revision int64) Base {
	chosen := r.bases[0]
	for _, b := range r.bases {
		if b.Revision <= revision && (!b.Suspect || chosen.Suspect) && (!b.Archived || chosen.Archived) {
			chosen = b
		}
	}
	return chosen
}

// NewestBase is the one that the range's end is replayed from.
func (r Range) NewestBase() Base { return r.baseFor(r.To.Revision) }

// Time formats a time as the commands print it, which --at also accepts.
func Time(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }

// TimeAfter rounds up, so that passing the result to --at includes what happened at t.
func TimeAfter(t time.Time) string { return Time(t.Add(time.Millisecond - 1)) }
