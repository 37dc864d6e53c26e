package sandbox

import (
	"context"
	"net/http"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	renewPeriod        = 500 * time.Millisecond
	retryPeriod        = 100 * time.Millisecond
	nodeLeaseSeconds   = 40
	leaderLeaseSeconds = 3
)

func leasesPath(namespace string) string {
	return "/apis/coordination.k8s.io/v1/namespaces/" + namespace + "/leases"
}

func (n *Node) renewNodeLease(ctx context.Context) {
	api, err := n.loadKubeconfig(n.Path("/etc/kubernetes/kubelet.conf"))
	if err != nil {
		return // a kubelet without credentials still runs static pods
	}
	claim{api, "kube-node-lease", n.Name, n.Name, nodeLeaseSeconds}.keep(ctx)
}

func (c *container) runLeaderElection(ctx context.Context, name string) error {
	api, err := c.node.loadKubeconfig(c.file("kubeconfig"))
	if err != nil {
		return err
	}
	claim{api, "kube-system", name, c.node.Name + "_" + c.id[:32], leaderLeaseSeconds}.keep(ctx)
	return nil
}

// claim is one holder's wish for a Lease.
type claim struct {
	api                     *apiClient
	namespace, name, holder string
	seconds                 int32
}

func (c claim) keep(ctx context.Context) {
	defer c.api.close()
	pause := retryPeriod
	for {
		err := c.renew(ctx)
		if err == nil {
			pause = renewPeriod
		} else if apierrors.IsInternalError(err) {
			c.api.close() // the next connection may reach an API server whose etcd works
		}
		if !sleep(ctx, pause) {
			return
		}
		// Quick retries without end would starve a busy machine of what they wait for.
		pause = min(pause+retryPeriod, renewPeriod)
	}
}

// renew writes the Lease, unless another holder's claim is still good.
func (c claim) renew(ctx context.Context) error {
	lease := coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: c.name}}
	method, path := http.MethodPut, leasesPath(c.namespace)+"/"+c.name
	if err := c.api.do(ctx, http.MethodGet, path, nil, &lease); apierrors.IsNotFound(err) {
		method, path = http.MethodPost, leasesPath(c.namespace)
	} else if err != nil {
		return err
	}
	spec, now := &lease.Spec, metav1.NowMicro()
	if spec.HolderIdentity == nil || *spec.HolderIdentity != c.holder {
		if held(*spec) {
			return nil
		}
		spec.HolderIdentity, spec.AcquireTime = &c.holder, &now
	}
	spec.RenewTime, spec.LeaseDurationSeconds = &now, &c.seconds
	return c.api.do(ctx, method, path, lease, nil)
}

func held(l coordinationv1.LeaseSpec) bool {
	return l.HolderIdentity != nil && *l.HolderIdentity != "" && l.RenewTime != nil && l.LeaseDurationSeconds != nil &&
		time.Since(l.RenewTime.Time) < time.Duration(*l.LeaseDurationSeconds)*time.Second
}
