package restore

import (
	"context"
	"errors"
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
	"github.com/etcd-restore/etcd-restore/internal/wait"
)

// verify judges the cluster by using it. Statuses in the API came out of the snapshot, and prove nothing (invariant 9).
func (r *run) verify(ctx context.Context) error {
	masters := r.up()
	err := wait.All(masters, func(i int, m master) error {
		err := r.verifyAPI(ctx, m, r.scratchName(i))
		if err == nil {
			err = r.verifyPods(ctx, m)
		}
		// The operators have installed new manifests there, and Return then only removes the parked ones.
		for _, pod := range m.ControlPlane() {
			if err == nil && m.spec.Joins {
				err = r.kubelet(m).Return(ctx, pod)
			}
		}
		if err != nil {
			return fmt.Errorf("%s: %w", m.Name, err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := r.withAPI(ctx, "the leaders", r.patience(), r.verifyLeaders); err != nil {
		return err
	}
	r.verifyAddress(ctx, r.apiServers()[0])
	r.reportOperators(ctx)
	for _, m := range r.masters() {
		if r.isDown(m) && (m.spec.Served || r.Kind == kindRecover) {
			err = errors.Join(err, fmt.Errorf("%s has not come back: %w", m.Name, r.down[m.Name]))
		}
	}
	return err
}

func (r *run) scratchName(i int) string {
	return fmt.Sprintf("etcd-restore-%s-%d", strings.ToLower(r.ID), i)
}

func (r *run) verifyAPI(ctx context.Context, m master, scratchName string) error {
	if m.APIURL == "" {
		return nil
	}
	return wait.Until(ctx, "the API server to work", r.patience(), func(ctx context.Context) error {
		return r.callAPI(ctx, m.Master, func(ctx context.Context, api *kube.Client) error {
			if err := tryWrite(ctx, api, scratchName); err != nil {
				return err
			}
			return r.readSecrets(ctx, api)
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
func (r *run) readSecrets(ctx context.Context, api *kube.Client) error {
	for _, secret := range r.spec.Secrets {
		namespace, name, _ := strings.Cut(secret, "/")
		err := api.Get(ctx, "/api/v1/namespaces/"+url.PathEscape(namespace)+"/secrets/"+url.PathEscape(name), nil)
		if err != nil && !kube.HasStatus(err, http.StatusNotFound) {
			return fmt.Errorf("read the Secret %s: %w", secret, err)
		}
	}
	return nil
}

// verifyPods wants the four running, and the other static pods as they were. Some of those exit by
// themselves when the API goes, as kube-vip does, so a new container is only a warning.
func (r *run) verifyPods(ctx context.Context, m master) error {
	pods := m.ControlPlane()
	for _, pod := range m.Others {
		if len(m.spec.Others[pod.File]) > 0 {
			pods = append(pods, pod)
		}
	}
	missing := -1
	err := wait.Until(ctx, "the static pods", r.patience(), func(ctx context.Context) error {
		containers, err := m.Kubelet.Containers(ctx, pods...)
		if err != nil {
			return err
		}
		var restarted []string
		for i, pod := range pods {
			running := cluster.Running(containers, pod.File)
			if len(running) == 0 || pod.Component != "" && !cluster.Runs(containers, pod.File) {
				missing = i
				return fmt.Errorf("%s is not running", pod.Name)
			}
			if pod.Component == "" && !slices.Equal(running, m.spec.Others[pod.File]) {
				restarted = append(restarted, pod.Name)
			}
		}
		if len(restarted) > 0 {
			r.warn("on %s, pods that the run did not stop have restarted: %s", m.Name, strings.Join(restarted, ", "))
		}
		return nil
	})
	if err != nil && missing >= 0 && ctx.Err() == nil {
		return withLogTail(ctx, m, pods[missing], err)
	}
	return err
}

// verifyAddress only warns: the address may belong to a load balancer that the masters cannot reach.
func (r *run) verifyAddress(ctx context.Context, m master) {
	if m.APIAddress == "" {
		return
	}
	api := r.sharedAPI(m.Master)
	err := wait.Until(ctx, "an answer", min(r.options.KubeletTimeout, 30*time.Second), func(ctx context.Context) error { return ready(ctx, api) })
	if err != nil && ctx.Err() == nil {
		r.warn("every API server works, but their shared address %s does not, so check its load balancer: %v", m.APIAddress, err)
	}
}
