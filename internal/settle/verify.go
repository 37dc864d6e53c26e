package settle

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/wait"
)

// TryServer tests a master's API server by using it, since the statuses in the API come from the snapshot (invariant
// 9). Masters that are tested at the same time need different numbers.
func (a *API) TryServer(ctx context.Context, m *cluster.Master, run *runs.Journal, number int, timeout time.Duration) error {
	if m.APIURL == "" {
		return nil
	}
	return wait.Until(ctx, "the API server to work", timeout, func(ctx context.Context) error {
		return a.Call(ctx, m, func(ctx context.Context, api *kube.Client) error {
			if err := tryWrite(ctx, api, fmt.Sprintf("etcd-restore-%s-%d", strings.ToLower(run.ID), number)); err != nil {
				return err
			}
			return readSecrets(ctx, api, run.Spec.Secrets)
		})
	})
}

// tryWrite makes and removes a Lease, which nothing acts on. Reads alone would pass under a NOSPACE alarm.
func tryWrite(ctx context.Context, api *kube.Client, name string) error {
	lease := coordinationv1.Lease{TypeMeta: metav1.TypeMeta{APIVersion: "coordination.k8s.io/v1", Kind: "Lease"}, ObjectMeta: metav1.ObjectMeta{Name: name}}
	err := api.Create(ctx, leasesPath("kube-system"), lease, nil)
	if err == nil || kube.HasStatus(err, http.StatusConflict) {
		err = api.Delete(ctx, leasesPath("kube-system")+"/"+name)
	}
	if err != nil {
		return fmt.Errorf("write: %w", err)
	}
	return nil
}

// readSecrets shows that the API server can decrypt them. One that is missing was deleted by its controller.
func readSecrets(ctx context.Context, api *kube.Client, secrets []string) error {
	for _, secret := range secrets {
		namespace, name, _ := strings.Cut(secret, "/")
		err := api.Get(ctx, "/api/v1/namespaces/"+url.PathEscape(namespace)+"/secrets/"+url.PathEscape(name), nil)
		if err != nil && !kube.HasStatus(err, http.StatusNotFound) {
			return fmt.Errorf("read the Secret %s: %w", secret, err)
		}
	}
	return nil
}

// TrySharedAddress requires the API to answer at the address that the kubelets use. One master that reaches it is
// enough, since some load balancers cannot send a connection back to where it came from.
func (a *API) TrySharedAddress(ctx context.Context, timeout time.Duration) error {
	masters := slices.DeleteFunc(a.Servers(), func(h runs.Host) bool { return h.APIAddress == "" })
	if len(masters) == 0 {
		return nil
	}
	err := wait.Until(ctx, "an answer", timeout, func(ctx context.Context) error {
		return wait.Any(ctx, masters, func(ctx context.Context, h runs.Host) error {
			// An address that nobody holds drops packets, and a new connection gets through sooner than a retransmission.
			ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
			defer cancel()
			return a.readyAtSharedAddress(ctx, h.Master)
		})
	})
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("every API server works, but no master reaches their shared address %s, so check its load balancer, keepalived or kube-vip: %w", masters[0].APIAddress, err)
	}
	return err
}

// readyAtSharedAddress takes a rejection for an answer. The restored data may have replaced the CAs, and an API server has answered all the same.
func (a *API) readyAtSharedAddress(ctx context.Context, from *cluster.Master) error {
	if err := Ready(ctx, a.Shared(from)); err != nil && (from.ReadAdmins == nil || !kube.CredentialsRejected(err)) {
		return err
	}
	return nil
}
