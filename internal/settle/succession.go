package settle

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/runs"
)

// Succession returns the Nodes of the blank hosts that become masters, and those of the masters whose places they take.
// A copy's data has no Nodes, so there all are new.
func Succession(setup *runs.Setup, data []objects.Node) (late []corev1.Node, gone []runs.GoneNode) {
	if setup == nil {
		return nil, nil
	}
	supersede := func(name string) {
		if node, known := named(data, name); known && !setup.IsCopy() && !isSuperseded(gone, name) {
			gone = append(gone, runs.GoneNode{Name: name, UID: string(node.Object.UID), Superseded: true})
		}
	}
	sibling := slices.IndexFunc(data, func(n objects.Node) bool { return n.Master })
	for _, p := range setup.Places {
		old, known := named(data, p.Old.Node)
		// A Node's provider ID cannot be changed, and the cloud's controller deletes a Node whose machine is gone.
		stays := known && !setup.IsCopy() && p.New.Node == p.Old.Node && (!p.Moves() || old.Object.Spec.ProviderID == "")
		switch {
		case p.New.IsZero():
			supersede(p.Old.Node)
		case !p.Blank || stays || p.New.Node == "":
		case known:
			supersede(p.Old.Node)
			supersede(p.New.Node)
			late = append(late, successorOf(*old.Object, p.New.Node))
		case sibling >= 0:
			supersede(p.New.Node)
			late = append(late, masterLike(*data[sibling].Object, p.New.Node))
		}
	}
	return late, gone
}

// successorOf keeps the labels and taints that people have set. Kubernetes' own describe the old machine.
func successorOf(old corev1.Node, name string) corev1.Node {
	isOwn := func(key string) bool {
		domain, _, _ := strings.Cut(key, "/")
		return strings.HasSuffix("."+domain, ".kubernetes.io") || strings.HasSuffix("."+domain, ".k8s.io") || strings.HasPrefix(domain, "topology.")
	}
	node, labels := masterLike(old, name), maps.Clone(old.Labels)
	maps.DeleteFunc(labels, func(key, _ string) bool { return isOwn(key) })
	maps.Copy(node.Labels, labels)
	node.Spec.Taints = append(node.Spec.Taints, slices.DeleteFunc(slices.Clone(old.Spec.Taints), func(t corev1.Taint) bool { return isOwn(t.Key) })...)
	return node
}

// AddNodes registers a spec's late Nodes.
func AddNodes(run *runs.Journal) Attempt {
	return func(ctx context.Context, api *kube.Client) error {
		for _, node := range run.Spec.LateNodes {
			if err := (&Nodes{Journal: run}).registration(node).write(ctx, api); err != nil {
				return fmt.Errorf("register the Node %s: %w", node.Name, err)
			}
		}
		return nil
	}
}

// RemoveAddedNodes undoes AddNodes. A Node that took the name of an old one stays, since only it has the old one's labels and taints.
func RemoveAddedNodes(run *runs.Journal) Attempt {
	return func(ctx context.Context, api *kube.Client) error {
		for _, node := range run.Spec.LateNodes {
			if isSuperseded(run.Spec.GoneNodes, node.Name) {
				continue
			}
			if err := api.Delete(ctx, nodePath(node.Name)); err != nil && !kube.HasStatus(err, http.StatusNotFound) {
				return fmt.Errorf("delete the Node %s: %w", node.Name, err)
			}
		}
		return nil
	}
}

// DeleteGoneNodes deletes a spec's gone Nodes.
func DeleteGoneNodes(run *runs.Journal) Attempt {
	return func(ctx context.Context, api *kube.Client) error {
		for _, gone := range run.Spec.GoneNodes {
			if err := deleteNode(ctx, api, gone); err != nil {
				return err
			}
		}
		return nil
	}
}

// HasReported fails unless a node's kubelet has renewed its lease since a revision.
func HasReported(node string, since int64) Attempt {
	return func(ctx context.Context, api *kube.Client) error {
		var lease coordinationv1.Lease
		if err := api.Get(ctx, leasesPath(corev1.NamespaceNodeLease)+"/"+url.PathEscape(node), &lease); err != nil || isRenewed(lease, since) {
			return err
		}
		return fmt.Errorf("the kubelet on %s has not reported", node)
	}
}
