package settle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
	Unreported []string `json:"unreported"`
	// RegisteredNodes had joined after the data was saved. DeletedNodes are in the data, but their machines are gone.
	RegisteredNodes  []string   `json:"registeredNodes,omitempty"`
	DeletedNodes     []string   `json:"deletedNodes,omitempty"`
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
	// KeepsCordon returns the platform's reason to leave a node cordoned, or "". It is called for several nodes at once.
	KeepsCordon func(context.Context, *kube.Client, corev1.Node) string
	Outcome     *Outcome
	Report      progress.Reporter
	Warn        func(format string, args ...any)

	heartbeats map[string]heartbeat
	looked     time.Time
	// pending is nil until Prepare is first called.
	pending [][]change
	// finished counts the writes that need not be tried again.
	finished int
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

var errSilent = errors.New("some kubelets have not reported")

// NodeNames returns the names of the masters' Nodes. An etcd host, or a master whose kubelet has no kubeconfig, has none.
func NodeNames(masters []*cluster.Master) (names []string) {
	for _, m := range masters {
		if m.Role != cluster.EtcdOnly && !m.KubeletStandalone {
			names = append(names, m.Kubelet.NodeName)
		}
	}
	return names
}

// Await waits for the kubelets of the masters, of the cordoned nodes, and of the nodes that had been deleted. It deletes
// the last kind again if they stay silent.
func (n *Nodes) Await(ctx context.Context, api *API, masters []*cluster.Master, timeout time.Duration) error {
	spec := n.Journal.Spec
	waiting := slices.Concat(spec.Uncordon, NodeNames(slices.DeleteFunc(slices.Clone(masters), func(m *cluster.Master) bool { return m.KubeletExpired })))
	for _, gone := range spec.GoneNodes {
		waiting = append(waiting, gone.Name)
	}
	slices.Sort(waiting)
	waiting = slices.DeleteFunc(slices.Compact(waiting), func(name string) bool {
		return isSuperseded(spec.GoneNodes, name) || slices.Contains(spec.Settled, name)
	})
	// Silence is evidence only if the kubelets have had time, and a way to the API.
	mayDelete := len(spec.GoneNodes) > 0 && timeout >= missedHeartbeat && api.TrySharedAddress(ctx, timeout) == nil
	silent, err := n.awaitKubelets(ctx, api, waiting, timeout)
	if err == nil && mayDelete && len(n.heartbeats) > 0 {
		silent, err = n.deleteSilent(ctx, api, silent, timeout)
	}
	if err != nil || len(silent) == 0 {
		return err
	}
	n.Warn("waited %s, but the kubelets on %s have not reported; unless they do so before the run ends, those nodes are left as they are", timeout, strings.Join(silent, ", "))
	if pending := n.Outcome.PendingCSRs; len(pending) > 0 {
		n.Warn("certificate requests await approval (%d, such as %s); look at each with: %s", len(pending), pending[0].Name, outcome.Command("kubectl get csr"))
	}
	return nil
}

// awaitKubelets returns the nodes that are still silent after the timeout.
func (n *Nodes) awaitKubelets(ctx context.Context, api *API, nodes []string, timeout time.Duration) (silent []string, err error) {
	deadline := time.Now().Add(timeout)
	err = n.retryWhileBusy(ctx, api, "the kubelets", timeout, func(ctx context.Context, api *kube.Client) error {
		// A webhook may have refused this before the controllers ran.
		if err := cmp.Or(n.Prepare(ctx, api), n.Look(ctx, api)); err != nil {
			return err
		}
		if time.Now().Before(deadline) && len(n.silentAmong(nodes)) > 0 {
			return errSilent
		}
		return nil
	})
	if err != nil && !errors.Is(err, errSilent) {
		return nil, err
	}
	return n.silentAmong(nodes), nil
}

// retryWhileBusy is API.Retry, but starts over if the timeout ends an attempt whose writes were succeeding.
// The timeout is for what does not answer, and must not limit the number of nodes.
func (n *Nodes) retryWhileBusy(ctx context.Context, api *API, what string, timeout time.Duration, attempt Attempt) error {
	for {
		busy := false
		err := api.Retry(ctx, what, timeout, func(ctx context.Context, api *kube.Client) error {
			before := n.finished
			err := attempt(ctx, api)
			busy = ctx.Err() != nil && n.finished > before
			return err
		})
		if err == nil || !busy || ctx.Err() != nil {
			return err
		}
	}
}

func (n *Nodes) silentAmong(nodes []string) []string {
	return slices.DeleteFunc(slices.Clone(nodes), n.hasReported)
}

func (n *Nodes) hasReported(node string) bool { return n.heartbeats[node].revision != "" }

// settle records that nodes have been dealt with. A rollout can take an hour, and a cordon that someone sets meanwhile must stay.
func (n *Nodes) settle(nodes []string) error {
	if len(nodes) == 0 {
		return nil
	}
	n.Journal.Spec.Settled = append(n.Journal.Spec.Settled, nodes...)
	return n.Journal.StoreSpec()
}

// RequireMasters fails unless the masters' kubelets have reported since the restore.
func (n *Nodes) RequireMasters(ctx context.Context, api *API, masters []*cluster.Master, timeout time.Duration) error {
	waiting := NodeNames(masters)
	// If no kubelet could report so far, as under a webhook that was down, the cordoned nodes have not had their chance either.
	if spec := n.Journal.Spec; len(n.heartbeats) == 0 {
		waiting = append(waiting, slices.DeleteFunc(slices.Clone(spec.Uncordon), func(name string) bool {
			return slices.Contains(spec.Settled, name) || slices.Contains(waiting, name)
		})...)
	}
	silent, err := n.awaitKubelets(ctx, api, waiting, min(timeout, missedHeartbeat))
	silent = slices.DeleteFunc(silent, func(name string) bool { return !slices.Contains(NodeNames(masters), name) })
	if err != nil || len(silent) == 0 {
		return err
	}
	return fmt.Errorf("the kubelet has not reported to the API on %s; its log there says why: %w", strings.Join(silent, ", "), outcome.Command("sudo journalctl -u kubelet"))
}

// Look takes one look at the kubelets: it notes which have reported, uncordons those, and handles their certificate requests.
func (n *Nodes) Look(ctx context.Context, api *kube.Client) error {
	if err := n.readHeartbeats(ctx, api); err != nil {
		return err
	}
	spec := &n.Journal.Spec
	n.Outcome.Cordoned = slices.DeleteFunc(n.Outcome.Cordoned, func(c Cordoned) bool { return c.Reason == reasonSilent })
	toUncordon := slices.Clone(spec.Uncordon)
	for _, gone := range spec.GoneNodes {
		if gone.Schedulable && !slices.Contains(spec.Cordon, gone.Name) && !slices.Contains(spec.Uncordon, gone.Name) {
			toUncordon = append(toUncordon, gone.Name)
		}
	}
	var reported []string
	for _, name := range toUncordon {
		switch {
		case slices.Contains(spec.Settled, name) || isSuperseded(spec.GoneNodes, name):
		case !n.hasReported(name):
			n.Outcome.Cordoned = append(n.Outcome.Cordoned, Cordoned{name, reasonSilent})
		default:
			reported = append(reported, name)
		}
	}
	if err := n.uncordonAll(ctx, api, reported); err != nil {
		return err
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
			if !n.isLeftOut(lease.Name) && !n.isDeleted(lease.Name) {
				n.Outcome.Unreported = append(n.Outcome.Unreported, lease.Name)
			}
		} else if n.heartbeats[lease.Name].revision != lease.ResourceVersion {
			n.heartbeats[lease.Name] = heartbeat{lease.ResourceVersion, n.looked}
		}
	}
	// The data has no lease for a node that joined later.
	for _, late := range n.Journal.Spec.LateNodes {
		if !n.hasReported(late.Name) && !n.isLeftOut(late.Name) && !slices.Contains(n.Outcome.Unreported, late.Name) {
			n.Outcome.Unreported = append(n.Outcome.Unreported, late.Name)
		}
	}
	return nil
}

func (n *Nodes) isLeftOut(node string) bool {
	return slices.ContainsFunc(n.LeftOut, func(member snapshot.Member) bool { return cluster.Names(node, member) })
}
