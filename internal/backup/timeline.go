package backup

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/etcd-restore/etcd-restore/internal/changelog"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/plainkeys"
	"github.com/etcd-restore/etcd-restore/internal/progress"
)

// Timeline is what the change log has of one object.
type Timeline struct {
	Events []objects.Event `json:"events"`
	// Ranges are what can be restored. An event may lie outside them.
	Ranges []changelog.Range `json:"ranges"`
	// Since is the zero time if the whole log was read.
	Since time.Time `json:"since,omitzero"`
	// Elsewhere names other namespaces in which the name was written.
	Elsewhere []string `json:"-"`
}

// logReader is a store's change log, with the backups that it starts from.
type logReader struct {
	log    changelog.Log
	bases  []changelog.Base
	ranges []changelog.Range
	// prefix is that of the newest backup with Kubernetes data.
	prefix  kube.Prefix
	options OpenOptions
	report  progress.Reporter
}

func newLogReader(ctx context.Context, o OpenOptions, report progress.Reporter) (logReader, error) {
	path, err := Locate(ctx, o.Location, o.Store)
	if err != nil {
		return logReader{}, err
	}
	log, found, err := readLog(ctx, path, o, report)
	if err != nil {
		return logReader{}, new(Backup).advise(err)
	}
	r := logReader{log: logOf(log, found.entries), bases: Bases(found.entries), options: o, report: report}
	for _, e := range found.entries {
		r.prefix = cmp.Or(r.prefix, e.prefix())
	}
	if r.ranges = r.log.Ranges(r.bases); len(r.ranges) == 0 {
		return r, outcome.New(outcome.Refused, "%s has no change log with a backup to start from", path.Label()).Hint("etcd-restore follow records a change log")
	}
	return r, nil
}

// eachWrite visits the writes in order. It calls skip wherever revisions are missing, and before the first.
func (r *logReader) eachWrite(ctx context.Context, w changelog.Window, skip func(), visit func(objects.Event, *mvccpb.KeyValue)) error {
	var next int64
	return progress.Do(r.report, "Reading the change log", 0, func(io.Writer) error {
		return r.log.Scan(ctx, w.Since, r.options.Identities, func(lineage string, revision changelog.Revision) error {
			if !w.Has(revision) || w.Lineage != "" && lineage != w.Lineage {
				return nil
			}
			if revision.Number != next {
				skip()
			}
			next = revision.Number + 1
			for _, write := range revision.Writes {
				pair, err := write.Pair()
				if err != nil {
					return err
				}
				visit(objects.Event{Time: revision.Seen, Earliest: revision.Seen.Add(-revision.Doubt), Revision: revision.Number, Lineage: lineage}, pair)
			}
			return nil
		}, func(damage error) { r.report.Warn("%v; those writes are not listed", damage) })
	})
}

// ReadTimeline opens the log's newest base too, for its types and its keys.
func ReadTimeline(ctx context.Context, o OpenOptions, q objects.Query, w changelog.Window, keys kube.Keyring, report progress.Reporter) (t Timeline, err error) {
	reader, err := newLogReader(ctx, o, report)
	if err != nil {
		return t, err
	}
	b, err := openNewestBase(ctx, reader.log, reader.bases, o, report)
	if err != nil {
		return t, err
	}
	defer b.Close()
	// The newest base may be from after the loss of all data, or from before the first object.
	noKubernetes := b.NeedKubernetes()
	if noKubernetes != nil {
		b.Summary.Keyspace.Prefix = cmp.Or(reader.prefix, kube.DefaultPrefix)
	}
	base, err := b.Objects(ctx, keys, report)
	if err != nil {
		return t, err
	}
	types, err := base.Types(ctx)
	if err != nil {
		return t, err
	}
	timeline := base.Timeline(q, types)
	err = reader.eachWrite(ctx, w, timeline.Skip, func(e objects.Event, pair *mvccpb.KeyValue) { timeline.Add(e, pair.Key, pair.Value, pair.Version) })
	if err != nil {
		return t, b.advise(err)
	}
	timeline.Complete(ctx, func(lineage string, revision int64, use func(*objects.Snapshot) error) {
		o.At = changelog.Target{Revision: revision, Lineage: lineage}
		// A write from before the first base stays without its fields.
		_ = withObjects(ctx, o, keys, use)
	})
	t.Ranges, t.Since = reader.ranges, w.Since
	t.Events, t.Elsewhere, err = timeline.Events()
	if noKubernetes != nil && reader.prefix == "" && len(t.Events) == 0 {
		return t, noKubernetes
	}
	return t, err
}

func withObjects(ctx context.Context, o OpenOptions, keys kube.Keyring, use func(*objects.Snapshot) error) error {
	b, err := Open(ctx, o, progress.Silent{})
	if err != nil {
		return err
	}
	defer b.Close()
	snapshot, err := b.Objects(ctx, keys, progress.Silent{})
	if err != nil {
		return err
	}
	return use(snapshot)
}

// KeyTimeline is what the change log has of the plain keys under a prefix.
type KeyTimeline struct {
	Prefix plainkeys.Bytes   `json:"prefix"`
	Events []KeyEvent        `json:"events"`
	Ranges []changelog.Range `json:"ranges"`
	Since  time.Time         `json:"since,omitzero"`
}

// KeyEvent is objects.Event for a plain key.
type KeyEvent struct {
	Time     time.Time       `json:"time"`
	Earliest time.Time       `json:"earliest"`
	Revision int64           `json:"revision"`
	Lineage  string          `json:"lineage"`
	Key      plainkeys.Bytes `json:"key"`
	What     string          `json:"event"`
	Size     int             `json:"size"`
	// Leased is true of a write with a lease, and of a deletion that follows one.
	Leased bool `json:"leased"`
}

// ReadKeyTimeline needs only the change log.
func ReadKeyTimeline(ctx context.Context, o OpenOptions, prefix string, w changelog.Window, report progress.Reporter) (KeyTimeline, error) {
	reader, err := newLogReader(ctx, o, report)
	if err != nil {
		return KeyTimeline{}, err
	}
	t := KeyTimeline{Prefix: plainkeys.Bytes(prefix), Events: []KeyEvent{}, Ranges: reader.ranges, Since: w.Since}
	leased := map[plainkeys.Bytes]bool{}
	err = reader.eachWrite(ctx, w, func() { clear(leased) }, func(at objects.Event, pair *mvccpb.KeyValue) {
		if !bytes.HasPrefix(pair.Key, []byte(prefix)) {
			return
		}
		e := KeyEvent{at.Time, at.Earliest, at.Revision, at.Lineage, plainkeys.Bytes(pair.Key), objects.Changed, len(pair.Value), pair.Lease != 0}
		switch pair.Version {
		case 0:
			e.What, e.Leased = objects.Deleted, leased[e.Key]
		case 1:
			e.What = objects.Created
		}
		leased[e.Key] = e.Leased
		t.Events = append(t.Events, e)
	})
	if err != nil {
		return t, new(Backup).advise(err)
	}
	return t, nil
}

// openNewestBase skips a damaged base, since any base has the types and the keys. The log must have a range.
func openNewestBase(ctx context.Context, log changelog.Log, bases []changelog.Base, o OpenOptions, report progress.Reporter) (*Backup, error) {
	for {
		base := slices.MaxFunc(log.Ranges(bases), func(a, b changelog.Range) int { return a.To.Time.Compare(b.To.Time) }).NewestBase()
		o.Location = base.Location
		b, err := Open(ctx, o, report)
		bases = slices.DeleteFunc(bases, func(other changelog.Base) bool { return other.Location == base.Location })
		if !isDamage(err) || len(log.Ranges(bases)) == 0 {
			return b, err
		}
		report.Warn("%v; an earlier backup is read in its place", err)
	}
}
