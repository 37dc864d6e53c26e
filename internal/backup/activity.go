package backup

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/changelog"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/timeline"
)

// ActivityOptions choose the writes of the whole cluster that are read from a change log.
type ActivityOptions struct {
	timeline.Options
	Window      changelog.Window
	Keys        kube.Keyring
	ShowSecrets bool
}

// Activity is what happened in a cluster. Scripts read it as JSON, so fields are only ever added.
type Activity struct {
	// Since and Until are as they were asked for, and may be zero.
	Since  time.Time         `json:"since,omitzero"`
	Until  time.Time         `json:"until,omitzero"`
	Bursts []timeline.Burst  `json:"bursts"`
	Hidden timeline.Noise    `json:"hidden"`
	Ranges []changelog.Range `json:"ranges"`
}

// ReadActivity reads each range that the window reaches. It goes on without a damaged file, which then shows as a gap.
func ReadActivity(ctx context.Context, open OpenOptions, o ActivityOptions, report progress.Reporter) (a Activity, err error) {
	reader, err := newLogReader(ctx, open, report)
	if err != nil {
		return a, err
	}
	err = reader.withSpans(ctx, o.Window, func(spans []changelog.Span) error {
		a = Activity{Since: o.Window.Since, Until: o.Window.Until, Bursts: []timeline.Burst{}, Ranges: reader.log.Ranges(reader.bases)}
		var unknownType error
		knowsTypes := false
		for _, span := range spans {
			err := reader.track(ctx, span, o, func(_ *Backup, t *timeline.Tracker) error {
				bursts, err := t.Bursts(ctx, o.ShowSecrets)
				for i := range bursts {
					bursts[i].Lineage = span.Lineage
				}
				a.Bursts = append(a.Bursts, bursts...)
				a.Hidden.Add(t.Noise())
				return err
			})
			// A CRD may exist in only some of the ranges.
			if err != nil && outcome.Of(err).Code == outcome.Usage {
				unknownType = err
			} else if knowsTypes = true; err != nil {
				return err
			}
		}
		if !knowsTypes {
			return unknownType
		}
		return nil
	})
	timeline.MarkRoutine(a.Bursts)
	return a, err
}

// unusableBase is the error of a base that is damaged, or is not from the change log's lineage.
type unusableBase struct {
	error
	base changelog.Base
}

// withSpans calls use again, without the file, whenever one turns out to be damaged.
func (r *logReader) withSpans(ctx context.Context, w changelog.Window, use func([]changelog.Span) error) error {
	var advice []outcome.Hint
	for {
		spans, err := r.log.Spans(ctx, r.bases, w, r.report)
		if err == nil {
			err = use(spans)
		}
		if damage, inLog := errors.AsType[*changelog.Damage](err); inLog {
			r.log.Forget(damage.Segment)
			advice = SignatureHints(damage.Err)
		} else if unusable, inBase := errors.AsType[unusableBase](err); inBase {
			r.bases, advice = withoutBase(r.bases, unusable.base), SignatureHints(unusable.error)
		} else if err != nil {
			failure := outcome.Of(new(Backup).advise(err))
			failure.Hints = append(advice, failure.Hints...)
			return &failure
		} else {
			return nil
		}
		r.report.Warn("%v; what depends on that file is left out", err)
	}
}

// track follows a span from its base, which stays open during use.
func (r *logReader) track(ctx context.Context, span changelog.Span, o ActivityOptions, use func(*Backup, *timeline.Tracker) error) error {
	b, err := r.openBase(ctx, span.Base, o.Keys)
	if err != nil {
		return err
	}
	defer b.Close()
	if err := b.NeedKubernetes(); err != nil && r.prefix == "" {
		return err
	} else if err != nil {
		b.Summary.Keyspace.Prefix = r.prefix // The base is from before the first object, or from after the loss of all.
	}
	base, err := b.Objects(ctx, o.Keys, r.report)
	if err != nil {
		return err
	}
	o.MoreKeys = func() kube.Keyring { return r.keysOf(ctx, span.Range.NewestBase()) }
	var t *timeline.Tracker
	err = progress.Do(r.report, "Reading the change log", 0, func(io.Writer) (err error) {
		if t, err = timeline.Start(ctx, base, o.Options); err != nil {
			return err
		}
		return r.feed(ctx, &span, t)
	})
	if errors.Is(err, changelog.ErrOtherLineage) {
		return unusableBase{err, span.Base}
	} else if err != nil {
		return err
	}
	b.Signature = b.Signature.And(span.Signature)
	if err := r.options.Trust.Admit(b.Signature); err != nil {
		return inFile("the change log", err)
	}
	return use(b, t)
}

// feed gives a span's writes to a tracker, which works on one batch while the next is read.
func (r *logReader) feed(ctx context.Context, span *changelog.Span, t *timeline.Tracker) error {
	type write struct {
		at    timeline.Moment
		key   string
		value []byte
	}
	const batchWrites, batchBytes = 1024, 1 << 20
	batches := make(chan []write, 2)
	var tracking sync.WaitGroup
	tracking.Go(func() {
		for batch := range batches {
			for _, w := range batch {
				t.Add(w.at, w.key, w.value)
			}
		}
	})
	batch, size := make([]write, 0, batchWrites), 0
	err := span.Read(ctx, r.options.Identities, func(revision changelog.Revision) error {
		at := timeline.Moment{Revision: revision.Number, Time: revision.Seen, Earliest: revision.Seen.Add(-revision.Doubt), Wanted: span.Window.Has(revision)}
		for _, w := range revision.Writes {
			key, value, err := w.KeyValue()
			if err != nil {
				return err
			}
			if batch, size = append(batch, write{at, string(key), value}), size+len(value); len(batch) == batchWrites || size > batchBytes {
				batches <- batch
				batch, size = make([]write, 0, batchWrites), 0
			}
		}
		return nil
	})
	batches <- batch
	close(batches)
	tracking.Wait()
	return err
}

func (r *logReader) openBase(ctx context.Context, base changelog.Base, keys kube.Keyring) (*Backup, error) {
	o := r.options
	o.Location = base.Location
	b, err := Open(ctx, o, progress.WithoutTasks{Reporter: r.report})
	if isDamage(err) {
		return nil, unusableBase{err, base}
	} else if err != nil {
		return nil, err
	}
	if err := b.AddKeys(ctx, keys); err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

// keysOf returns no keys if the base cannot be read. The objects that need them then say so.
func (r *logReader) keysOf(ctx context.Context, base changelog.Base) kube.Keyring {
	b, err := r.openBase(ctx, base, kube.Keyring{})
	if err != nil {
		return kube.Keyring{}
	}
	defer b.Close()
	snapshot, err := b.Objects(ctx, kube.Keyring{}, progress.Silent{})
	if err != nil {
		return kube.Keyring{}
	}
	return snapshot.Keys()
}
