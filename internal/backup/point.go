package backup

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/changelog"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/signature"
	"github.com/etcd-restore/etcd-restore/internal/store"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// Bases returns the backups that a change log can be replayed onto, in the same order.
func Bases(entries []Entry) (bases []changelog.Base) {
	for _, e := range entries {
		if e.Damage == "" {
			bases = append(bases, e.base())
		}
	}
	return bases
}

func (e Entry) base() changelog.Base {
	return changelog.Base{
		Location: e.Location, Created: e.Created, EtcdClusterID: e.Etcd.ClusterID, Revision: e.Etcd.Revision, Mark: e.Etcd.Mark, Suspect: len(e.Suspect) > 0,
		Archived: e.OutOfReach(), Future: e.Future, Signed: e.claimsSignature(),
	}
}

// readLog takes a store, or one backup in it, and returns the log with the backups to start from.
func readLog(ctx context.Context, path store.Path, o OpenOptions, report progress.Reporter) (log changelog.Log, found listing, err error) {
	switch info, err := path.Stat(ctx); {
	case err != nil:
		return nil, found, err
	case !info.IsDir && path.Base() == manifestFile:
		path = path.Dir()
	case !info.IsDir:
		return nil, found, outcome.New(outcome.Usage, "%s is a file, but a change log needs a store", path.Label()).Hint("name the store that follow writes to")
	}
	one, err := readEntry(ctx, path, o.Trust)
	if found.entries = []Entry{one}; errors.Is(err, fs.ErrNotExist) {
		if found, err = scan(ctx, path, o.Trust, report); err == nil {
			found.entries, err = o.chooseAmong(found.entries)
		}
	} else if err == nil {
		path, err = path.Join(".."), cmp.Or(inFile(path.Label(), o.Trust.Admit(one.Signature)), one.checkCluster(ctx, o))
	}
	if err != nil {
		return nil, found, err
	}
	// An etcd without Kubernetes has no identity that survives a restore. A damaged or archived backup still shows its cluster.
	known := slices.DeleteFunc(slices.Clone(found.entries), func(e Entry) bool { return len(e.Suspect) > 0 || e.Cluster == kube.Identity{} })
	if slices.ContainsFunc(known, func(e Entry) bool { return !e.goesWith(known[0]) }) {
		return nil, found, outcome.New(outcome.Refused, "%s holds backups of more than one cluster: %s", path.Label(), describeClusters(found.entries)).Hint("choose one with --cluster ID")
	}
	log, err = changelog.Read(ctx, path, o.Trust, report)
	return log, found, err
}

// openAt replays the change log onto a backup. A damaged file is left out, and the point is tried without it.
func (b *Backup) openAt(ctx context.Context, path store.Path, report progress.Reporter) error {
	log, found, err := readLog(ctx, path, b.options, report)
	if err != nil {
		return err
	}
	entries := found.entries
	bases := Bases(entries)
	target := b.options.At
	if target.Latest {
		var newer *Entry
		if newer, target, err = b.chooseLatest(ctx, path, log, entries, report); err != nil {
			return err
		}
		if err := found.checkNewerThan(timeOfLatest(newer, target, log.Ranges(bases)), progress.Silent{}); err != nil && b.options.At.Lineage == "" {
			if errors.Is(err, errBadManifest) {
				err = &outcome.Error{Code: outcome.Refused, Err: err}
			}
			b.Store, b.fallbacks = path.String(), fallbacksAmong(entries, b.options.Trust)
			return b.offerNextValid(ctx, err, report)
		}
		if newer != nil {
			b.use(*newer)
			report.Note("Using the backup %s, taken at %s: the change log has nothing newer", newer.ID, changelog.Time(newer.Created))
			err := b.verify(ctx, nil, report)
			if isDamage(err) && !newer.path.Same(path) {
				b.Store, b.fallbacks = path.String(), fallbacksAmong(entries, b.options.Trust)
				return b.offerNextValid(ctx, &outcome.Error{Code: outcome.Refused, Err: err, Hints: slices.Concat(outcome.Of(err).Hints, SignatureHints(err))}, report)
			}
			return err
		}
	}
	var advice []outcome.Hint
	for {
		plan, err := log.Plan(ctx, bases, target, b.options.Identities)
		if err == nil {
			target = changelog.Target{Revision: plan.Revision, Lineage: plan.Lineage} // A damaged file must not change the target.
			b.use(entries[slices.IndexFunc(entries, func(e Entry) bool { return e.Location == plan.Base.Location })])
			err = b.verify(ctx, &plan, report)
		}
		damage, inLog := errors.AsType[*changelog.Damage](err)
		switch {
		case err == nil:
			b.Time, b.TimeFrom = b.Replayed.Time, "log"
			report.Note("Using revision %d, from %s: the backup %s, and the change log after it", b.Replayed.Revision, changelog.TimeAfter(b.Time), b.Manifest.ID)
			return nil
		case inLog:
			log.Forget(damage.Segment)
			if errors.Is(damage.Err, signature.ErrUntrusted) {
				advice = SignatureHints(damage.Err)
			}
		case errors.Is(err, signature.ErrUntrusted):
			bases, advice = withoutBase(bases, plan.Base), SignatureHints(err)
		case isAny(err, changelog.ErrOtherLineage, snapshot.ErrEmpty, snapshot.ErrTruncated, snapshot.ErrChecksum, snapshot.ErrDamaged):
			bases = withoutBase(bases, plan.Base)
		case len(advice) > 0:
			failure := outcome.Of(err)
			failure.Hints = append(advice, failure.Hints...)
			return &failure
		default:
			return err
		}
		report.Warn("%v", err)
		b.Close()
		b.File, b.scratch = nil, nil
	}
}

// withoutBase lets no unsigned backup take the place of a signed one that cannot be used.
func withoutBase(bases []changelog.Base, unusable changelog.Base) []changelog.Base {
	return slices.DeleteFunc(bases, func(base changelog.Base) bool { return base == unusable || unusable.Signed && !base.Signed })
}

func isAny(err error, kinds ...error) bool {
	return slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) })
}

// replay changes the unpacked copy, and then verifies it as any other snapshot.
func (b *Backup) replay(ctx context.Context, plan *changelog.Plan, report progress.Reporter) error {
	return progress.Do(report, "Replaying the change log", plan.Size(), func(moved io.Writer) error {
		_ = b.File.Close()
		replayed, err := plan.Replay(ctx, b.plain, b.options.Identities, moved)
		if b.File, b.Replayed = nil, &replayed; errors.Is(err, changelog.ErrOtherLineage) {
			return inFile(b.stored.Dir().Label(), err)
		} else if err != nil {
			return err
		}
		b.Signature = b.Signature.And(plan.Signature)
		if err := b.options.Trust.Admit(b.Signature); err != nil {
			return inFile("the change log", err)
		}
		if b.File, err = snapshot.Open(ctx, b.plain, snapshot.Options{Disposable: b.Disposable()}); err != nil {
			return err
		}
		return b.summarize(ctx)
	})
}

// logOf keeps the lineages of the cluster that some backups are of.
func logOf(log changelog.Log, entries []Entry) changelog.Log {
	return slices.DeleteFunc(slices.Clone(log), func(l *changelog.Lineage) bool {
		return !slices.ContainsFunc(entries, func(e Entry) bool { return e.owns(l) })
	})
}
