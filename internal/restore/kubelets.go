package restore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/ocp"
)

// heartbeat is the latest renewal of a node's lease since the restore, and when we first saw it.
type heartbeat struct {
	revision string
	seen     time.Time
}

// A kubelet renews its lease every 10 seconds.
const missedHeartbeat = 15 * time.Second

// silent reports whether a kubelet had not reported for that long when we last looked, or not at all since the restore.
func (r *run) silent(node string, limit time.Duration) bool {
	beat, heard := r.heartbeats[node]
	return !heard || r.tended.Sub(beat.seen) > max(limit, missedHeartbeat)
}

var errSilent = errors.New("some kubelets have not reported")

// uncordon waits for the masters' kubelets and those of the cordoned nodes, and uncordons each node as it reports.
func (r *run) uncordon(ctx context.Context) error {
	waiting := slices.Clone(r.spec.Uncordon)
	for _, m := range r.up() {
		if name := m.Kubelet.NodeName; !m.KubeletExpired && m.Role != cluster.EtcdOnly && !slices.Contains(waiting, name) {
			waiting = append(waiting, name)
		}
	}
	err := r.withAPI(ctx, "the kubelets", r.options.KubeletTimeout, func(ctx context.Context, api *kube.Client) error {
		if err := r.tendNodes(ctx, api); err != nil {
			return err
		}
		if waiting = slices.DeleteFunc(waiting, func(name string) bool { return r.heartbeats[name].revision != "" }); len(waiting) > 0 {
			return errSilent
		}
		return nil
	})
	if !errors.Is(err, errSilent) {
		return err
	}
	r.warn("no report within %s from the kubelets of %s; they are left as they are", r.options.KubeletTimeout, strings.Join(waiting, ", "))
	if pending := r.result.PendingCSRs; len(pending) > 0 {
		r.warn("certificate requests await approval (%d, such as %s); look at each with: kubectl get csr", len(pending), pending[0].Name)
	}
	return nil
}

// tendNodes takes one look at the kubelets: it notes who reports, uncordons those, and sees to their certificate requests.
func (r *run) tendNodes(ctx context.Context, api *kube.Client) error {
	var leases coordinationv1.LeaseList
	if err := api.Get(ctx, leasesPath("kube-node-lease"), &leases); err != nil {
		return err
	}
	r.tended, r.result.Unreported = time.Now(), r.result.Unreported[:0]
	for _, lease := range leases.Items {
		if !r.renewed(lease) {
			r.result.Unreported = append(r.result.Unreported, lease.Name)
		} else if r.heartbeats[lease.Name].revision != lease.ResourceVersion {
			r.heartbeats[lease.Name] = heartbeat{lease.ResourceVersion, r.tended}
		}
	}
	r.result.Cordoned = slices.DeleteFunc(r.result.Cordoned, func(c Cordoned) bool { return c.Reason == reasonSilent })
	for _, name := range r.spec.Uncordon {
		switch _, heard := r.heartbeats[name]; {
		case slices.Contains(r.spec.Settled, name):
		case !heard:
			r.result.Cordoned = append(r.result.Cordoned, Cordoned{name, reasonSilent})
		default:
			if err := r.uncordonNode(ctx, api, name); err != nil {
				return fmt.Errorf("uncordon %s: %w", name, err)
			}
			// A rollout can take an hour, and a cordon that someone sets meanwhile must stay.
			r.spec.Settled = append(r.spec.Settled, name)
			text, err := json.Marshal(r.spec)
			if r.Spec = text; err != nil {
				return err
			}
		}
	}
	return r.tendRequests(ctx, api)
}

func (r *run) uncordonNode(ctx context.Context, api *kube.Client, name string) error {
	var node corev1.Node
	if err := api.Get(ctx, nodePath(name), &node); kube.HasStatus(err, http.StatusNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	// The Machine API drains a node before it deletes it. A Machine that cannot be read shows no such intent.
	var machine struct{ Metadata metav1.ObjectMeta }
	if path := ocp.MachinePath(node.Annotations); path != "" {
		_ = api.Get(ctx, path, &machine)
	}
	reason := ocp.Updating(node.Annotations)
	if node.DeletionTimestamp != nil || machine.Metadata.DeletionTimestamp != nil {
		reason = reasonDeleting
	}
	if reason != "" {
		r.result.Cordoned = append(r.result.Cordoned, Cordoned{name, reason})
		return nil
	}
	if err := api.Patch(ctx, nodePath(name), specPatch("unschedulable", nil)); err != nil {
		return err
	}
	r.result.Uncordoned = append(r.result.Uncordoned, name)
	return nil
}
