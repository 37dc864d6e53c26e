package salvage

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/memberdata"
)

// Rescued is what was saved of a member whose WAL is damaged.
type Rescued struct {
	memberdata.Rescued
	Damage error
}

// rescue takes the damaged member whose database is furthest ahead, or the one that the operator named. It leaves the result
// without a file if no database can be used either.
func (s Search) rescue(ctx context.Context, r *Result) error {
	var candidates []Copy
	for _, c := range r.Damaged {
		if s.From != "" && c.Name != s.From {
			continue
		}
		if err := c.describeDatabase(ctx); err == nil {
			c.ClusterID = "" // The WAL may not say, so only the members tell the clusters apart.
			candidates = append(candidates, c)
		} else if isLocalOrNetworkFailure(ctx, err) {
			return err
		}
	}
	if len(candidates) == 0 {
		return nil
	}
	candidates, _ = choose(candidates, "", s.Check, &r.Findings)
	slices.SortStableFunc(candidates, func(a, b Copy) int { return cmp.Compare(b.Revision, a.Revision) })
	for _, c := range candidates {
		if err := cmp.Or(c.wal.download(ctx, filepath.Join(c.dir, "wal")), c.snap.download(ctx, filepath.Join(c.dir, "snap"))); err != nil {
			return err
		}
		rescued, err := memberdata.Rescue(ctx, c.dir, c.replayed())
		if err == nil {
			c.Position = rescued.Position
			r.takeRescued(c, rescued)
			return r.open(ctx, c)
		}
		if isLocalOrNetworkFailure(ctx, err) {
			return err
		}
	}
	return nil
}

// takeRescued makes a damaged copy the first usable one.
func (r *Result) takeRescued(c Copy, rescued memberdata.Rescued) {
	r.Rescued, r.Uncommitted = &Rescued{rescued, c.damage}, rescued.Uncommitted
	r.Damaged = slices.DeleteFunc(r.Damaged, func(other Copy) bool { return other.Name == c.Name })
	r.Findings = slices.DeleteFunc(r.Findings, func(f checks.Finding) bool { return f.Node == c.Name && f.Severity == checks.Warning })
	whole := r.Usable
	r.Usable = []Copy{c}
	for _, other := range whole {
		switch {
		case !slices.Equal(other.Members, c.Members):
			r.Others = append(r.Others, other)
		case other.Index > rescued.Reached || other.After(c.Position):
			r.Ahead = append(r.Ahead, other)
		default:
			r.Usable = append(r.Usable, other)
		}
	}
}
