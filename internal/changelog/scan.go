package changelog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/seal"
	"github.com/etcd-restore/etcd-restore/internal/signature"
	"github.com/etcd-restore/etcd-restore/internal/store"
)

// Scan visits each revision that was seen since a time, once for each history, and each damaged, archived or missing segment.
func (log Log) Scan(ctx context.Context, since time.Time, identities seal.Identities, visit func(lineage string, r Revision) error, damaged func(error)) error {
	if err := log.expandPastDamage(ctx, func(s Segment) bool { return !s.Until.Before(since) && s.After < s.Last }, damaged); err != nil {
		return err
	}
	visited := map[*Lineage]int64{}
	for _, l := range log {
		var done int64
		for earlier, revision := range visited {
			if earlier.hasSameWrites(l) {
				done = max(done, revision)
			}
		}
		for chains, i := l.chains(), 1; i < len(chains); i++ {
			if chains[i][0].Until.After(since) {
				damaged(errors.New(missing(chains[i-1], chains[i])))
			}
		}
		recent := slices.DeleteFunc(slices.Clone(l.segments), func(s Segment) bool { return s.Until.Before(since) || s.After == s.Last })
		err := readEach(ctx, recent, identities, func(c contents, err error) error {
			if errors.As(err, new(*Damage)) || errors.Is(err, store.ErrArchived) {
				damaged(err)
				return nil
			} else if c.undecrypted {
				return seal.ErrNoKey
			}
			for _, r := range c.revisions {
				if r = c.dated(r); err == nil && r.Number > done && !r.Seen.Before(since) {
					done, err = r.Number, visit(l.ID, r)
				}
			}
			return err
		})
		if visited[l] = done; err != nil {
			return err
		}
	}
	return nil
}

// Check is the result of reading a whole change log.
type Check struct {
	Segments int `json:"segments"`
	// Sealed counts the encrypted ones whose records were not read, because no key was given.
	Sealed int `json:"sealed"`
	// Archived counts those that were not read, since they are in an archive tier. Segments leaves them out.
	Archived int      `json:"archived,omitempty"`
	Faults   []string `json:"faults"`
	// Signature is the verdict on the worst segment that has no fault.
	Signature signature.Verdict `json:"signature,omitzero"`
	// Ranges leave out what is damaged.
	Ranges []Range `json:"ranges"`
}

// Verify reads every segment, and checks that each goes on from the one before it, and that each base matches the log at its revision.
func (log Log) Verify(ctx context.Context, bases []Base, identities seal.Identities) (Check, error) {
	check := Check{Faults: []string{}}
	note := func(damage error) { check.Faults = append(check.Faults, damage.Error()) }
	if err := log.expandPastDamage(ctx, func(Segment) bool { return true }, note); err != nil {
		return check, err
	}
	var foreign []Base
	for _, l := range log {
		if l.fault != "" {
			check.Faults = append(check.Faults, l.fault)
		}
		chains := l.chains()
		for i := 1; i < len(chains); i++ {
			check.Faults = append(check.Faults, fmt.Sprintf("in the lineage %s, %s", l.ID, missing(chains[i-1], chains[i])))
		}
		var expected []Base
		for _, r := range (Log{l}).Ranges(bases) {
			expected = append(expected, r.bases...)
		}
		var reached int64
		var mark string
		readable := slices.DeleteFunc(slices.Clone(l.segments), func(s Segment) bool { return s.Archived })
		check.Archived += countOf(l.segments) - countOf(readable)
		err := readEach(ctx, readable, identities, func(c contents, err error) error {
			differs := func(revision int64, want string) bool {
				return c.Segment.After <= revision && revision <= c.Segment.Last && want != "" && c.markAt(revision) != "" && c.markAt(revision) != want
			}
			if err == nil && differs(reached, mark) {
				err = &Damage{c.Segment, errNotNext}
			}
			check.Segments++
			if damage, isDamage := errors.AsType[*Damage](err); isDamage {
				check.Faults = append(check.Faults, damage.Error())
				log.Forget(damage.Segment)
				return nil
			} else if err != nil {
				return err
			}
			for _, b := range expected {
				if differs(b.Revision, b.Mark) && !slices.Contains(foreign, b) {
					foreign, check.Faults = append(foreign, b), append(check.Faults, fmt.Sprintf("%s does not belong to this lineage: %v", b.Location, ErrOtherLineage))
				}
			}
			check.Signature = check.Signature.And(c.signature)
			if c.undecrypted {
				check.Sealed++
			}
			if c.Segment.Last > reached {
				reached, mark = c.Segment.Last, c.LastMark
			}
			return nil
		})
		if err != nil {
			return check, err
		}
	}
	check.Ranges = log.Ranges(slices.DeleteFunc(slices.Clone(bases), func(b Base) bool { return slices.Contains(foreign, b) }))
	return check, nil
}
