package openshift

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/ocp"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/platform"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// Reload implements platform.Extension.
func (e *extension) Reload(ctx context.Context, in platform.Input, spec runs.Spec, findings *checks.Findings) error {
	if _, err := e.choosePutBack(ctx, in, e.Changes, findings); err != nil {
		return err
	}
	for _, h := range spec.Hosts(in.Facts) {
		if !slices.Equal(h.Spec.PutBack, e.putBack[h.Name].Folders()) {
			findings.Fault(checks.Resources, h.Name, outcome.Hintf("undo the run with rollback, and start it again"), "this master's static pod resources, or the backup's, have changed since the run began")
		}
	}
	return nil
}

// choosePutBack sets e.putBack to the revisions that must start in place of the masters' own, and returns why. changes
// are an earlier run's reasons. If one master needs them, all masters get them, so that every API server has the same
// release and keys.
func (e *extension) choosePutBack(ctx context.Context, in platform.Input, changes []string, findings *checks.Findings) ([]string, error) {
	source, err := sourceResources(ctx, in)
	if err != nil {
		return nil, err
	}
	e.putBack, e.hasResources = map[string]ocp.Resources{}, len(source) > 0
	masters := slices.DeleteFunc(slices.Clone(in.Facts.Masters), func(m *cluster.Master) bool {
		return hostOf(m) == nil || m.LayoutErr != nil || e.Recovery != "" && m.Name != e.Recovery
	})
	changes = slices.Clone(changes)
	for _, m := range masters {
		changes = append(changes, hostOf(m).resources.ChangesSince(resourcesFor(source, m.Name))...)
	}
	if len(changes) == 0 {
		return nil, nil
	}
	for _, m := range masters {
		if e.putBack[m.Name], err = fitTo(ctx, m, resourcesFor(source, m.Name), findings); err != nil {
			return nil, err
		}
	}
	slices.Sort(changes)
	return slices.Compact(changes), nil
}

// fitTo picks the revisions that a master is to start from.
func fitTo(ctx context.Context, m *cluster.Master, source ocp.Resources, findings *checks.Findings) (ocp.Resources, error) {
	chosen := ocp.Resources{}
	for component, earlier := range source {
		now, runsIt := hostOf(m).resources[component]
		// etcd's manifest lists the members, so an old manifest is used only if its release differs.
		if !runsIt || component == staticpods.Etcd && len(now.Files) > 0 && now.Manifest.Image() == earlier.Manifest.Image() {
			continue
		}
		own, found, err := ownCopy(ctx, m, earlier)
		if err != nil {
			return nil, err
		}
		if found {
			chosen[component] = own
		} else {
			findings.Warn(checks.Resources, m.Name, "neither the backup nor the master has its own %s, so etcd starts with its current version", earlier.Folder())
		}
	}
	return chosen, nil
}

// resourcesFor returns the master's own resources, or else the most complete set.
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
	files, err := readTree(ctx, m, ocp.ConfigDir, path.Join(ocp.ResourcesDir, revision.Folder()))
	own, found = ocp.FindResources(files)[revision.Manifest.Component]
	return own, found && own.FitsNode(m.Name) && own.Manifest.Image() == revision.Manifest.Image(), err
}

// sourceResources returns, by master, the revisions that go with the data: the backup's, or what each master ran before the run that kept it.
func sourceResources(ctx context.Context, in platform.Input) (map[string]ocp.Resources, error) {
	if in.Backup != nil {
		return in.Backup.Resources, nil
	}
	if in.Keeper == nil {
		return nil, nil
	}
	hosts := in.Keeper.Spec.Hosts(in.Facts)
	found := make([]ocp.Resources, len(hosts))
	err := wait.All(hosts, func(i int, h runs.Host) error {
		for _, id := range in.Keepers {
			dir := path.Join(h.Spec.WorkIn(id), "pods/before")
			files, err := readTree(ctx, h.Master, dir, dir)
			if err != nil {
				return fmt.Errorf("read %s on %s: %w", dir, h.Name, err)
			}
			if found[i] = ocp.FindResources(files); len(found[i]) > 0 {
				break
			}
		}
		return nil
	})
	kept := map[string]ocp.Resources{}
	for i, h := range hosts {
		if len(found[i]) > 0 {
			kept[h.Name] = found[i]
		}
	}
	return kept, err
}
