package restore

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/ocp"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// leaderLeases returns the paths of the leases that the controller managers and schedulers elect by.
func (r *run) leaderLeases() []string {
	var paths []string
	for _, m := range r.masters() {
		for _, component := range []staticpods.Component{staticpods.ControllerManager, staticpods.Scheduler} {
			switch flags := m.Pods[component].Flags(); {
			case m.Role == cluster.EtcdOnly:
			case m.OpenShift != nil:
				namespace, name, _ := strings.Cut(ocp.OperandOf(component).LeaderLease, "/")
				paths = append(paths, leasesPath(namespace)+"/"+name)
			// A configuration file may name any lease, or none.
			case flags["leader-elect"] != "false" && flags["config"] == "":
				paths = append(paths, leasesPath(cmp.Or(flags["leader-elect-resource-namespace"], "kube-system"))+
					"/"+url.PathEscape(cmp.Or(flags["leader-elect-resource-name"], string(component))))
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// prepareForControllers frees the restored leases, whose holders are proven dead, so that their successors need not
// wait them out. It also cordons what must stay cordoned, before a scheduler can see it.
func (r *run) prepareForControllers(ctx context.Context) error {
	patches := map[string]any{}
	for _, path := range r.leaderLeases() {
		patches[path] = specPatch("holderIdentity", "")
	}
	for _, name := range r.spec.Cordon {
		patches[nodePath(name)] = specPatch("unschedulable", true)
	}
	return r.withAPI(ctx, "the API to take a write", r.patience(), func(ctx context.Context, api *kube.Client) error {
		for path, patch := range patches {
			if err := api.Patch(ctx, path, patch); err != nil && !kube.HasStatus(err, http.StatusNotFound) {
				return fmt.Errorf("%s: %w", path, err)
			}
		}
		return r.dropStaleMirrorPods(ctx, api)
	})
}

func (r *run) renewed(lease coordinationv1.Lease) bool {
	return r.fresh(lease.ObjectMeta) && lease.Spec.HolderIdentity != nil && *lease.Spec.HolderIdentity != ""
}

func (r *run) verifyLeaders(ctx context.Context, api *kube.Client) error {
	for _, path := range r.leaderLeases() {
		var lease coordinationv1.Lease
		switch err := api.Get(ctx, path, &lease); {
		case kube.HasStatus(err, http.StatusNotFound) && r.spec.OpenShift != nil:
			// Early releases elect by ConfigMap. Their operators have just seen these pods ready.
		case err != nil:
			return fmt.Errorf("%s: %w", path, err)
		case !r.renewed(lease):
			return fmt.Errorf("no %s has taken the lead", lease.Name)
		}
	}
	return nil
}
