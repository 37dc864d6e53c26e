package settle

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// Outcome is what became of the nodes. Scripts read it as JSON, so fields are only ever added.
type Outcome struct {
	Uncordoned []string   `json:"uncordoned"`
	Cordoned   []Cordoned `json:"cordoned"`
	// Unreported are the kubelets that had not reported when the run ended, except on masters that are left out.
	// Only those of masters and cordoned nodes are waited for.
	Unreported       []string   `json:"unreported"`
	PendingCSRs      []CSR      `json:"pendingCSRs"`
	ApprovedCSRs     []CSR      `json:"approvedCSRs"`
	ClusterOperators []Operator `json:"clusterOperators,omitempty"`
}

// NewOutcome returns an outcome whose lists are empty, and not null.
func NewOutcome() Outcome {
	return Outcome{Uncordoned: []string{}, Cordoned: []Cordoned{}, Unreported: []string{}, PendingCSRs: []CSR{}, ApprovedCSRs: []CSR{}}
}

// Operator is what one of the platform's operators says of itself at the end of a run.
type Operator struct {
	Name string `json:"name"`
	// Problems says how it is unavailable, degraded or not at the restored version.
	Problems []string `json:"problems"`
	// Stale is true if the status is still the one from the restored data.
	Stale bool `json:"stale"`
}

// Nodes follows the kubelets after a restore, and uncordons each node once its kubelet has reported.
type Nodes struct {
	// Journal says which nodes to uncordon, and records those that have been.
	Journal *runs.Journal
	// LeftOut are masters that must stay off, so their kubelets are not expected to report.
	LeftOut     []snapshot.Member
	ApproveCSRs bool
	// KeepsCordon returns the platform's reason to leave a node cordoned, or "".
	KeepsCordon func(context.Context, *kube.Client, corev1.Node) string
	Outcome     *Outcome
	Report      progress.Reporter

	heartbeats map[string]heartbeat
	looked     time.Time
}

// heartbeat is the latest renewal of a node's lease since the restore, and when we first saw it.
type heartbeat struct {
	revision string
	seen     time.Time
}

// A kubelet renews its lease every 10 seconds.
const missedHeartbeat = 15 * time.Second

// LastLook is when Look last ran.
func (n *Nodes) LastLook() time.Time { return n.looked }

// IsSilent reports whether a kubelet had not reported for that long at the last look, or not at all since the restore.
func (n *Nodes) IsSilent(node string, limit time.Duration) bool {
	beat, reported := n.heartbeats[node]
	return !reported || n.looked.Sub(beat.seen) > max(limit, missedHeartbeat)
}

// Cordon cordons what must stay cordoned. It must run before a scheduler can see those nodes.
func (n *Nodes) Cordon(ctx context.Context, api *kube.Client) error {
	for _, name := range n.Journal.Spec.Cordon {
		if err := patchIfThere(ctx, api, nodePath(name), SpecPatch("unschedulable", true)); err != nil {
			return err
		}
	}
	return nil
}

var errSilent = errors.New("some kubelets have not reported")

// Await waits for the kubelets of the masters and of the cordoned nodes. One that does not report only causes a warning.
func (n *Nodes) Await(ctx context.Context, api *API, masters []runs.Host, timeout time.Duration, warn func(string, ...any)) error {
	waiting := slices.Clone(n.Journal.Spec.Uncordon)
	for _, m := range masters {
		if name := m.Kubelet.NodeName; !m.KubeletExpired && m.Role != cluster.EtcdOnly && !slices.Contains(waiting, name) {
			waiting = append(waiting, name)
		}
	}
	err := api.Retry(ctx, "the kubelets", timeout, func(ctx context.Context, api *kube.Client) error {
		if err := n.Look(ctx, api); err != nil {
			return err
		}
		waiting = slices.DeleteFunc(waiting, func(name string) bool { return n.heartbeats[name].revision != "" })
		if len(waiting) > 0 {
			return errSilent
		}
		return nil
	})
	if !errors.Is(err, errSilent) {
		return err
	}
	warn("waited %s, but the kubelets on %s have not reported; those nodes are left as they are", timeout, strings.Join(waiting, ", "))
	if pending := n.Outcome.PendingCSRs; len(pending) > 0 {
		warn("certificate requests await approval (%d, such as %s); look at each with: %s", len(pending), pending[0].Name, outcome.Command("kubectl get csr"))
	}
	return nil
}

// Look takes one look at the kubelets: it notes which have reported, uncordons those, and handles their certificate requests.
func (n *Nodes) Look(ctx context.Context, api *kube.Client) error {
	if err := n.readHeartbeats(ctx, api); err != nil {
		return err
	}
	spec := &n.Journal.Spec
	n.Outcome.Cordoned = slices.DeleteFunc(n.Outcome.Cordoned, func(c Cordoned) bool { return c.Reason == reasonSilent })
	for _, name := range spec.Uncordon {
		switch _, reported := n.heartbeats[name]; {
		case slices.Contains(spec.Settled, name):
		case !reported:
			n.Outcome.Cordoned = append(n.Outcome.Cordoned, Cordoned{name, reasonSilent})
		default:
			if err := n.uncordon(ctx, api, name); err != nil {
				return fmt.Errorf("uncordon %s: %w", name, err)
			}
			// A rollout can take an hour, and a cordon that someone sets meanwhile must stay.
			spec.Settled = append(spec.Settled, name)
			if err := n.Journal.StoreSpec(); err != nil {
				return err
			}
		}
	}
	return n.checkRequests(ctx, api)
}

func (n *Nodes) readHeartbeats(ctx context.Context, api *kube.Client) error {
	var leases coordinationv1.LeaseList
	if err := api.Get(ctx, leasesPath("kube-node-lease"), &leases); err != nil {
		return err
	}
	if n.heartbeats == nil {
		n.heartbeats = map[string]heartbeat{}
	}
	n.looked = time.Now()
	n.Outcome.Unreported = []string{}
	for _, lease := range leases.Items {
		if !isRenewed(lease, n.Journal.Spec.Revision) {
			if !n.isLeftOut(lease.Name) {
				n.Outcome.Unreported = append(n.Outcome.Unreported, lease.Name)
			}
		} else if n.heartbeats[lease.Name].revision != lease.ResourceVersion {
			n.heartbeats[lease.Name] = heartbeat{lease.ResourceVersion, n.looked}
		}
	}
	return nil
}

func (n *Nodes) isLeftOut(node string) bool {
	return slices.ContainsFunc(n.LeftOut, func(member snapshot.Member) bool { return cluster.Names(node, member) })
}

func (n *Nodes) uncordon(ctx context.Context, api *kube.Client, name string) error {
	var node corev1.Node
	if err := api.Get(ctx, nodePath(name), &node); kube.HasStatus(err, http.StatusNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	reason := ReasonDeleting
	if node.DeletionTimestamp == nil {
		reason = n.KeepsCordon(ctx, api, node)
	}
	if reason != "" {
		n.Outcome.Cordoned = append(n.Outcome.Cordoned, Cordoned{name, reason})
		return nil
	}
	if err := api.Patch(ctx, nodePath(name), SpecPatch("unschedulable", nil)); err != nil {
		return err
	}
	n.Outcome.Uncordoned = append(n.Outcome.Uncordoned, name)
	return nil
}
