package backup

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"
	"sync/atomic"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/seal"
	"github.com/etcd-restore/etcd-restore/internal/signature"
	"github.com/etcd-restore/etcd-restore/internal/store"
	"github.com/etcd-restore/etcd-restore/internal/wait"
)

// TakeOptions say what to back up, and where to.
type TakeOptions struct {
	// Stores each get a copy.
	Stores     []string
	Store      store.Options
	Recipients seal.Recipients
	// Access names the masters whose files are kept. They also give the snapshot, unless there are Endpoints.
	Access    cluster.Access
	Endpoints []etcd.Endpoint
	// Include has more paths to keep from each master.
	Include []string
	Assess  Assessor
	// Stall is how long etcd may send nothing.
	Stall  time.Duration
	Waive  []string
	Drill  bool
	Policy Policy
	// ClusterName is "" for the name in the cluster's data.
	ClusterName, Label string
	Pin                bool
	// Signer, if it is set, signs in place of the client certificate.
	Signer *signature.Signer
	// KeyFlags is how the operator gave the key that signs, for a hint to accept the backup.
	KeyFlags string
	// Tool is this program's version.
	Tool string
}

// Prepared is a backup that is ready to be taken.
type Prepared struct {
	// Store is the first of Stores.
	Store      string      `json:"store"`
	Stores     []string    `json:"stores"`
	Recipients []string    `json:"recipients"`
	Member     string      `json:"member"`
	Revision   int64       `json:"revision"`
	Size       int64       `json:"size"`
	Masters    []Covered   `json:"masters"`
	Uncovered  []Uncovered `json:"uncovered"`
	Suspect    []string    `json:"suspect"`
	Omission
	Signature signature.Verdict `json:"signature"`

	options TakeOptions
	report  progress.Reporter
	targets []target
	// earlier has the backups of every store, newest first.
	earlier []Entry
	// partlyRead is true if earlier may lack some.
	partlyRead bool
	facts      *cluster.Facts
	sources    []source
	// signer is nil if the backup cannot be signed.
	signer *signature.Signer
	// doubts are the reasons for suspicion that come from the member, not from its data.
	doubts []string
	files  []masterFiles
	// summary is known once the snapshot is saved.
	summary objects.Summary
	// unread is why a stored file could not be read back for a drill.
	unread atomic.Pointer[error]
}

// target is a store to write to. If err is set it is unreachable, and the others still get their copies.
type target struct {
	location string
	path     store.Path
	err      error
	// earlier are the store's backups, newest first.
	earlier []Entry
}

// Prepare reads the stores, chooses a member and reads the masters' files. It changes nothing.
func Prepare(ctx context.Context, o TakeOptions, report progress.Reporter) (*Prepared, error) {
	p := &Prepared{Store: o.Stores[0], Stores: o.Stores, Recipients: list(o.Recipients.Names), options: o, report: report}
	if err := p.readStores(ctx); err != nil {
		return nil, err
	}
	err := progress.Do(report, "Finding a healthy member", 0, func(io.Writer) error {
		anchors, done := o.Access.ReadAnchors(ctx)
		defer done()
		p.facts = cluster.Survey(ctx, o.Access, cluster.ForBackup, cluster.Past{Members: p.pastMembers(anchors)})
		if err := refuseTopology(p.facts, len(o.Endpoints) > 0); err != nil {
			return err
		}
		if err := p.choose(ctx); err != nil {
			return err
		}
		rollouts, err := p.checkLiveRollouts(ctx)
		if err != nil {
			return err
		}
		p.Suspect = list(slices.Concat(p.doubts, rollouts))
		p.noteOmission(ctx)
		p.readFiles(ctx)
		return context.Cause(ctx)
	})
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// Close ends the connections.
func (p *Prepared) Close() { p.facts.Close() }

// Unreachable returns the error for the stores that would get no copy, or nil.
func (p *Prepared) Unreachable() error {
	var errs []error
	for _, t := range p.targets {
		errs = append(errs, t.err)
	}
	if err := errors.Join(errs...); err != nil {
		return &outcome.Error{Code: outcome.Failed, Err: err}
	}
	return nil
}

func (p *Prepared) readStores(ctx context.Context) error {
	for _, location := range p.Stores {
		path, err := Locate(ctx, location, p.options.Store)
		if errors.Is(err, store.ErrLocation) {
			return err
		}
		if err == nil && slices.ContainsFunc(p.targets, func(t target) bool { return t.err == nil && t.path.Same(path) }) {
			return outcome.New(outcome.Usage, "%s is named twice", path.Label()).Hint("a second copy needs a second store")
		}
		p.targets = append(p.targets, target{location: location, path: path, err: err})
	}
	found := make([]listing, len(p.targets))
	for i, err := range wait.Each(p.targets, func(i int, t target) (err error) {
		if t.err == nil {
			found[i], err = readStore(ctx, t.path, signature.Trust{})
		}
		return err
	}) {
		switch t := &p.targets[i]; {
		case errors.Is(err, fs.ErrNotExist) && t.path.OnDisk() != "":
		// Write-only credentials are allowed: they are a good defence against an intruder.
		case err == nil || errors.Is(err, fs.ErrPermission):
			p.partlyRead = p.partlyRead || err != nil || len(found[i].unread) > 0
			if err = cmp.Or(err, found[i].judgeUnread(progress.Silent{})); err != nil {
				p.report.Warn("a loss of objects may go unnoticed, since earlier backups cannot be read: %v", err)
			}
		default:
			t.err = err
		}
		p.targets[i].earlier = found[i].entries
	}
	p.gatherEarlier()
	if !slices.ContainsFunc(p.targets, func(t target) bool { return t.err == nil }) {
		return p.Unreachable()
	}
	return nil
}

func (p *Prepared) gatherEarlier() {
	p.earlier = nil
	for _, t := range p.targets {
		p.earlier = append(p.earlier, t.earlier...)
	}
	sortNewestFirst(p.earlier)
}

func (p *Prepared) choose(ctx context.Context) (err error) {
	if p.sources, p.doubts, err = chooseSources(ctx, p.options.Endpoints, p.facts, p.report); err != nil {
		return err
	}
	p.Member, p.Revision, p.Size = p.sources[0].Name, p.sources[0].Revision, p.sources[0].Size
	p.signer, p.Signature = p.options.signerOf(p.sources[0].Endpoint, p.facts), signature.None()
	if p.signer.CanSignAt(time.Now()) {
		p.Signature = p.signer.Verdict()
	}
	// The stores were read before the masters, and so with no anchor.
	trust := trustOf(p.signer, p.facts)
	for _, t := range p.targets {
		for i, e := range t.earlier {
			t.earlier[i].Signature = trust.JudgeAgain(e.Signature)
		}
		assess(t.earlier, time.Now())
	}
	p.gatherEarlier()
	return nil
}
