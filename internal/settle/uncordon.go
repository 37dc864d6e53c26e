package settle

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/wait"
)

// release is what became of one node's cordon. Both fields are empty if the Node no longer exists.
type release struct {
	uncordoned bool
	// keptFor is the reason why the cordon stays.
	keptFor string
}

// uncordonAll records every node that it has dealt with, even if another one fails.
func (n *Nodes) uncordonAll(ctx context.Context, api *kube.Client, names []string) error {
	releases := make([]*release, len(names))
	err := wait.Bounded(kube.RequestsAtOnce, names, func(i int, name string) error {
		r, err := n.uncordon(ctx, api, name)
		if err != nil {
			return fmt.Errorf("uncordon %s: %w", name, err)
		}
		releases[i] = &r
		return nil
	})
	var settled []string
	for i, name := range names {
		switch r := releases[i]; {
		case r == nil:
			continue
		case r.uncordoned:
			n.Outcome.Uncordoned = append(n.Outcome.Uncordoned, name)
		case r.keptFor != "":
			n.Outcome.Cordoned = append(n.Outcome.Cordoned, Cordoned{name, r.keptFor})
		}
		settled = append(settled, name)
	}
	n.finished += len(settled)
	return cmp.Or(err, n.settle(settled))
}

func (n *Nodes) uncordon(ctx context.Context, api *kube.Client, name string) (release, error) {
	var node corev1.Node
	if err := api.Get(ctx, nodePath(name), &node); kube.HasStatus(err, http.StatusNotFound) {
		return release{}, nil
	} else if err != nil {
		return release{}, err
	}
	if node.DeletionTimestamp != nil {
		return release{keptFor: ReasonDeleting}, nil
	}
	if reason := n.KeepsCordon(ctx, api, node); reason != "" {
		return release{keptFor: reason}, nil
	}
	err := api.Patch(ctx, nodePath(name), SpecPatch("unschedulable", nil))
	if kube.Denied(err) {
		return release{keptFor: err.Error()}, nil
	}
	return release{uncordoned: err == nil}, err
}
