package putback

import (
	"context"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
)

// item is one object to put back.
type item struct {
	objects.ID
	// stored is nil for a skipped object.
	stored *objects.Object
	skip   string
	// named is true if the command line has the object's own name.
	named bool
	// implied is true if it comes only because of another object. It is then never overwritten.
	implied bool
	// forWorkload is true of a guard that comes only because a workload does.
	forWorkload bool
	// parent is the owner, CRD or namespace that it comes with, if it is implied by one.
	parent *item
	// depth counts the chosen custom resources above it.
	depth int
	// needs must be in place first.
	needs []*item
	// after are the objects that a custom resource owned. None of those that come before it may have failed.
	after []*item
	// claim is the one that a volume comes for.
	claim *item
}

type chooser struct {
	*Job
	snapshot *objects.Snapshot
	chosen   map[objects.ID]*item
	// related are the objects that the chosen ones may need, or be judged by.
	related map[objects.ID]objects.Entry
	// byNamespace has every lasting object of the backup. The cluster-wide ones are under "".
	byNamespace map[string][]objects.Entry
	// owned has the objects of the namespaces that are indexed, by their owners' UIDs.
	owned   map[types.UID][]objects.Entry
	indexed map[string]bool
	// unread are the objects of those namespaces whose owners cannot be read.
	unread []*objects.Object
}

// Choose reads the objects, and those that they need. It does not look at the cluster.
func Choose(ctx context.Context, snapshot *objects.Snapshot, o Options, report progress.Reporter) (*Job, error) {
	job := &Job{options: o, report: report, byUID: map[types.UID]*item{}, backedUp: map[string]pastVolume{}}
	c := chooser{
		Job: job, snapshot: snapshot, chosen: map[objects.ID]*item{}, related: map[objects.ID]objects.Entry{},
		byNamespace: map[string][]objects.Entry{}, owned: map[types.UID][]objects.Entry{}, indexed: map[string]bool{},
	}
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
		return nil, outcome.New(outcome.Failed, "the backup holds no such objects").Hint("try an earlier backup, or see what this one holds with: etcd-restore get BACKUP TYPE -A")
	}
	if err := c.addImplied(ctx); err != nil {
		return nil, err
	}
	for _, it := range c.chosen {
		if it.stored != nil && it.stored.GetUID() != "" {
			c.byUID[it.stored.GetUID()] = it
		}
	}
	c.orderOwned()
	c.items = slices.SortedFunc(maps.Values(c.chosen), inOrder)
	return c.Job, nil
}

func (c *chooser) addImplied(ctx context.Context) error {
	if err := c.addContents(ctx); err != nil {
		return err
	}
	if err := c.addGuards(ctx); err != nil {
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
	all, err := c.snapshot.Find(ctx, func(id objects.ID) bool { return !slices.Contains(fleeting, id.Type) })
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
			c.backedUp[entry.Name] = pastVolume{disk(volume.Object), claimOf(volume.Object)}
		}
	}
	return nil
}

func (c *chooser) entries(ctx context.Context) ([]objects.Entry, error) {
	q := c.options.Query
	if q.Types == "" {
		return c.wholeNamespace(ctx, q.Namespace)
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
		if len(names) > 1 || q.Name == "" || q.Namespace != "" && q.Namespace != q.Name {
			return nil, outcome.New(outcome.Usage, "a namespace is put back whole, and one at a time").Hint("run: etcd-restore put-back BACKUP -n NAMESPACE")
		}
		c.options.Query.Name = ""
		return c.wholeNamespace(ctx, q.Name)
	}
	for _, entry := range selection.Entries {
		switch {
		case entry.Namespace != "" && q.Namespace == "" && !c.options.AllNamespaces:
			return nil, outcome.New(outcome.Usage, "%s are in namespaces", entry.Type).Hint("say which with -n, such as -n %s; or take all with -A", entry.Namespace)
		case entry.Namespace == "" && c.copies():
			return nil, outcome.New(outcome.Usage, "%s are in no namespace, so they cannot be copied to one", entry.Type).Hint("leave --to-namespace off")
		case entry.Namespace == "" && q.Namespace != "" && q.Name == "" && q.Selector == nil:
			return nil, outcome.New(outcome.Usage, "%s are in no namespace, so -n does not narrow them", entry.Type).Hint("name one, or leave -n off to take them all")
		}
	}
	return selection.Entries, nil
}

func (c *chooser) wholeNamespace(ctx context.Context, name string) ([]objects.Entry, error) {
	entries, err := c.snapshot.Find(ctx, func(id objects.ID) bool {
		return id.Namespace == name || id == objects.ID{Type: objects.Namespaces, Name: name}
	})
	if err == nil && len(entries) == 0 {
		err = outcome.New(outcome.Failed, "the backup holds no namespace named %q", name).
			Hint("see them with: etcd-restore get BACKUP namespaces").
			Hint("name an earlier backup, which etcd-restore list shows; or, with a change log, a --revision that etcd-restore history finds")
	}
	return entries, err
}

func (c *chooser) choose(ctx context.Context, entry objects.Entry) error {
	stored, err := c.snapshot.Read(ctx, entry)
	if err != nil || !stored.Matches(c.options.Query.Selector) {
		return err
	}
	it := &item{ID: entry.ID, named: c.options.Query.Name != ""}
	if it.skip, err = c.whySkip(ctx, stored, it.named); it.skip == "" {
		it.stored = stored
	}
	c.chosen[it.ID] = it
	return err
}

// bring chooses an object because of another. It returns nil if that is chosen already, or a controller makes it again.
func (c *chooser) bring(ctx context.Context, entry objects.Entry) (*item, error) {
	if c.chosen[entry.ID] != nil {
		return nil, nil
	}
	stored, err := c.snapshot.Read(ctx, entry)
	if err != nil {
		return nil, err
	}
	it := &item{ID: entry.ID, implied: true}
	if it.skip, err = c.whySkip(ctx, stored, false); err != nil || it.skip == remade {
		return nil, err
	}
	if it.skip == "" {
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

// addNeeds chooses an object's namespace, its definition, and what stands between it and its disk.
func (c *chooser) addNeeds(ctx context.Context, it *item) error {
	if it.stored == nil {
		return nil
	}
	if it.Type == objects.Namespaces && it.stored.GetDeletionTimestamp() != nil {
		c.report.Warn("the namespace %s was being deleted by then, so some of it is missing; an earlier backup or revision has more", it.Name)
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
				needed.parent = it.parent // They come only if the object that needs them does.
			}
			c.chosen[id] = needed
			if err := c.addNeeds(ctx, needed); err != nil {
				return err
			}
		}
		if it.needs = append(it.needs, needed); id.Type == objects.Volumes {
			needed.claim = it
		}
	}
	return nil
}

// claimsOf finds a StatefulSet's claims. Without them it would make empty ones under the same names.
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
