package backup

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/changelog"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/internal/signature"
	"github.com/etcd-restore/etcd-restore/internal/store"
)

// planner decides what to delete from a store, and reads back the backups that the decision relies on. It changes nothing.
type planner struct {
	PruneOptions
	store  store.Path
	found  listing
	log    changelog.Log
	now    time.Time
	report progress.Reporter
	// valid has the locations of the backups that have been read back.
	valid map[string]bool
}

// clusterPlan has a verdict for each of one cluster's backups, in the same order.
type clusterPlan struct {
	entries  []Entry
	verdicts []Verdict
	trim     changelog.Trim
}

func isDeleted(v Verdict) bool { return !v.Keep }

// plan judges one cluster's backups. alsoDeleting says that unfinished uploads will be deleted too, which may be this cluster's.
func (p *planner) plan(ctx context.Context, entries []Entry, alsoDeleting bool) (clusterPlan, error) {
	c := clusterPlan{entries: entries, verdicts: p.Policy.judge(entries)}
	for i, e := range entries {
		if e.ID == p.taken && !c.verdicts[i].Keep {
			c.verdicts[i].Keep, c.verdicts[i].Reasons = true, []string{"the backup has just been taken"}
		}
	}
	c.trim = p.judgeLog(ctx, entries, c.verdicts)
	if !alsoDeleting && !slices.ContainsFunc(c.verdicts, isDeleted) && c.trim.Segments() == 0 {
		return c, nil
	}
	for _, e := range c.reliedOn() {
		if err := p.readBack(ctx, e); err != nil {
			return c, p.refuse(e, err)
		}
	}
	for _, i := range c.irreplaceable() {
		switch err := p.readBack(ctx, entries[i]); {
		case isDamage(err):
			p.report.Warn("keeping an earlier backup in place of a damaged one: %v", err)
			entries[i].Damage = err.Error()
			present, elapsed := readClocks(p.found.entries, p.now)
			markCourse(entries, present, elapsed)
			return p.plan(ctx, entries, alsoDeleting)
		case err != nil:
			return c, p.refuse(entries[i], err)
		}
	}
	return c, nil
}

func (p *planner) readBack(ctx context.Context, e Entry) error {
	if p.valid[e.Location] {
		return nil
	}
	err := e.readBack(ctx, p.report)
	p.valid[e.Location] = err == nil
	return cmp.Or(context.Cause(ctx), err)
}

// damagedError is a backup that a prune has found damaged.
type damagedError struct {
	id  string
	err error
}

func (d damagedError) Error() string {
	return fmt.Sprintf("the backup %s, which the rules keep, is damaged: %v", d.id, d.err)
}

func (p *planner) refuse(e Entry, err error) error {
	refusal := outcome.New(outcome.Failed, "read back %s, which the rules keep: %w", e.ID, err)
	if isDamage(err) {
		refusal = &outcome.Error{Code: outcome.Refused, Err: damagedError{e.ID, err}}
		refusal = refusal.Hint("take a new backup of that cluster, and then prune again").
			Hint("see which backups are valid with: %s", outcome.Command("etcd-restore verify %s --all", shell.Quote(p.store.String())))
	}
	refusal.State = []string{"nothing was deleted"}
	return refusal
}

// reliedOn returns the newest backups that stay, among the evidence for each origin. A forged newer one must not stand in for a real one.
func (c clusterPlan) reliedOn() (needed []Entry) {
	stays := map[*Manifest]bool{}
	for i, e := range c.entries {
		stays[e.Manifest] = c.verdicts[i].Keep && e.Damage == "" && e.exemption() == ""
	}
	byOrigin(c.entries, func(evidence []Entry, _ map[int]int) {
		needed = append(needed, newestOfEachKind(where(evidence, func(e Entry) bool { return stays[e.Manifest] }))...)
	})
	return needed
}

// newestOfEachKind returns the newest suspect and the newest incomplete backup, if they are newer than the newest good
// one, and then that good one. Retention counts each kind separately, so deleting older backups relies on the newest
// of each kind.
func newestOfEachKind(entries []Entry) (newest []Entry) {
	for _, e := range entries {
		if e.Dependable() {
			return append(newest, e)
		}
		if !slices.ContainsFunc(newest, func(newer Entry) bool { return newer.Good() == e.Good() }) {
			newest = append(newest, e)
		}
	}
	return newest
}

// irreplaceable returns the indexes of the kept backups that only an older backup could replace, when that older one is about to be deleted.
// An older backup that is kept also stops being a base once the segments after it are deleted.
func (c clusterPlan) irreplaceable() (indexes []int) {
	olderIsDeleted, olderLosesLog := false, false
	for i, e := range slices.Backward(c.entries) {
		if e.Damage != "" {
			continue
		}
		needed := e.Kept != nil && olderIsDeleted || startsLog(c.trim, e.Location) && (olderIsDeleted || olderLosesLog)
		if needed && !e.OutOfReach() {
			indexes = append(indexes, i)
		}
		olderIsDeleted, olderLosesLog = olderIsDeleted || isDeleted(c.verdicts[i]), c.trim.Segments() > 0
	}
	return indexes
}

func startsLog(trim changelog.Trim, location string) bool {
	return slices.ContainsFunc(trim.Needed, func(b changelog.Base) bool { return b.Location == location })
}

// recordLosses runs before any deletion, since a deletion may remove the backup that shows a loss. If the record
// cannot be written, that backup is kept.
func (c clusterPlan) recordLosses(ctx context.Context, signer *signature.Signer, report progress.Reporter) {
	for _, e := range c.entries {
		if e.Kept == nil || !e.Kept.Large || e.recorded != nil || e.exemption() != "" || !slices.ContainsFunc(c.verdicts, isDeleted) {
			continue
		}
		// The prune command has no key, and so cannot record a signed backup's loss.
		if !e.Signature.IsSigned() || e.takesRecordsOf(signer) {
			err := e.writeRecord(ctx, keptRecord, lossRecord{e.newRecordHead(), *e.Kept}, signer)
			if err == nil {
				continue
			}
			report.Warn("the loss after %s cannot be recorded, so the backup that shows the loss is kept too: %v", e.ID, err)
		}
		for i, v := range c.verdicts {
			if !v.Keep && v.Created.Equal(e.Kept.Seen) {
				c.verdicts[i].Keep, c.verdicts[i].Reasons = true, []string{"this backup shows the loss after " + e.ID}
			}
		}
	}
}

// maxLogAge limits the change log unless a rule says otherwise, since a cluster is never idle.
const maxLogAge = 7 * 24 * time.Hour

// horizon is the time from which a log with that end is kept.
func (p *planner) horizon(end time.Time, verdicts []Verdict) time.Time {
	if end.After(p.now) {
		end = p.now
	}
	if p.Policy.Log != 0 {
		return end.Add(-p.Policy.Log)
	}
	oldest := p.now
	for _, v := range verdicts {
		if v.Keep && v.Created.Before(oldest) {
			oldest = v.Created
		}
	}
	return later(end.Add(-maxLogAge), oldest)
}

// lastTrusted is when the newest trusted backup was taken, or the zero time.
func lastTrusted(entries []Entry) (t time.Time) {
	for _, e := range entries {
		if e.isTrusted() && !e.Future {
			t = later(t, e.Created)
		}
	}
	return t
}

// judgeLog also keeps the backups that the remaining log starts from.
func (p *planner) judgeLog(ctx context.Context, entries []Entry, verdicts []Verdict) changelog.Trim {
	log, end, faults := logOf(p.log, entries).CheckEnds(ctx)
	for _, fault := range faults {
		p.report.Warn("%v", fault)
	}
	signedEnd := end
	// With no good signature, names say when the log ends. They decide only about unsigned segments (invariant 14).
	if end.IsZero() {
		if log.SignedIsArchived() {
			signedEnd = lastTrusted(entries)
		}
		end = later(log.Until(), signedEnd)
	}
	horizon, signedHorizon := p.horizon(end, verdicts), p.horizon(signedEnd, verdicts)
	trim := log.TrimEachBefore(ctx, horizon, signedHorizon, Bases(entries), p.now)
	// A forged base must not make the real one, and the segments after it, seem unneeded.
	byOrigin(entries, func(evidence []Entry, _ map[int]int) {
		if len(evidence) < len(entries) {
			trim = trim.Both(log.TrimEachBefore(ctx, horizon, signedHorizon, Bases(evidence), p.now))
		}
	})
	for i, v := range verdicts {
		if !v.Keep && startsLog(trim, v.Location) {
			verdicts[i].Keep, verdicts[i].Reasons = true, []string{"the change log starts from this backup"}
		}
	}
	// Unless a known base is as old as the horizon, the change log may start from a backup that cannot be read.
	reached := slices.ContainsFunc(trim.Needed, func(b changelog.Base) bool { return !b.Created.After(horizon) })
	if !reached && len(log) > 0 && slices.ContainsFunc(p.found.unread, func(u unread) bool { return u.mayBeAfter(log[0].Started) }) {
		return changelog.Trim{Needed: trim.Needed}
	}
	return trim
}
