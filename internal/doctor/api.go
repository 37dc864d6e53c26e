package doctor

import (
	"context"
	"maps"
	"net"
	"net/url"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/platform"
	"github.com/etcd-restore/etcd-restore/internal/wait"
)

// askAPI reads from the first API server that is ready. Whatever cannot be read is left out, and no check uses it. The
// Service's address is tried with the outer context, so that a slow API cannot make it look dead.
func (x *examiner) askAPI(outer, ctx context.Context, from *cluster.Master) {
	api, view := from.API(from.APIURL, x.Admin()), &checks.APIView{}
	together(
		func() { view.Masters = readMasters(ctx, api) },
		func() { x.readHeartbeats(ctx, api, view) },
		func() { view.Judge = platform.Of(x.Facts).Examine(ctx, api) },
		func() {
			view.HasProxy = api.Get(ctx, "/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy", nil) == nil
		},
		func() {
			var service corev1.Service
			ctx, cancel := x.limit(ctx, x.timeout*2/3-time.Since(x.Now))
			defer cancel()
			if api.Get(ctx, "/api/v1/namespaces/default/services/kubernetes", &service) == nil && service.Spec.ClusterIP != "" {
				view.Service = net.JoinHostPort(service.Spec.ClusterIP, "443")
				x.tryService(outer, view.Service)
			}
		},
	)
	x.API = view
}

// tryService makes several connections at once, since a proxy may send one to an API server that has just gone.
func (x *examiner) tryService(ctx context.Context, address string) {
	ctx, cancel := x.limit(ctx, x.timeout*2/3)
	defer cancel()
	wait.Each(x.Masters, func(_ int, m *cluster.Master) error {
		p := x.Probes[m.Name]
		if p.NoForwarding || m.Role == cluster.EtcdOnly {
			return nil
		}
		errs := wait.Each(make([]struct{}, 5), func(int, struct{}) error { return reach(ctx, m, address) })
		if !slices.Contains(errs, nil) {
			p.Service = errs[0]
		}
		return nil
	})
}

func readMasters(ctx context.Context, api *kube.Client) []corev1.Node {
	byName := map[string]corev1.Node{}
	for _, role := range []string{"control-plane", "master", "arbiter"} {
		var list corev1.NodeList
		if api.Get(ctx, "/api/v1/nodes?labelSelector="+url.QueryEscape("node-role.kubernetes.io/"+role), &list) != nil {
			return nil
		}
		for _, node := range list.Items {
			byName[node.Name] = node
		}
	}
	var masters []corev1.Node
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		masters = append(masters, byName[name])
	}
	return masters
}

func (x *examiner) readHeartbeats(ctx context.Context, api *kube.Client, view *checks.APIView) {
	var leases coordinationv1.LeaseList
	if api.Get(ctx, "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases", &leases) != nil {
		return
	}
	view.Heartbeats = map[string]time.Time{}
	const most = 20 // Enough to show that more than one node is affected.
	asked := 0
	for _, lease := range leases.Items {
		if lease.Spec.RenewTime == nil {
			continue
		}
		var node corev1.Node
		if view.Heartbeats[lease.Name] = lease.Spec.RenewTime.Time; x.Clock().Sub(lease.Spec.RenewTime.Time) > checks.SilentAfter && asked < most {
			if asked++; api.Get(ctx, "/api/v1/nodes/"+url.PathEscape(lease.Name), &node) == nil && checks.IsReady(node) {
				view.ReadyWorkers = append(view.ReadyWorkers, lease.Name)
			}
		}
	}
}
