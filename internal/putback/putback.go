// Package putback returns objects from a backup to a running cluster, through its API.
package putback

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
)

// Options are the operator's choices.
type Options struct {
	// Query with no Types is a whole namespace.
	Query         objects.Query
	AllNamespaces bool
	// ToNamespace makes a copy.
	ToNamespace string
	Overwrite   bool
}

// Status is what became of an object, or would in a dry run. Scripts depend on these words.
type Status string

// The statuses.
const (
	Created     Status = "created"
	Overwritten Status = "overwritten"
	Reserved    Status = "reserved"  // a volume is set to Retain, and waits for its claim
	Adopted     Status = "adopted"   // it came back earlier, and gets its owners now
	Completed   Status = "completed" // an earlier run stopped before it was done with it
	Exists      Status = "exists"    // it was left as it is
	Skipped     Status = "skipped"   // it is not meant to come back
	Unchecked   Status = "unchecked" // it would be created, and the server cannot try that yet
	Failed      Status = "failed"
)

// Changes reports whether the status stands for a write.
func (s Status) Changes() bool {
	return s == Created || s == Overwritten || s == Reserved || s == Adopted || s == Completed || s == Unchecked
}

// Result is one object's. The ID is the one in the cluster, so a copy's has the new namespace.
type Result struct {
	objects.ID
	Status Status `json:"result"`
	// Reason is set if the object is skipped, unchecked or failed.
	Reason string   `json:"reason,omitempty"`
	Notes  []string `json:"notes,omitempty"`
}

// Results are in the order of the work.
type Results []Result

// Count returns how many results have a status that fits.
func (results Results) Count(fits func(Status) bool) (n int) {
	for _, r := range results {
		if fits(r.Status) {
			n++
		}
	}
	return n
}

// Job is the objects that were chosen from a backup.
type Job struct {
	options Options
	items   []*item
	report  progress.Reporter
	// byUID has the items that are not skipped, by their UIDs in the backup.
	byUID map[types.UID]*item
	// backedUp has every volume in the backup, by name.
	backedUp map[string]pastVolume
}

// DryRun has the server check every write, and store none. Its error is for a run that cannot start at all.
func (j *Job) DryRun(ctx context.Context, client *kube.Client) (Results, error) {
	p := j.newPass(client.DryRun(), true)
	err := p.run(ctx, "Checking the objects with the API server")
	return p.results(), err
}

// Run looks at the cluster afresh, and goes on past an object that fails.
func (j *Job) Run(ctx context.Context, client *kube.Client) (Results, error) {
	p := j.newPass(client, false)
	err := p.run(ctx, "Putting the objects back")
	results := p.results()
	if err = cmp.Or(err, results.Err()); err == nil || !p.api.wrote {
		return results, err
	}
	failure := &outcome.Error{Code: outcome.PartWay, Err: err, State: []string{"what was put back stays in the cluster"}}
	return results, failure.Hint("fix the cause that is given above, and run the same command again; it goes on with what is missing")
}

// Err is nil unless an object failed.
func (results Results) Err() error {
	failed := results.Count(func(s Status) bool { return s == Failed })
	if failed == 0 {
		return nil
	}
	return outcome.New(outcome.Refused, "%d of %d objects cannot be put back", failed, len(results)).Hint("the list above says why; fix that, and run the command again")
}

// pass is one walk through the objects. A dry run and a real one differ in their client.
type pass struct {
	*Job
	api *api
	// trial stores nothing, even in a real run.
	trial  *api
	dryRun bool
	done   map[*item]*Result
	// waitedFor are the new definitions that have had their time to be served.
	waitedFor map[*item]bool
	// unowned are the objects that wait for an owner which comes later.
	unowned []*item
	// created has the objects that this pass made, by their places in the cluster.
	created map[objects.ID]bool
	// planned are the objects that a dry run would have written, and an autoscaler could scale.
	planned []*object
	// failedGuards hold back the workloads that they were to protect.
	failedGuards []*item
	// extended has the CRDs to which this pass has tried to add a version.
	extended map[*item]extension
	// volumes are the cluster's, once they have been listed.
	volumes []object
}

func (j *Job) newPass(client *kube.Client, dryRun bool) *pass {
	return &pass{
		Job: j, api: newAPI(client), trial: newAPI(client.DryRun()), dryRun: dryRun,
		done: map[*item]*Result{}, waitedFor: map[*item]bool{}, created: map[objects.ID]bool{}, extended: map[*item]extension{},
	}
}

func (p *pass) run(ctx context.Context, title string) error {
	return progress.Do(p.report, title, 0, func(io.Writer) error {
		if err := p.refuseClosingNamespaces(ctx); err != nil {
			return err
		}
		err := p.putAll(ctx)
		p.removeVersions(ctx, err != nil)
		if err != nil {
			return p.lost(ctx, err)
		}
		return nil
	})
}

func (p *pass) putAll(ctx context.Context) error {
	for _, it := range p.items {
		result, err := p.put(ctx, it)
		p.done[it] = &result
		if err != nil {
			return err
		}
		p.created[result.ID] = result.Status == Created
		if result.Status == Failed && isGuard(it.Type) {
			p.failedGuards = append(p.failedGuards, it)
		}
	}
	for _, it := range p.unowned {
		if err := p.attachLateOwners(ctx, it); err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) lost(ctx context.Context, err error) error {
	return cmp.Or(context.Cause(ctx), error(outcome.New(outcome.Failed, "the API server at %s: %w", p.api.client.Server(), err).
		Hint("check the credentials and the way to the server; if the control plane is down, start with: etcd-restore doctor")))
}

func (p *pass) results() Results {
	results := Results{}
	for _, it := range p.items {
		if result := p.done[it]; result != nil {
			results = append(results, *result)
		} else if len(p.done) > 0 {
			results = append(results, Result{ID: p.target(it.ID), Status: Failed, Reason: "the run stopped before it"})
		}
	}
	return results
}

// refuseClosingNamespaces comes first, since whatever entered such a namespace would be deleted with it.
func (p *pass) refuseClosingNamespaces(ctx context.Context) error {
	for _, it := range p.items {
		if it.Type != objects.Namespaces {
			continue
		}
		live, err := p.api.get(ctx, namespaceKind, p.target(it.ID))
		if errors.Is(err, errNoAnswer) {
			return p.lost(ctx, err)
		}
		if live != nil && live.GetDeletionTimestamp() != nil {
			refusal := outcome.New(outcome.Refused, "the namespace %s is still being deleted", live.GetName())
			volumes, _ := p.liveVolumes(ctx) // The refusal stands without them.
			for _, volume := range volumes {
				if claimOf(volume.Object).Namespace == live.GetName() && policyOf(volume.Object) != retain {
					refusal = refusal.Hint("its deletion will destroy a disk; to keep that, run at once: %s", retainCommand(volume.GetName()))
				}
			}
			return refusal.Hint("run this again once it is gone; if that takes long, see what holds it up with: kubectl describe namespace %s", live.GetName())
		}
	}
	return nil
}

// target is an object's place in the cluster.
func (j *Job) target(id objects.ID) objects.ID {
	switch to := j.options.ToNamespace; {
	case to == "":
	case id.Type == objects.Namespaces:
		id.Name = to
	case id.Namespace != "":
		id.Namespace = to
	}
	return id
}

func (j *Job) copies() bool { return j.options.ToNamespace != "" }

func (r *Result) skip(reason string) {
	*r = Result{ID: r.ID, Status: Skipped, Reason: reason}
}

func (r *Result) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(r.Notes, note) {
		r.Notes = append(r.Notes, note)
	}
}
