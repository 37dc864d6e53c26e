// Package putback returns objects from a backup to a running cluster, through its API.
package putback

import (
	"cmp"
	"context"
	"io"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
)

// Options are the operator's choices.
type Options struct {
	// Query with no Targets is whole namespaces.
	Query         objects.Query
	AllNamespaces bool
	// ToNamespace makes a copy.
	ToNamespace string
	Overwrite   bool
	// Command is the command line as it was typed, without the arguments and flags that select objects.
	Command string
}

// Status is what became of an object, or would in a dry run. Scripts depend on these words.
type Status string

// The statuses.
const (
	Created      Status = "created"
	Overwritten  Status = "overwritten"
	Reserved     Status = "reserved"  // a PV is set to Retain, and waits for its PVC
	Adopted      Status = "adopted"   // an earlier run created the object, and this one sets its owners
	Completed    Status = "completed" // an earlier run stopped part-way through the object
	Exists       Status = "exists"    // the object was not changed
	Skipped      Status = "skipped"   // the object is not put back, on purpose
	NotValidated Status = "unchecked" // the object will be created, but the server cannot validate it yet
	Failed       Status = "failed"

	// Only an undo has these.
	ChangedBack Status = "changed-back" // at least one field is as before again
	Deleted     Status = "deleted"
	InConflict  Status = "conflict"  // every field that differs has been changed again since
	Unchanged   Status = "unchanged" // the object is already as it was before
)

// Changes reports whether the status stands for a write.
func (s Status) Changes() bool {
	return s == Created || s == Overwritten || s == Reserved || s == Adopted || s == Completed || s == NotValidated || s == ChangedBack || s == Deleted
}

// Result is what became of one object. The ID is the one in the cluster, so a copy's has the new namespace.
type Result struct {
	objects.ID
	Status Status `json:"result"`
	// Reason is set if the object is skipped, unchecked or failed.
	Reason outcome.Hint   `json:"reason,omitzero"`
	Notes  []outcome.Hint `json:"notes,omitempty"`
	// LeftOut is true of a skipped object that the user may miss. The other skipped objects are not needed.
	LeftOut bool `json:"leftOut,omitempty"`
	// Command puts back an object that was left out, if any command can.
	Command string `json:"command,omitempty"`
	// Fields are those that an undo changes back, and Conflicts those that have been changed again since.
	Fields    []objects.Field    `json:"fields,omitempty"`
	Conflicts []objects.Conflict `json:"conflicts,omitempty"`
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
	backedUp map[string]backedUpVolume
}

// DryRun has the server validate every write, and store none. Its error is for a run that cannot start at all.
func (j *Job) DryRun(ctx context.Context, client *kube.Client) (Results, error) {
	a, err := newAPI(client)
	if err != nil {
		return nil, err
	}
	p := j.newPass(a.withDryRun())
	err = p.run(ctx, "Checking the objects with the API server")
	return p.results(), err
}

// Run reads the cluster again, and continues after an object that fails.
func (j *Job) Run(ctx context.Context, client *kube.Client) (Results, error) {
	a, err := newAPI(client)
	if err != nil {
		return nil, err
	}
	p := j.newPass(a)
	err = p.run(ctx, "Putting the objects back")
	results := p.results()
	if err = cmp.Or(err, results.Err()); err == nil || !p.api.wrote.Load() {
		return results, err
	}
	failure := &outcome.Error{Code: outcome.PartWay, Err: err, State: []string{"the objects that were put back stay in the cluster"}}
	return results, failure.Hint("fix the errors listed above, then run the same command again to put back the missing objects")
}

// Err is nil unless an object failed.
func (results Results) Err() error { return results.failure("put back") }

func (results Results) failure(verb string) error {
	failed := results.Count(func(s Status) bool { return s == Failed })
	if failed == 0 {
		return nil
	}
	return outcome.New(outcome.Refused, "%d of %d objects cannot be %s", failed, len(results), verb).Hint("fix the error listed under each failed object, then run the same command again")
}

// pass is one walk through the objects. A dry run and a real one differ in their api.
type pass struct {
	*Job
	api    *api
	dryRun bool

	// These three change only between waves.
	done map[*item]*Result
	// created has the objects that this pass created, by their IDs in the cluster.
	created map[objects.ID]bool
	// failedPolicies hold back the workloads that they were to protect.
	failedPolicies []*item

	// mu guards the next two, and is never held during a request.
	mu sync.Mutex
	// unowned are the objects that wait for an owner which comes later.
	unowned []*item
	// planned are the objects that a dry run would have written, and an autoscaler could scale.
	planned []*object

	// preparing guards the rest. One object holds it while it makes the requests that its whole wave needs.
	preparing sync.Mutex
	// waitedFor are the new CRDs for which this pass has already waited.
	waitedFor map[*item]bool
	// extended has the CRDs to which this pass has tried to add a version.
	extended map[*item]extension
	// volumes are the cluster's, once they have been listed.
	volumes []object
}

func (j *Job) newPass(a *api) *pass {
	return &pass{
		Job: j, api: a, dryRun: a.dryRun != nil,
		done: map[*item]*Result{}, waitedFor: map[*item]bool{}, created: map[objects.ID]bool{}, extended: map[*item]extension{},
	}
}

func (p *pass) run(ctx context.Context, title string) error {
	ctx = withoutClientLog(ctx)
	return progress.Do(p.report, title, 0, func(io.Writer) error { return p.putAllBack(ctx) })
}

func (p *pass) putAllBack(ctx context.Context) error {
	if err := p.refuseTerminatingNamespaces(ctx); err != nil {
		return err
	}
	err := p.putAll(ctx)
	if p.removeVersions(ctx, err != nil); err != nil {
		return p.api.failure(ctx, err)
	}
	return nil
}

func (p *pass) putAll(ctx context.Context) error {
	for _, wave := range inWaves(p.items, (*item).rank) {
		if err := p.putWave(ctx, wave); err != nil {
			return err
		}
	}
	return together(ctx, p.unowned, func(ctx context.Context, _ int, it *item) error { return p.attachLateOwners(ctx, it) })
}

// putWave records the results in the objects' order, so that none depends on which answer came first.
func (p *pass) putWave(ctx context.Context, wave []*item) error {
	results, errs := make([]*Result, len(wave)), make([]error, len(wave))
	stopped := together(ctx, wave, func(ctx context.Context, i int, it *item) error {
		results[i] = &Result{}
		errs[i] = p.put(ctx, it, results[i])
		return fatal(ctx, errs[i])
	})
	for i, it := range wave {
		if results[i] == nil {
			continue
		}
		// A webhook may require an object of the same wave, which exists by now.
		if missing := p.namedAsMissing(errs[i]); stopped == nil && !p.dryRun && slices.Contains(wave, missing) {
			errs[i] = p.put(ctx, it, results[i])
			stopped = fatal(ctx, errs[i])
		}
		p.record(it, results[i], errs[i])
	}
	return stopped
}

func (p *pass) record(it *item, result *Result, err error) {
	if missing := p.missingDependency(it, err); missing != nil {
		result.Status = NotValidated
		result.Reason = outcome.Hintf("the %s does not exist yet", missing.noun())
		p.predictTemporaryVersion(it, missing)
	} else if err != nil {
		*result = Result{ID: result.ID, Status: Failed, Reason: outcome.Hintf("%v", err)}
	}
	p.done[it] = result
	p.created[result.ID] = result.Status == Created
	if result.Status == Failed && isPolicy(it.Type) {
		p.failedPolicies = append(p.failedPolicies, it)
	}
}

// failure explains an error that ends the run.
func (a *api) failure(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return outcome.New(outcome.Failed, "the API server at %s: %w", a.server, err).
		Hint("check the credentials and the network connection; if the control plane is down, run: %s", outcome.Command("etcd-restore doctor"))
}

func (p *pass) results() Results {
	results := Results{}
	for _, it := range p.items {
		if result := p.done[it]; result != nil {
			results = append(results, *result)
		} else if len(p.done) > 0 {
			results = append(results, Result{ID: p.target(it.ID), Status: Failed, Reason: outcome.Hintf("put-back stopped before it reached this object")})
		}
	}
	return results
}

// refuseTerminatingNamespaces comes first, since an object created in such a namespace would be deleted with it.
func (p *pass) refuseTerminatingNamespaces(ctx context.Context) error {
	namespaces := slices.DeleteFunc(slices.Clone(p.items), func(it *item) bool { return it.Type != objects.Namespaces })
	found := make([]*object, len(namespaces))
	err := together(ctx, namespaces, func(ctx context.Context, i int, it *item) (err error) {
		found[i], err = p.api.get(ctx, namespaceKind, p.target(it.ID))
		return fatal(ctx, err)
	})
	if err != nil {
		return p.api.failure(ctx, err)
	}
	for _, live := range found {
		if live != nil && live.GetDeletionTimestamp() != nil {
			refusal := outcome.New(outcome.Refused, "the namespace %s is still being deleted", live.GetName())
			volumes, _ := p.liveVolumes(ctx) // They are only needed for the hints.
			for _, volume := range volumes {
				if claimOf(volume.Object).Namespace == live.GetName() && reclaimPolicy(volume.Object) != retain {
					refusal = refusal.Hint("deleting the namespace will destroy a disk; to keep the disk, run now: %s", retainCommand(volume.GetName()))
				}
			}
			return refusal.Hint("run the same command again when the namespace is gone; if that takes long, see what blocks it: %s", outcome.Command("kubectl describe namespace %s", live.GetName()))
		}
	}
	return nil
}

// target is an object's ID in the cluster.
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

func (r *Result) note(format string, args ...any) {
	if note := outcome.Hintf(format, args...); !slices.Contains(r.Notes, note) {
		r.Notes = append(r.Notes, note)
	}
}
