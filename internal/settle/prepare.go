package settle

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/wait"
)

// change is one write to a Node. what completes the sentence "could not".
type change struct {
	what string
	// write may run beside those of other Nodes.
	write Attempt
	// done is called once the write has succeeded.
	done func()
}

// changes lists what Prepare writes, in the order of three groups. The cordons come first, since the scheduler will not
// wait for them. The deletions free the pod networks that the late Nodes have.
func (n *Nodes) changes() [][]change {
	spec := n.Journal.Spec
	var cordons, deletions, registrations []change
	for _, name := range spec.Cordon {
		cordons = append(cordons, cordoning(name, func() bool { return true }))
	}
	for _, gone := range spec.GoneNodes {
		if !gone.Superseded {
			// While a webhook holds this write up, the kubelet may report and the node be uncordoned.
			cordons = append(cordons, cordoning(gone.Name, func() bool { return !slices.Contains(n.Journal.Spec.Settled, gone.Name) }))
		} else if !slices.ContainsFunc(spec.LateNodes, func(late corev1.Node) bool { return late.Name == gone.Name }) {
			deletions = append(deletions, n.deletion(gone))
		}
	}
	for _, node := range spec.LateNodes {
		registrations = append(registrations, n.registration(node))
	}
	return [][]change{cordons, deletions, registrations}
}

func cordoning(name string, isWanted func() bool) change {
	return change{what: "cordon " + name, write: func(ctx context.Context, api *kube.Client) error {
		if !isWanted() {
			return nil
		}
		return patchIfThere(ctx, api, nodePath(name), SpecPatch("unschedulable", true))
	}}
}

// registration first deletes an old Node of the same name. The two are one change, since alone it would take the old Node for the new one.
func (n *Nodes) registration(node corev1.Node) change {
	return change{
		what: "register the Node " + node.Name,
		write: func(ctx context.Context, api *kube.Client) error {
			for _, gone := range n.Journal.Spec.GoneNodes {
				if gone.Superseded && gone.Name == node.Name {
					if err := deleteNode(ctx, api, gone); err != nil {
						return err
					}
				}
			}
			return register(ctx, api, node)
		},
		done: func() { n.Outcome.RegisteredNodes = append(n.Outcome.RegisteredNodes, node.Name) },
	}
}

func (n *Nodes) deletion(gone runs.GoneNode) change {
	return change{
		what:  "delete the Node " + gone.Name,
		write: func(ctx context.Context, api *kube.Client) error { return deleteNode(ctx, api, gone) },
		done:  func() { n.Outcome.DeletedNodes = append(n.Outcome.DeletedNodes, gone.Name) },
	}
}

// apply tries every change, and returns those that have failed, with the first one's error. It only warns of a write
// that the cluster's own policy denies, since the run could never get past it.
func (n *Nodes) apply(ctx context.Context, api *kube.Client, changes []change) (failed []change, first error) {
	errs := make([]error, len(changes))
	_ = wait.Bounded(kube.RequestsAtOnce, changes, func(i int, c change) error {
		errs[i] = c.write(ctx, api)
		return nil
	})
	for i, c := range changes {
		switch err := errs[i]; {
		case kube.Denied(err):
			n.Warn("could not %s: %v", c.what, err)
		case err != nil:
			failed = append(failed, c)
			first = cmp.Or(first, fmt.Errorf("could not %s: %w", c.what, err))
		case c.done != nil:
			c.done()
		}
	}
	n.finished += len(changes) - len(failed)
	return failed, first
}

// PrepareTime is how long Prepare may take if nothing is wrong.
func (n *Nodes) PrepareTime() time.Duration {
	return 10*time.Second + time.Duration(len(slices.Concat(n.changes()...)))*200*time.Millisecond
}

// Prepare brings the Nodes in line with the machines, and cordons what must take no pods. It should run before a
// controller or a scheduler can see them. Another call does only what has failed. After the uncordon step it does
// nothing, since the operator may have changed the Nodes on purpose by then.
func (n *Nodes) Prepare(ctx context.Context, api *kube.Client) error {
	if n.pending == nil && !n.Journal.Done(runs.Uncordon) {
		n.pending = n.changes()
	}
	var first error
	for i, group := range n.pending {
		failed, err := n.apply(ctx, api, group)
		n.pending[i] = failed
		first = cmp.Or(first, err)
	}
	return first
}

// deleteSilent deletes again the Nodes that someone had deleted, and whose kubelets are silent. It returns the other silent nodes.
func (n *Nodes) deleteSilent(ctx context.Context, api *API, silent []string, timeout time.Duration) ([]string, error) {
	var names []string
	var left []change
	for _, gone := range n.Journal.Spec.GoneNodes {
		if slices.Contains(silent, gone.Name) {
			names = append(names, gone.Name)
			left = append(left, n.deletion(gone))
		}
	}
	err := n.retryWhileBusy(ctx, api, "the API to take a write", timeout, func(ctx context.Context, api *kube.Client) (err error) {
		left, err = n.apply(ctx, api, left)
		return err
	})
	if err != nil {
		names = slices.DeleteFunc(names, func(name string) bool { return !n.isDeleted(name) })
	}
	if err = cmp.Or(err, n.settle(names)); err != nil {
		return nil, err
	}
	n.Outcome.Unreported = slices.DeleteFunc(n.Outcome.Unreported, n.isDeleted)
	n.Outcome.Cordoned = slices.DeleteFunc(n.Outcome.Cordoned, func(c Cordoned) bool { return n.isDeleted(c.Node) })
	return slices.DeleteFunc(silent, n.isDeleted), nil
}

func (n *Nodes) isDeleted(node string) bool { return slices.Contains(n.Outcome.DeletedNodes, node) }
