package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/etcd-restore/etcd-restore/internal/changelog"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/seal"
	"github.com/etcd-restore/etcd-restore/internal/signature"
	"github.com/etcd-restore/etcd-restore/internal/store"
)

// PruneOptions say what to prune.
type PruneOptions struct {
	Policy Policy
	// Cluster, if set, names the only cluster to prune.
	Cluster string
	Trust   signature.Trust
	DryRun  bool

	// taken is the ID of a backup that has just been stored. It stays, and only its cluster is pruned.
	taken string
	// signer is that backup's, and may be nil.
	signer *signature.Signer
}

// Pruning is what a prune did to a store, or would do.
type Pruning struct {
	Store   string    `json:"store"`
	DryRun  bool      `json:"dryRun"`
	Backups []Verdict `json:"backups"`
	// Unfinished are the folders of backups that never got their manifest.
	Unfinished []Verdict `json:"unfinished"`
	// Segments counts the change log's segments that are deleted.
	Segments int `json:"segments"`
}

// An upload with no activity for this long is abandoned. If it does continue, it finds its files gone, and fails.
const abandonedAfter = 24 * time.Hour

// Prune deletes the backups that the policy does not keep, and abandoned uploads. It deletes nothing until it has read back
// the backups that must stay. After that, a failure to delete one backup does not stop the other deletions.
func Prune(ctx context.Context, in store.Path, o PruneOptions, report progress.Reporter) (Pruning, error) {
	p := Pruning{Store: in.String(), DryRun: o.DryRun, Backups: []Verdict{}}
	if o.Policy.Empty() {
		return p, outcome.New(outcome.Usage, "there is no rule for what to keep").Hint("give one or more, such as --keep-last 24 --keep-daily 14")
	}
	plans, unfinished, err := planPrune(ctx, in, o, report)
	if err != nil {
		return p, err
	}
	p.Unfinished = unfinished
	for _, c := range plans {
		if !o.DryRun {
			c.recordLosses(ctx, o.signer, report)
		}
		p.Backups = append(p.Backups, c.verdicts...)
		p.Segments += c.trim.Segments()
	}
	if err := p.each(ctx, (*Verdict).respectLock); err != nil {
		p.keepAll()
		return p, err
	}
	if o.DryRun {
		return p, nil
	}
	err = progress.Do(report, "Pruning "+in.Label(), 0, func(io.Writer) error {
		errs := []error{p.each(ctx, (*Verdict).delete)}
		for _, c := range plans {
			left, err := c.trim.Delete(ctx)
			p.Segments, errs = p.Segments-left, append(errs, err)
		}
		return errors.Join(errs...)
	})
	// A backup's own prune leaves this to the follower, since a backlog could take longer than the schedule allows.
	if err == nil && o.taken == "" {
		changelog.MergeAndReport(ctx, in, report)
	}
	return p, err
}

// planPrune returns a plan for each cluster, and the verdicts on unfinished uploads.
func planPrune(ctx context.Context, in store.Path, o PruneOptions, report progress.Reporter) (plans []clusterPlan, unfinished []Verdict, err error) {
	p := planner{PruneOptions: o, store: in, report: report, valid: map[string]bool{}}
	if p.found, err = readStore(ctx, in, o.Trust); err != nil {
		return nil, nil, err
	}
	if err := p.found.judgeUnread(report); err != nil {
		return nil, nil, err
	}
	entries, err := o.selectFrom(p.found.entries)
	if err != nil {
		return nil, nil, err
	}
	if p.log, err = changelog.Read(ctx, in, o.Trust, report); err != nil {
		return nil, nil, err
	}
	uploads, err := in.Uploads(ctx)
	if err != nil {
		report.Warn("unfinished uploads are not deleted: %v", err)
	}
	p.now = time.Now()
	unfinished = judgeUnfinished(in, p.found.unfinished, uploads, p.now)
	for _, group := range byCluster(entries) {
		plan, err := p.plan(ctx, group, slices.ContainsFunc(unfinished, isDeleted))
		if err != nil {
			return nil, nil, err
		}
		plans = append(plans, plan)
	}
	return plans, unfinished, nil
}

func (o PruneOptions) selectFrom(entries []Entry) ([]Entry, error) {
	if o.taken == "" {
		return OfCluster(entries, o.Cluster)
	}
	for _, group := range byCluster(entries) {
		if slices.ContainsFunc(group, func(e Entry) bool { return e.ID == o.taken }) {
			return group, nil
		}
	}
	return nil, outcome.New(outcome.Failed, "the store does not list the backup %s, which has just been taken", o.taken).
		Hint("check that nothing else deletes from the store, and run the backup again")
}

// keepAll corrects the result of a prune that stopped before it deleted anything.
func (p *Pruning) keepAll() {
	p.Segments = 0
	for _, verdicts := range [][]Verdict{p.Backups, p.Unfinished} {
		for i, v := range verdicts {
			if !v.Keep {
				verdicts[i].Keep, verdicts[i].Reasons = true, []string{"the prune stopped before it deleted anything"}
			}
		}
	}
}

// each calls work for everything that is to be deleted. If work fails, that backup is marked as kept.
func (p *Pruning) each(ctx context.Context, work func(*Verdict, context.Context) error) error {
	var toDelete []*Verdict
	for _, verdicts := range [][]Verdict{p.Backups, p.Unfinished} {
		for i := range verdicts {
			if !verdicts[i].Keep {
				toDelete = append(toDelete, &verdicts[i])
			}
		}
	}
	var group errgroup.Group
	group.SetLimit(8)
	for _, v := range toDelete {
		group.Go(func() error {
			err := context.Cause(ctx)
			if err == nil {
				err = work(v, ctx)
			}
			if err != nil {
				v.Keep, v.Reasons = true, []string{"the deletion failed: " + err.Error()}
			}
			return err
		})
	}
	return group.Wait()
}

// ours lists the files in a folder that a backup writes, the manifest first: once that is deleted, the rest no longer counts as a backup.
func (f folder) ours() []string {
	var names []string
	for _, name := range []string{manifestFile, signatureFile, acceptedFile, keptFile, pinnedFile, snapshotFile, snapshotFile + seal.Suffix, filesFile, filesFile + seal.Suffix} {
		for _, name := range []string{name, name + store.PartSuffix} {
			if _, there := f.file(name); there {
				names = append(names, name)
			}
		}
	}
	return names
}

// respectLock keeps all of a backup while the bucket has a lock on any of its files.
func (v *Verdict) respectLock(ctx context.Context) error {
	for _, name := range v.ours() {
		reason, err := v.path.Join(name).Held(ctx)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if reason != "" {
			v.Keep, v.Reasons = true, []string{reason}
			break
		}
	}
	return nil
}

// respectNewPin looks again just before the deletion, since reading backups back may have taken minutes.
func (v *Verdict) respectNewPin(ctx context.Context) error {
	if _, wasThere := v.file(pinnedFile); wasThere {
		return nil
	}
	switch _, err := v.path.Join(pinnedFile).ReadAll(ctx, 1); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	}
	v.Keep, v.Reasons = true, []string{"the backup has just been pinned"}
	return nil
}

func (v *Verdict) delete(ctx context.Context) error {
	if err := v.respectNewPin(ctx); err != nil || v.Keep {
		return err
	}
	for _, abort := range v.uploads {
		if err := abort(ctx); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("abort an upload to %s: %w", v.path.Label(), err)
		}
	}
	for _, name := range v.ours() {
		if err := v.path.Join(name).Remove(ctx); err != nil {
			return err
		}
	}
	return nil
}

// judgeUnfinished considers only folders and files with the names that a backup gives them.
func judgeUnfinished(in store.Path, folders []folder, uploads []store.Upload, now time.Time) []Verdict {
	for _, upload := range uploads {
		if name := path.Dir(upload.Name); !slices.ContainsFunc(folders, func(f folder) bool { return f.path.Base() == name }) && !strings.Contains(name, "/") {
			folders = append(folders, folder{path: in.Join(name)})
		}
	}
	verdicts := []Verdict{}
	for _, f := range folders {
		began, isOurs := timeOfID(f.path.Base())
		v, active := Verdict{Location: f.path.String(), Created: began, folder: f, Reasons: []string{"abandoned over a day ago"}}, began
		for _, file := range f.files {
			active = later(active, file.Modified)
		}
		for _, upload := range uploads {
			if dir, name := path.Split(upload.Name); dir == f.path.Base()+"/" && len(folder{files: []store.Info{{Name: name}}}.ours()) > 0 {
				v.uploads, active = append(v.uploads, upload.Abort), later(active, upload.Began)
			}
		}
		if now.Sub(active) < abandonedAfter {
			v.Keep, v.Reasons = true, []string{"the upload may still be in progress"}
		}
		if isOurs && !f.link && len(f.ours())+len(v.uploads) > 0 {
			verdicts = append(verdicts, v)
		}
	}
	return verdicts
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
