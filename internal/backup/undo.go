package backup

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/changelog"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/signature"
	"github.com/etcd-restore/etcd-restore/internal/timeline"
)

// Mistake is the changes that an undo takes back.
type Mistake struct {
	// FirstRevision and LastRevision are set for a part of a change log, and Backups for the difference of two.
	Lineage       string  `json:"lineage,omitempty"`
	FirstRevision int64   `json:"firstRevision,omitempty"`
	LastRevision  int64   `json:"lastRevision,omitempty"`
	Backups       []Brief `json:"backups,omitempty"`
	ClusterName   string  `json:"clusterName,omitempty"`
	// Signature covers all that the changes were read from.
	Signature signature.Verdict `json:"signature"`

	Cluster kube.Identity       `json:"-"`
	Changes []objects.NetChange `json:"-"`
	// Before has the data from before the changes. It may be nil if none of them is a deletion.
	Before *objects.Snapshot `json:"-"`
}

// WithLoggedMistake reads a window of the change log.
func WithLoggedMistake(ctx context.Context, open OpenOptions, o ActivityOptions, choice timeline.Choice, report progress.Reporter, use func(Mistake) error) error {
	reader, err := newLogReader(ctx, open, report)
	if err != nil {
		return err
	}
	o.Versions = true
	var m Mistake
	err = reader.withSpans(ctx, o.Window, func(spans []changelog.Span) error {
		if err := requireWhole(spans, o.Window, report); err != nil {
			return err
		}
		return reader.track(ctx, spans[0], o, func(base *Backup, t *timeline.Tracker) (err error) {
			m = Mistake{Lineage: spans[0].Lineage, Cluster: base.Summary.Identity, ClusterName: base.clusterName, Signature: base.Signature}
			m.FirstRevision, m.LastRevision = t.Revisions()
			m.Changes, err = changesBy(ctx, t, choice)
			return err
		})
	})
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(m.Changes, func(c objects.NetChange) bool { return c.What == objects.Deleted }) {
		return use(m)
	}
	open.At = changelog.Target{Revision: m.FirstRevision - 1, Lineage: m.Lineage}
	b, err := Open(ctx, open, report)
	if err != nil {
		return err
	}
	defer b.Close()
	m.Signature = m.Signature.And(b.Signature)
	if m.Before, err = b.Objects(ctx, o.Keys, report); err != nil {
		return err
	}
	return use(m)
}

// staleLog is far more than a follower lags behind a Kubernetes cluster, which is never idle.
const staleLog = time.Minute

// requireWhole refuses a time with a gap in it, since an undo of the known part would pass for one of the whole.
func requireWhole(spans []changelog.Span, w changelog.Window, report progress.Reporter) error {
	const seeList = "etcd-restore list shows the times that the change log has"
	if len(spans) == 0 {
		return outcome.New(outcome.Refused, "the change log has nothing from that time").Hint(seeList)
	}
	if len(spans) > 1 {
		return outcome.New(outcome.Refused, "the change log has a gap before %s: %s", changelog.TimeAfter(spans[1].Range.From.Time), cmp.Or(spans[1].Range.Gap, "another lineage starts there")).
			Hint("undo each side by itself, the later one first; %s", seeList)
	}
	if w.Last > 0 {
		return nil
	}
	r := spans[0].Range
	if r.To.Time.Before(w.Until) || w.Until.IsZero() && time.Since(r.To.Time) > staleLog {
		return outcome.New(outcome.Refused, "the change log has nothing after %s, so later changes would not be undone", changelog.Time(r.To.Time)).
			Hint("check the follower; to undo the changes up to then, use --until %s", changelog.Time(r.To.Time))
	}
	if r.From.Time.After(w.Since) {
		report.Warn("this part of the change log starts only at %s, so nothing earlier is undone", changelog.TimeAfter(r.From.Time))
	}
	return nil
}

func changesBy(ctx context.Context, t *timeline.Tracker, choice timeline.Choice) ([]objects.NetChange, error) {
	changes, err := t.Changes(ctx, choice)
	if others := t.Managers(); err == nil && len(changes) == 0 && len(choice.Managers) > 0 && len(others) > 0 {
		err = outcome.New(outcome.Failed, "%s made none of these changes", strings.Join(choice.Managers, " or ")).Hint("--by takes one of: %s", strings.Join(others, ", "))
	}
	return changes, err
}

// WithDifference takes what differs between two backups as the mistake.
func WithDifference(ctx context.Context, first, second OpenOptions, o ActivityOptions, report progress.Reporter, use func(Mistake) error) error {
	o.Versions = true
	return withBoth(ctx, first, second, report, func(first, second *Backup) error {
		if err := cmp.Or(first.AddKeys(ctx, o.Keys), second.AddKeys(ctx, o.Keys), first.NeedKubernetes(), second.NeedKubernetes(), requireOrder(first, second)); err != nil {
			return err
		}
		m := Mistake{Backups: []Brief{first.Brief(), second.Brief()}, Cluster: first.Summary.Identity}
		m.ClusterName, m.Signature = second.clusterName, first.Signature.And(second.Signature)
		err := progress.Do(report, "Comparing the objects", 0, func(io.Writer) (err error) {
			later, err := second.Objects(ctx, o.Keys, report)
			if err != nil {
				return err
			}
			if m.Before, err = first.Objects(ctx, o.Keys, report); err != nil {
				return err
			}
			t, err := timeline.Start(ctx, m.Before, o.Options)
			if err == nil {
				err = t.AddDifference(ctx, later)
			}
			if err == nil {
				m.Changes, err = t.Changes(ctx, timeline.Choice{})
			}
			return err
		})
		if err != nil {
			return err
		}
		return use(m)
	})
}

// requireOrder goes by revisions, since a plain snapshot's date may be that of a copy.
func requireOrder(first, second *Backup) error {
	if !first.Summary.Identity.Same(second.Summary.Identity) {
		return outcome.New(outcome.Refused, "the backups are of two clusters, %s and %s", first.Summary.Identity, second.Summary.Identity).
			Hint("to see how they differ, use etcd-restore diff")
	}
	if first.File.Info().Revision > second.File.Info().Revision {
		return outcome.New(outcome.Usage, "the first backup is the later one, so this would make the changes, and not undo them").
			Hint("name the backup from before the mistake first")
	}
	return nil
}
