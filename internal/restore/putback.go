package restore

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/ocp"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// choosePutBack sets j.putBack to the revisions that must start in place of the masters' own, and returns why.
// If one master needs them all get them, so that every API server has the same release and keys.
func (j *Job) choosePutBack(ctx context.Context, source map[string]ocp.Resources, changes []string, only string) ([]string, error) {
	j.putBack = map[string]ocp.Resources{}
	masters := slices.DeleteFunc(slices.Clone(j.facts.Masters), func(m *cluster.Master) bool {
		return m.OpenShift == nil || m.LayoutErr != nil || only != "" && m.Name != only
	})
	for _, m := range masters {
		changes = append(slices.Clone(changes), m.OpenShift.Resources.ChangesSince(resourcesFor(source, m.Name))...)
	}
	if slices.Sort(changes); len(changes) == 0 {
		return nil, nil
	}
	for _, m := range masters {
		chosen := ocp.Resources{}
		for component, earlier := range resourcesFor(source, m.Name) {
			now, runs := m.OpenShift.Resources[component]
			// etcd's manifest lists the members, so an old one is used only for the sake of its release.
			if !runs || component == staticpods.Etcd && len(now.Files) > 0 && now.Manifest.Image() == earlier.Manifest.Image() {
				continue
			}
			own, found, err := ownCopy(ctx, m, earlier)
			if err != nil {
				return nil, err
			}
			if found {
				chosen[component] = own
			} else {
				j.findings.Warn(checks.Resources, m.Name, "neither the backup nor the master has its own %s, so etcd starts on its present release", earlier.Folder())
			}
		}
		j.putBack[m.Name] = chosen
	}
	return slices.Compact(changes), nil
}

// resourcesFor prefers a master's own, and otherwise takes the fullest that there are.
func resourcesFor(source map[string]ocp.Resources, master string) ocp.Resources {
	var best ocp.Resources
	for _, name := range slices.Sorted(maps.Keys(source)) {
		if len(source[name]) > len(best) {
			best = source[name]
		}
	}
	merged := ocp.Resources{}
	maps.Copy(merged, best)
	maps.Copy(merged, source[master])
	return merged
}

// ownCopy returns the revision if it fits the master, and otherwise the master's own copy of it, if the pruner has left that.
func ownCopy(ctx context.Context, m *cluster.Master, revision ocp.Revision) (own ocp.Revision, found bool, err error) {
	if revision.FitsNode(m.Name) {
		return revision, true, nil
	}
	files, err := m.ReadTree(ctx, ocp.ConfigDir, path.Join(ocp.ResourcesDir, revision.Folder()))
	own, found = ocp.FindResources(files)[revision.Manifest.Component]
	return own, found && own.FitsNode(m.Name) && own.Manifest.Image() == revision.Manifest.Image(), err
}

// keptResources reads what each master ran before a run.
func (j *Job) keptResources(ctx context.Context, keeper *journal) (map[string]ocp.Resources, error) {
	if keeper.spec.OpenShift == nil {
		return nil, nil
	}
	r := j.newRun(*keeper)
	masters := r.masters()
	found := make([]ocp.Resources, len(masters))
	err := wait.All(masters, func(i int, m master) error {
		for _, id := range r.keepers() {
			dir := path.Join(m.spec.workIn(id), "pods/before")
			files, err := m.ReadTree(ctx, dir, dir)
			if err != nil {
				return fmt.Errorf("read %s on %s: %w", dir, m.Name, err)
			}
			if found[i] = ocp.FindResources(files); len(found[i]) > 0 {
				break
			}
		}
		return nil
	})
	kept := map[string]ocp.Resources{}
	for i, m := range masters {
		if len(found[i]) > 0 {
			kept[m.Name] = found[i]
		}
	}
	return kept, err
}

// choosePutBackAgain is for a run whose staging did not finish.
func (r *run) choosePutBackAgain(ctx context.Context, source map[string]ocp.Resources) error {
	if r.spec.OpenShift == nil {
		return nil
	}
	_, err := r.choosePutBack(ctx, source, r.spec.OpenShift.Changes, r.spec.OpenShift.Recovery)
	for _, m := range r.masters() {
		if err == nil && !slices.Equal(m.spec.PutBack, r.putBack[m.Name].Folders()) {
			r.findings.Fault(checks.Resources, m.Name, "give the run up with rollback, and start it again", "its static pod resources, or the backup's, have changed since the run began")
		}
	}
	return err
}
