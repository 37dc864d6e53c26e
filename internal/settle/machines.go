package settle

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/runs"
)

// Machines is what is known of the machines that exist now. A restore turns the data back, and not them.
type Machines struct {
	// Live are the Nodes of the live data, or nil if that cannot be read.
	Live []objects.Node
	// SameCluster is false if the live data is another cluster's or an emptied one's. A Node that it lacks then proves nothing.
	SameCluster bool
	// Masters are the node names of the run's masters. Former are those of masters that are unreachable, and no longer members.
	Masters, Former []string
}

func named(nodes []objects.Node, name string) (objects.Node, bool) {
	if i := slices.IndexFunc(nodes, func(n objects.Node) bool { return n.Name == name }); i >= 0 {
		return nodes[i], true
	}
	return objects.Node{}, false
}

// WithJoined adds to the Nodes that an unfinished run kept those that have joined while its cluster served.
// The live data also has the Nodes which that run has not yet deleted. They are stale, and stand for no machine.
func WithJoined(kept, live []objects.Node, stale []runs.GoneNode) []objects.Node {
	all := slices.Clone(kept)
	for _, now := range live {
		if now.Silent || slices.ContainsFunc(stale, func(gone runs.GoneNode) bool { return gone.UID == string(now.Object.UID) }) {
			continue
		}
		if i := slices.IndexFunc(all, func(then objects.Node) bool { return then.Name == now.Name }); i < 0 {
			all = append(all, now)
		} else if isReplaced(*all[i].Object, *now.Object) {
			all[i] = now
		}
	}
	return all
}

// Compare returns the Nodes that the data lacks, and those that it has although they have been deleted since.
func (m Machines) Compare(data []objects.Node) (late []corev1.Node, gone []runs.GoneNode) {
	for _, now := range m.Live {
		then, known := named(data, now.Name)
		isAnotherMachine := known && m.SameCluster && !now.Silent && isReplaced(*then.Object, *now.Object)
		// A master that registered itself has no role, and gets one below.
		lacksRole := slices.Contains(m.Masters, now.Name) && !now.Master && !m.SameCluster
		if (!known || isAnotherMachine) && !now.Deleting && !lacksRole {
			late = append(late, carried(*now.Object))
		}
	}
	for _, name := range m.Masters {
		_, known := named(data, name)
		sibling := slices.IndexFunc(data, func(n objects.Node) bool { return n.Master })
		if !known && sibling >= 0 && !slices.ContainsFunc(late, func(n corev1.Node) bool { return n.Name == name }) {
			late = append(late, masterLike(*data[sibling].Object, name))
		}
	}
	for _, then := range data {
		_, exists := named(m.Live, then.Name)
		isDeleted := !exists && (m.SameCluster || slices.Contains(m.Former, then.Name)) && !slices.Contains(m.Masters, then.Name)
		// A silent Node may itself be left over from an earlier restore, so it displaces none.
		superseded := slices.ContainsFunc(late, func(n corev1.Node) bool {
			now, _ := named(m.Live, n.Name)
			return !now.Silent && (n.Name == then.Name || isDeleted && sharesPodNetwork(n, *then.Object))
		})
		if superseded || isDeleted {
			gone = append(gone, runs.GoneNode{Name: then.Name, UID: string(then.Object.UID), Superseded: superseded, Schedulable: !then.Cordoned})
		}
	}
	for i, node := range late {
		// The data has given its pod network to a Node that stays, so it must get another.
		if slices.ContainsFunc(data, func(then objects.Node) bool {
			return sharesPodNetwork(node, *then.Object) && !isSuperseded(gone, then.Name)
		}) {
			late[i].Spec.PodCIDR, late[i].Spec.PodCIDRs = "", nil
		}
	}
	return late, gone
}

func isSuperseded(gone []runs.GoneNode, name string) bool {
	return slices.ContainsFunc(gone, func(g runs.GoneNode) bool { return g.Name == name && g.Superseded })
}

// isReplaced is true if a Node was created again with a field that cannot be changed afterwards.
func isReplaced(then, now corev1.Node) bool {
	return then.UID != now.UID && (then.Spec.ProviderID != now.Spec.ProviderID || then.Spec.PodCIDR != now.Spec.PodCIDR)
}

func sharesPodNetwork(a, b corev1.Node) bool {
	return a.Spec.PodCIDR != "" && a.Spec.PodCIDR == b.Spec.PodCIDR
}

// carried leaves out the taints that stand for a condition, since the node controller sets those from what it sees.
func carried(live corev1.Node) corev1.Node {
	node := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: live.Name, Labels: live.Labels, Annotations: live.Annotations}, Spec: live.Spec}
	node.Spec.Taints = slices.DeleteFunc(slices.Clone(live.Spec.Taints), func(t corev1.Taint) bool {
		return strings.HasPrefix(t.Key, "node.kubernetes.io/") && t.Key != corev1.TaintNodeOutOfService
	})
	return node
}

// masterLike makes the Node of a master that no data knows, with the role of another master.
func masterLike(sibling corev1.Node, name string) corev1.Node {
	const role, attaches = "node-role.kubernetes.io/", "volumes.kubernetes.io/controller-managed-attach-detach"
	node := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}, Annotations: map[string]string{}}}
	for key, value := range sibling.Labels {
		if strings.HasPrefix(key, role) || key == corev1.LabelNodeExcludeBalancers {
			node.Labels[key] = value
		}
	}
	if value, set := sibling.Annotations[attaches]; set {
		node.Annotations[attaches] = value
	}
	node.Spec.Taints = slices.DeleteFunc(slices.Clone(sibling.Spec.Taints), func(t corev1.Taint) bool { return !strings.HasPrefix(t.Key, role) })
	return node
}

// register creates a late Node. A kubelet registers only when it starts, and then without its role, labels and taints.
func register(ctx context.Context, api *kube.Client, node corev1.Node) error {
	node.APIVersion, node.Kind = "v1", "Node"
	if err := api.Create(ctx, "/api/v1/nodes", node, nil); !kube.HasStatus(err, http.StatusConflict) {
		return err
	}
	var existing corev1.Node
	if err := api.Get(ctx, nodePath(node.Name), &existing); err != nil {
		return err
	}
	if existing.DeletionTimestamp != nil {
		return fmt.Errorf("the old Node of that name is still being deleted, and waits for the finalizers %s", strings.Join(existing.Finalizers, ", "))
	}
	spec := map[string]any{}
	taints := existing.Spec.Taints
	for _, taint := range node.Spec.Taints {
		if !slices.ContainsFunc(taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) }) {
			taints = append(taints, taint)
			spec["taints"] = taints
		}
	}
	if existing.Spec.PodCIDR == "" && node.Spec.PodCIDR != "" {
		spec["podCIDR"], spec["podCIDRs"] = node.Spec.PodCIDR, node.Spec.PodCIDRs
	}
	if existing.Spec.ProviderID == "" && node.Spec.ProviderID != "" {
		spec["providerID"] = node.Spec.ProviderID
	}
	if node.Spec.Unschedulable {
		spec["unschedulable"] = true
	}
	metadata := map[string]any{
		"resourceVersion": existing.ResourceVersion,
		"labels":          merged(node.Labels, existing.Labels), "annotations": merged(node.Annotations, existing.Annotations),
	}
	return api.Patch(ctx, nodePath(node.Name), map[string]any{"metadata": metadata, "spec": spec})
}

func merged(first, second map[string]string) map[string]string {
	both := map[string]string{}
	maps.Copy(both, first)
	maps.Copy(both, second)
	return both
}

// deleteNode deletes the data's Node, and never a later one of the same name.
func deleteNode(ctx context.Context, api *kube.Client, gone runs.GoneNode) error {
	if err := api.DeleteUID(ctx, nodePath(gone.Name), gone.UID); err != nil && !kube.HasStatus(err, http.StatusNotFound) && !kube.HasStatus(err, http.StatusConflict) {
		return fmt.Errorf("delete the Node %s: %w", gone.Name, err)
	}
	return nil
}
