package changelog

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/seal"
	"github.com/etcd-restore/etcd-restore/internal/shell"
)

// End is the newest data in a store.
type End struct {
	// Target is the change log's last revision, so that damage found later cannot silently select an earlier point. It is
	// still Latest if no part of the change log can be used.
	Target Target
	// Newer are the backups that are newer than Target.
	Newer []Base
}

// Latest resolves a target that is Latest. bases are the backups that a replay can start from. candidates are those that
// may be newer than the log, damaged ones included, so that none is skipped without a warning.
func (log Log) Latest(ctx context.Context, bases, candidates []Base, t Target, identities seal.Identities, report progress.Reporter) (End, error) {
	signed, signedBases := log.signedPart(bases)
	_, signedCandidates := Log{}.signedPart(candidates)
	if t.Lineage != "" {
		signed, signedCandidates = signed.only(t.Lineage), nil
	}
	// Unsigned data is never chosen over signed data.
	if len(signed.Ranges(signedBases))+len(signedCandidates) > 0 {
		log.warnOfUnsignedEnd(signed, bases, report)
		log, bases, candidates = signed, signedBases, signedCandidates
	}
	return log.latest(ctx, bases, candidates, t, identities, report)
}

func (log Log) only(lineage string) Log {
	return slices.DeleteFunc(slices.Clone(log), func(l *Lineage) bool { return l.ID != lineage })
}

func (log Log) latest(ctx context.Context, bases, candidates []Base, t Target, identities seal.Identities, report progress.Reporter) (End, error) {
	if t.Lineage != "" {
		log, candidates = log.only(t.Lineage), nil
	}
	end := End{Target: t, Newer: candidates}
	newest := log.newestUsable(bases, slices.ContainsFunc(candidates, isGood), report)
	if newest != nil {
		end.Target = Target{Revision: chain(newest.segments).last(), Lineage: newest.ID}
		var err error
		if end.Newer, err = newest.newerBackups(ctx, candidates, identities); err != nil {
			return end, err
		}
	}
	for _, l := range log {
		overtaken := slices.ContainsFunc(end.Newer, func(b Base) bool { return isGood(b) && b.Created.After(l.until()) })
		switch {
		case t.Lineage != "" || len(l.segments) == 0 || overtaken || newest != nil && compareEnds(l, newest) <= 0:
		case l.fault != "":
			refusal := outcome.New(outcome.Refused, "%s cannot be reached: %s", t, l.fault)
			if newest != nil {
				refusal = refusal.Hint("for the end of the change log before that, use: --at latest --lineage %s", newest.ID)
			}
			return end, refusal.Hint("to use the store's newest backup, leave --at off")
		case len(Log{l}.Ranges(bases)) == 0:
			report.Warn("the newer lineage %s has no backup to start from, so its writes are left out", l.ID)
		}
	}
	return end, nil
}

func isGood(b Base) bool { return !b.Suspect }

// newestUsable returns nil if no lineage has a base. One whose bases are all suspect may be that of a cluster
// which was emptied, and is skipped if there is anything else.
func (log Log) newestUsable(bases []Base, hasGoodBackup bool, report progress.Reporter) *Lineage {
	var newest, newestGood *Lineage
	for _, r := range log.Ranges(bases) {
		if newest == nil || compareEnds(r.of, newest) > 0 {
			newest = r.of
		}
		if !r.Suspect && (newestGood == nil || compareEnds(r.of, newestGood) > 0) {
			newestGood = r.of
		}
	}
	if newest == newestGood || newestGood == nil && !hasGoodBackup {
		return newest
	}
	report.Warn("skipping the lineage %s, whose backups are suspect; to use it anyway, name it with --lineage", newest.ID)
	return newestGood
}

var errUnordered = errors.New("their revisions and times do not show which is newer")

// newerBackups returns the backups that are newer than the lineage. It refuses if no good one is newer and the order of one is unknown.
func (l *Lineage) newerBackups(ctx context.Context, backups []Base, identities seal.Identities) (newer []Base, err error) {
	var refusal error
	end := l.ending()
	for _, b := range backups {
		switch isNewer, err := end.isBefore(ctx, b, identities); {
		case errors.Is(err, errUnordered):
			if refusal == nil && isGood(b) {
				refusal = outcome.New(outcome.Refused, "either the change log or the backup taken at %s may hold the newest data: %w", Time(b.Created), err).
					Hint("for the end of the change log, at revision %d, use: --at latest --lineage %s", end.Revision, l.ID).
					Hint("for the backup, at revision %d, name it without --at: %s", b.Revision, shell.Quote(b.Location))
			}
		case err != nil:
			return nil, err
		case isNewer:
			newer = append(newer, b)
		}
	}
	if slices.ContainsFunc(newer, isGood) {
		return newer, nil
	}
	return newer, refusal
}

// ending is where a lineage ends.
type ending struct {
	Point
	of      *Lineage
	started time.Time
	// lastPast is its last time that is not in the future.
	lastPast time.Time
}

func (l *Lineage) ending() ending {
	e := ending{Point: Point{l.until(), chain(l.segments).last()}, of: l, started: l.start()}
	for _, s := range l.segments {
		if !inFuture(s.closed()) {
			e.lastPast = later(e.lastPast, s.closed())
		}
	}
	return e
}

// isBefore compares revisions within one etcd cluster, since the backup and the log may have their times from different clocks.
func (e ending) isBefore(ctx context.Context, b Base, identities seal.Identities) (bool, error) {
	sameEtcd := b.EtcdClusterID == e.of.EtcdClusterID
	datedLater := b.Created.After(e.Time) && !b.Future && !inFuture(b.Created)
	switch {
	case sameEtcd && b.Revision < e.Revision:
		if !datedLater {
			return false, nil
		}
		// A restore with stock tools keeps the cluster ID, and goes back to a lower revision.
		inLog, err := e.of.hasWrite(ctx, b, identities)
		return !inLog, err
	case sameEtcd && b.Revision == e.Revision:
		return datedLater, nil
	case sameEtcd && !b.Created.Before(e.started):
		// The change log continued without the backup's writes. Either such a restore undid them, or a clock was wrong.
		if !inFuture(e.Time) && e.Time.Sub(b.Created) > clockSlack {
			return false, errUnordered
		}
		return true, nil
	case inFuture(e.Time) && b.Created.After(e.lastPast):
		return false, errUnordered
	}
	return datedLater, nil
}

// hasWrite reports whether the backup's last write is in the lineage.
func (l *Lineage) hasWrite(ctx context.Context, b Base, identities seal.Identities) (bool, error) {
	i := slices.IndexFunc(l.segments, func(s Segment) bool { return s.After <= b.Revision && b.Revision <= s.Last })
	if i < 0 {
		return false, nil
	}
	c, err := l.segments[i].readAt(ctx, b.Revision, identities)
	switch {
	case errors.As(err, new(*Damage)):
		return false, errUnordered
	case err != nil:
		return false, err
	case c.undecrypted:
		return false, seal.ErrNoKey
	}
	return c.markAt(b.Revision) == b.Mark, nil
}
