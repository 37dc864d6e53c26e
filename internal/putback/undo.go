package putback

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
)

// UndoOptions are the operator's choices for an undo.
type UndoOptions struct {
	// Overwrite also takes back the fields that have been changed again since.
	Overwrite, DeleteCreated, ShowSecrets bool
	// Command puts back one deleted object, once that is named. It may be "".
	Command string
}

// Undo takes changes back: it puts back what was deleted, changes fields back, and deletes what was created, in that order.
// So nothing is deleted while a workload still refers to it.
type Undo struct {
	*Job
	undo             UndoOptions
	changed, created []objects.NetChange
}

// ChooseUndo does not look at the cluster. before has the data from before the changes, and is needed only if some are deletions.
func ChooseUndo(ctx context.Context, before *objects.Snapshot, changes []objects.NetChange, o UndoOptions, report progress.Reporter) (*Undo, error) {
	c := newChooser(before, Options{Overwrite: o.Overwrite, Command: o.Command}, report)
	u := &Undo{Job: c.Job, undo: o}
	var deleted []*objects.Object
	for _, change := range slices.SortedFunc(slices.Values(changes), func(a, b objects.NetChange) int { return inOrder(&item{ID: a.ID}, &item{ID: b.ID}) }) {
		switch change.What {
		case objects.Deleted:
			deleted = append(deleted, change.Before)
		case objects.Created:
			u.created = slices.Insert(u.created, 0, change)
		case objects.Changed:
			if change.Before.Unread != nil || len(change.Conflicts) > 0 || len(objects.Differences(change.Before.Editable(), change.After.Editable())) > 0 {
				u.changed = append(u.changed, change)
			}
		}
	}
	if len(deleted) == 0 {
		return u, nil
	}
	return u, c.chooseDeleted(ctx, deleted)
}

// chooseDeleted adds a namespace's contents too, since their deletion may come after the revisions that are undone.
func (c *chooser) chooseDeleted(ctx context.Context, deleted []*objects.Object) error {
	if err := c.index(ctx); err != nil {
		return err
	}
	for _, o := range deleted {
		if err := c.chooseObject(ctx, o); err != nil {
			return err
		}
	}
	for _, it := range slices.Collect(maps.Values(c.chosen)) {
		if it.Type != objects.Namespaces {
			continue
		}
		for _, entry := range c.byNamespace[it.Name] {
			if _, err := c.chooseImplied(ctx, entry); err != nil {
				return err
			}
		}
	}
	return c.finish(ctx)
}

// IsEmpty reports whether the changes cancel each other out.
func (u *Undo) IsEmpty() bool { return len(u.items)+len(u.changed)+len(u.created) == 0 }

// CheckCluster is Job's, for an undo that may put nothing back.
func (u *Undo) CheckCluster(ctx context.Context, client *kube.Client, backedUp kube.Identity) error {
	var namespace string
	for _, it := range u.items {
		namespace = cmp.Or(it.Namespace, namespace)
	}
	for _, change := range slices.Concat(u.changed, u.created) {
		namespace = cmp.Or(change.Namespace, namespace)
	}
	return checkCluster(ctx, client, backedUp, namespace)
}

// DryRun has the server validate every write, and store none. Its error is for a run that cannot start at all.
func (u *Undo) DryRun(ctx context.Context, client *kube.Client) (Results, error) {
	a, err := newAPI(client)
	if err != nil {
		return nil, err
	}
	return u.run(ctx, u.newPass(a.withDryRun()), "Checking the changes with the API server")
}

// Run reads the cluster again, and continues after an object that fails.
func (u *Undo) Run(ctx context.Context, client *kube.Client) (Results, error) {
	a, err := newAPI(client)
	if err != nil {
		return nil, err
	}
	results, err := u.run(ctx, u.newPass(a), "Undoing")
	if err = cmp.Or(err, results.UndoErr()); err == nil || !a.wrote.Load() {
		return results, err
	}
	failure := &outcome.Error{Code: outcome.PartWay, Err: err, State: []string{"what was undone stays so"}}
	return results, failure.Hint("fix the errors listed above, then run the same command again to undo the rest")
}

// UndoErr is nil unless an object failed. A conflict is no failure, since the field has the value that someone chose last.
func (results Results) UndoErr() error { return results.failure("undone") }

func (u *Undo) run(ctx context.Context, p *pass, title string) (results Results, err error) {
	ctx = withoutClientLog(ctx)
	err = progress.Do(u.report, title, 0, func(io.Writer) error {
		err := p.putAllBack(ctx)
		// What is only there for another object's sake, and exists, is no news.
		for i, result := range p.results() {
			if result.Status != Exists || !p.items[i].implied {
				results = append(results, result)
			}
		}
		if err != nil {
			return err
		}
		if err = u.changeAllBack(ctx, p, &results); err == nil {
			err = u.deleteAllCreated(ctx, p, &results)
		}
		if err != nil {
			return p.api.failure(ctx, err)
		}
		return nil
	})
	return append(Results{}, results...), err
}

// attemptOn retries work on one object, and turns its error into a result. The error that it returns ends the run.
func attemptOn(ctx context.Context, change objects.NetChange, work func(*Result) error) (result Result, err error) {
	for _, version := range []*objects.Object{change.Before, change.After} {
		if version != nil && errors.Is(version.Unread, kube.ErrNoKey) {
			return Result{ID: change.ID, Status: Failed, Reason: outcome.Hintf("%v; %s", version.Unread, objects.KeyHint)}, nil
		} else if version != nil && version.Unread != nil {
			return Result{ID: change.ID, Status: Failed, Reason: outcome.Hintf("%v", version.Unread)}, nil
		}
	}
	err = retry(ctx, func() error {
		result = Result{ID: change.ID}
		return work(&result)
	})
	if err != nil {
		result.Status, result.Reason = Failed, outcome.Hintf("%v", err)
	}
	return result, fatal(ctx, err)
}

// leaveOut is for an object that stays as it is, although the operator may have expected otherwise.
func (r *Result) leaveOut(format string, args ...any) {
	r.Status, r.LeftOut, r.Reason = Skipped, true, outcome.Hintf(format, args...)
}
