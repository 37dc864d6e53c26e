package doctor

import (
	"context"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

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
		func() {
			view.Masters = readMasters(ctx, api)
			x.findUnregistered(ctx, api, view)
		},
		func() { view.DeadServers = x.deadServers(ctx, api, from) },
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
		if p.NoForwarding || m.Role == cluster.EtcdOnly || !m.UsesKubelet() {
			return nil
		}
		errs := wait.Each(make([]struct{}, 5), func(int, struct{}) error { return reach(ctx, m, address) })
		if !slices.Contains(errs, nil) {
			p.Service = errs[0]
		}
		return nil
	})
}

// deadServers tries each address behind the kubernetes Service that belongs to no master which was reached.
func (x *examiner) deadServers(ctx context.Context, api *kube.Client, from *cluster.Master) (dead []string) {
	var slice discoveryv1.EndpointSlice
	err := api.Get(ctx, "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes", &slice)
	if err != nil || len(slice.Ports) == 0 || slice.Ports[0].Port == nil || x.Probes[from.Name].NoForwarding {
		return nil
	}
	var others []string
	for _, endpoint := range slice.Endpoints {
		for _, host := range endpoint.Addresses {
			if !slices.ContainsFunc(x.Masters, func(m *cluster.Master) bool { return cluster.Host(m.APIURL) == host }) {
				others = append(others, net.JoinHostPort(host, strconv.Itoa(int(*slice.Ports[0].Port))))
			}
		}
	}
	for i, err := range wait.Each(others, func(_ int, address string) error { return reach(ctx, from, address) }) {
		if err != nil {
			dead = append(dead, others[i])
		}
	}
	return dead
}

// findUnregistered looks for the masters that are not among the control plane's Nodes.
func (x *examiner) findUnregistered(ctx context.Context, api *kube.Client, view *checks.APIView) {
	for _, m := range x.Masters {
		name := m.Kubelet.NodeName
		isListed := slices.ContainsFunc(view.Masters, func(node corev1.Node) bool { return node.Name == name })
		if isListed || len(view.Masters) == 0 || m.APIURL == "" || m.KubeletStandalone || m.KubeletErr != nil {
			continue
		}
		if err := api.Get(ctx, "/api/v1/nodes/"+url.PathEscape(name), nil); err == nil {
			view.Unmarked = append(view.Unmarked, m)
		} else if kube.HasStatus(err, http.StatusNotFound) {
			view.Unregistered = append(view.Unregistered, m)
		}
	}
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
