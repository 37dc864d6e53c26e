package putback

import (
	"context"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
)

// item is one object to put back.
type item struct {
	objects.ID
	kind schema.GroupVersionKind
	// stored is nil if skip is set.
	stored *objects.Object
	skip   *skip
	// named is true if the command line has the object's own name.
	named bool
	// implied is true if the object is chosen only because another one is. It is then never overwritten.
	implied bool
	// forWorkload is true of a policy that is chosen only because a workload is.
	forWorkload bool
	// parent is the owner, CRD or namespace that implied the object, if any.
	parent *item
	// depth counts the chosen custom resources among its owners, and their owners.
	depth int
	// needs must exist before the object is written.
	needs []*item
	// after are the objects that a custom resource owned. The custom resource is not written if one of them has failed.
	after []*item
	// claim is the PVC for which a PV was chosen.
	claim *item
}

type chooser struct {
	*Job
	snapshot *objects.Snapshot
	chosen   map[objects.ID]*item
	// related are the objects that the chosen ones may need, or that decide whether one is skipped.
	related map[objects.ID]objects.Entry
	// byNamespace has every object of the backup except the objects.RuntimeTypes. The cluster-scoped ones are under "".
	byNamespace map[string][]objects.Entry
	// owned has the objects of the namespaces that are indexed, by their owners' UIDs.
	owned   map[types.UID][]objects.Entry
	indexed map[string]bool
	// unread are the objects of those namespaces whose owners cannot be read.
	unread []*objects.Object
}

func newChooser(snapshot *objects.Snapshot, o Options, report progress.Reporter) *chooser {
	return &chooser{
		Job:      &Job{options: o, report: report, byUID: map[types.UID]*item{}, backedUp: map[string]backedUpVolume{}},
		snapshot: snapshot, chosen: map[objects.ID]*item{}, related: map[objects.ID]objects.Entry{},
		byNamespace: map[string][]objects.Entry{}, owned: map[types.UID][]objects.Entry{}, indexed: map[string]bool{},
	}
}

// Choose reads the objects, and those that they need. It does not look at the cluster.
func Choose(ctx context.Context, snapshot *objects.Snapshot, o Options, report progress.Reporter) (*Job, error) {
	c := newChooser(snapshot, o, report)
	entries, err := c.entries(ctx)
	if err != nil {
		return nil, err
	}
	if err := c.index(ctx); err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if err := c.choose(ctx, entry); err != nil {
			return nil, err
		}
	}
	if len(c.chosen) == 0 {
		return nil, outcome.New(outcome.Failed, "the backup has no objects that match").Hint("try an earlier backup, or see what this backup has: %s", outcome.Command("etcd-restore get BACKUP TYPE -A"))
	}
	return c.Job, c.finish(ctx)
}

// finish adds what the chosen objects need, and puts all in order.
func (c *chooser) finish(ctx context.Context) error {
	if err := c.addImplied(ctx); err != nil {
		return err
	}
	for _, it := range c.chosen {
		if it.stored != nil && it.stored.GetUID() != "" {
			c.byUID[it.stored.GetUID()] = it
		}
	}
	c.orderOwned()
	c.items = slices.SortedFunc(maps.Values(c.chosen), inOrder)
	return nil
}

func (c *chooser) addImplied(ctx context.Context) error {
	if err := c.addContents(ctx); err != nil {
		return err
	}
	if err := c.addPolicies(ctx); err != nil {
		return err
	}
	for _, it := range slices.SortedFunc(maps.Values(c.chosen), inOrder) {
		if err := c.addNeeds(ctx, it); err != nil {
			return err
		}
	}
	c.warnOfUnread()
	return nil
}

func (c *chooser) index(ctx context.Context) error {
	all, err := c.snapshot.Find(ctx, func(id objects.ID) bool { return !slices.Contains(objects.RuntimeTypes, id.Type) })
	if err != nil {
		return err
	}
	for _, entry := range all {
		c.byNamespace[entry.Namespace] = append(c.byNamespace[entry.Namespace], entry)
		if slices.Contains([]string{objects.Namespaces, objects.Definitions, objects.Volumes, objects.Claims, "services"}, entry.Type) {
			c.related[entry.ID] = entry
		}
		if entry.Type == objects.Volumes {
			volume, err := c.snapshot.Read(ctx, entry)
			if err != nil {
				return err
			}
			c.backedUp[entry.Name] = backedUpVolume{disk(volume.Object), claimOf(volume.Object)}
		}
	}
	return nil
}

func (c *chooser) entries(ctx context.Context) ([]objects.Entry, error) {
	q := c.options.Query
	if len(q.Targets) == 0 {
		return c.namespaceEntries(ctx, q.Namespaces)
	}
	known, err := c.snapshot.Types(ctx)
	if err != nil {
		return nil, err
	}
	selection, err := c.snapshot.Select(ctx, known, q)
	if err != nil {
		return nil, err
	}
	if names := objects.Names(selection.Types); slices.Contains(names, objects.Namespaces) {
		var named []string
		for _, entry := range selection.Entries {
			named = append(named, entry.Name)
		}
		if len(names) > 1 || !q.HasNames() || len(q.Namespaces) > 0 && !slices.Equal(slices.Sorted(slices.Values(q.Namespaces)), named) || c.copies() && len(named) > 1 {
			return nil, outcome.New(outcome.Usage, "a namespace is put back by its name, with all its objects").Hint("run: %s", outcome.Command("etcd-restore put-back BACKUP -n NAMESPACE"))
		}
		c.options.Query.Targets = nil
		return c.namespaceEntries(ctx, named)
	}
	for _, entry := range selection.Entries {
		switch {
		case entry.Namespace != "" && len(q.Namespaces) == 0 && !c.options.AllNamespaces:
			return nil, outcome.New(outcome.Usage, "%s are namespaced, and no namespace was given", entry.Type).Hint("add -n, such as -n %s; or add -A for all namespaces", entry.Namespace)
		case entry.Namespace == "" && c.copies():
			return nil, outcome.New(outcome.Usage, "%s are cluster-scoped, so they cannot be copied to a namespace", entry.Type).Hint("remove --to-namespace")
		case entry.Namespace == "" && len(q.Namespaces) > 0 && !q.HasNames() && q.Selector == nil:
			return nil, outcome.New(outcome.Usage, "%s are cluster-scoped, so -n does not apply to them", entry.Type).Hint("add an object's name, or remove -n to put back all of them")
		}
	}
	return selection.Entries, nil
}

// namespaceEntries takes all namespaces if there are no names.
func (c *chooser) namespaceEntries(ctx context.Context, names []string) ([]objects.Entry, error) {
	entries, err := c.snapshot.Find(ctx, func(id objects.ID) bool {
		return (id.Namespace != "" || id.Type == objects.Namespaces) && id.Within(names)
	})
	for _, name := range names {
		if err == nil && !slices.ContainsFunc(entries, func(e objects.Entry) bool { return e.Within([]string{name}) }) {
			err = outcome.New(outcome.Failed, "the backup has no namespace named %q", name).
				Hint("list the backup's namespaces: %s", outcome.Command("etcd-restore get BACKUP namespaces")).
				Hint("use an earlier backup (see etcd-restore list); or, with a change log, an earlier --revision (see etcd-restore history)")
		}
	}
	return entries, err
}

func (c *chooser) choose(ctx context.Context, entry objects.Entry) error {
	stored, err := c.snapshot.Read(ctx, entry)
	if err != nil || !stored.Matches(c.options.Query.Selector) {
		return err
	}
	return c.chooseObject(ctx, stored)
}

func (c *chooser) chooseObject(ctx context.Context, stored *objects.Object) (err error) {
	it := &item{ID: stored.ID, kind: stored.GroupVersionKind(), named: c.options.Query.HasNames()}
	if it.skip, err = c.whySkip(ctx, stored, it.named); it.skip == nil {
		it.stored = stored
	}
	c.chosen[it.ID] = it
	return err
}

// chooseImplied chooses an object because of another. It returns nil if that is chosen already, or a controller re-creates it.
func (c *chooser) chooseImplied(ctx context.Context, entry objects.Entry) (*item, error) {
	if c.chosen[entry.ID] != nil {
		return nil, nil
	}
	stored, err := c.snapshot.Read(ctx, entry)
	if err != nil {
		return nil, err
	}
	it := &item{ID: entry.ID, kind: stored.GroupVersionKind(), implied: true}
	if it.skip, err = c.whySkip(ctx, stored, false); err != nil || it.skip == skipRecreated {
		return nil, err
	}
	if it.skip == nil {
		it.stored = stored
	}
	c.chosen[it.ID] = it
	return it, nil
}

// readRelated returns nil if the backup does not hold the object.
func (c *chooser) readRelated(ctx context.Context, id objects.ID) (*objects.Object, error) {
	if entry, held := c.related[id]; held {
		return c.snapshot.Read(ctx, entry)
	}
	return nil, nil
}

// addNeeds chooses an object's namespace, its CRD, and its PVCs or its PV.
func (c *chooser) addNeeds(ctx context.Context, it *item) error {
	if it.stored == nil {
		return nil
	}
	if it.Type == objects.Namespaces && it.stored.GetDeletionTimestamp() != nil {
		c.report.Warn("the namespace %s was being deleted at the time of the backup, so some of its objects are missing; an earlier backup or revision may have them", it.Name)
	}
	wanted := []objects.ID{{Type: objects.Namespaces, Name: it.Namespace}, {Type: objects.Definitions, Name: it.Type}}
	if volume := volumeName(it.stored.Object); it.Type == objects.Claims && !c.copies() && c.backedUp[volume].wasFor(it.ID) {
		wanted = append(wanted, objects.ID{Type: objects.Volumes, Name: volume})
	}
	if it.Type == statefulSets {
		wanted = append(wanted, c.claimsOf(it.stored)...)
	}
	for _, id := range wanted {
		needed := c.chosen[id]
		if needed == nil {
			stored, err := c.readRelated(ctx, id)
			if err != nil {
				return err
			} else if stored == nil {
				continue
			}
			needed = &item{ID: id, stored: stored, implied: true}
			if id.Type == objects.Claims || id.Type == objects.Volumes {
				needed.parent = it.parent // They are skipped together with the object that needs them.
			}
			c.chosen[id] = needed
			if err := c.addNeeds(ctx, needed); err != nil {
				return err
			}
		}
		it.needs = append(it.needs, needed)
		if id.Type == objects.Volumes {
			needed.claim = it
		}
	}
	return nil
}

// claimsOf finds a StatefulSet's PVCs. Without them its controller would create empty ones under the same names.
func (c *chooser) claimsOf(set *objects.Object) (claims []objects.ID) {
	for _, template := range objects.Maps(set.Object, "spec", "volumeClaimTemplates") {
		prefix := objects.Text(template, "metadata", "name") + "-" + set.ID.Name + "-"
		for id := range c.related {
			ordinal, fits := strings.CutPrefix(id.Name, prefix)
			if fits && id.Type == objects.Claims && id.Namespace == set.ID.Namespace && strings.Trim(ordinal, "0123456789") == "" {
				claims = append(claims, id)
			}
		}
	}
	slices.SortFunc(claims, objects.ID.Compare)
	return claims
}
