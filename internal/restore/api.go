package restore

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// apiAt returns an administrator's client for the API server at a URL, reached from a master.
func (j *Job) apiAt(from *cluster.Master, server string) *kube.Client {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if admin := j.facts.Admin(); admin != nil {
		config = admin.TLS
	}
	return kube.NewClient(server, config, from.Kubelet.Node.Dial)
}

// api uses the master's own address: a virtual one may depend on the API that is being restored.
func (r *run) api(m master) *kube.Client { return r.apiAt(m.Master, m.APIURL) }

// withAPI repeats work until it succeeds, on one API server after another.
func (r *run) withAPI(ctx context.Context, what string, limit time.Duration, work func(context.Context, *kube.Client) error) error {
	var clients []*kube.Client
	for _, m := range r.up() {
		clients = append(clients, r.api(m))
	}
	attempt := 0
	return wait.Until(ctx, what, limit, func(ctx context.Context) error {
		attempt++
		return work(ctx, clients[attempt%len(clients)])
	})
}

func leasesPath(namespace string) string {
	return "/apis/coordination.k8s.io/v1/namespaces/" + url.PathEscape(namespace) + "/leases"
}

func nodePath(name string) string { return "/api/v1/nodes/" + url.PathEscape(name) }

// leaderLeases returns the paths of the leases that the controller managers and schedulers elect by.
func (r *run) leaderLeases() []string {
	var paths []string
	for _, m := range r.masters() {
		for _, component := range []staticpods.Component{staticpods.ControllerManager, staticpods.Scheduler} {
			// A configuration file may name any lease, or none.
			if flags := m.Pods[component].Flags(); flags["leader-elect"] != "false" && flags["config"] == "" {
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
		return nil
	})
}

func specPatch(field string, value any) any {
	return map[string]any{"spec": map[string]any{field: value}}
}

// renewed reports whether a lease was written after the restore. Its revision says so without trusting any clock (invariant 9).
func (r *run) renewed(lease coordinationv1.Lease) bool {
	revision, err := strconv.ParseInt(lease.ResourceVersion, 10, 64)
	return err == nil && revision > r.spec.Revision && lease.Spec.HolderIdentity != nil && *lease.Spec.HolderIdentity != ""
}
