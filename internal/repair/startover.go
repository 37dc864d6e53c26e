package repair

import (
	"context"
	"errors"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/service"
	"github.com/etcd-restore/etcd-restore/internal/steps"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// etcd does not sync the folder in which it receives the leader's database. After a power cut, a learner can have lost
// that database while its WAL says that it has it. It then keeps exiting, or serves an empty database.

var errLacksData = errors.New("the new member lacks the cluster's data")

// startOverIfDamaged turns the new member's failure into a repetition, since nothing else repairs its data.
func (n *newcomer) startOverIfDamaged(ctx context.Context, failure error) error {
	// A kubelet waits up to five minutes before it starts a container again, which is longer than the run waits.
	keepsExiting := errors.Is(failure, service.ErrKeepsExiting) || errors.Is(failure, wait.ErrTimeout) && n.hasExited(ctx)
	if !keepsExiting && !errors.Is(failure, errLacksData) {
		return failure
	}
	view, _ := n.others.ask(ctx) // Without an answer there is no entry.
	member, added := n.entry(view.members)
	// The platform's operator may have promoted it.
	if !added || keepsQuorum(runs.Replacement{Remove: []snapshot.Member{member}}, view.members, view.healthy) != nil {
		return failure
	}
	// One that has neither data nor a name has never run, so its settings are at fault.
	if state, err := n.master.Data.State(ctx); err != nil || !state.Complete && member.Name == "" {
		return failure
	}
	return engine.Repeat{From: runs.SetAside, Doing: "setting the new member's data aside, and adding it again", Err: failure}
}

// hasExited reports whether etcd's pod has had a container, and runs none.
func (n *newcomer) hasExited(ctx context.Context) bool {
	pod, isPod := n.master.Pods[staticpods.Etcd]
	if !isPod {
		return false
	}
	containers, err := n.master.Kubelet.Containers(ctx, pod)
	return err == nil && !cluster.Runs(containers, pod.File) && slices.ContainsFunc(containers, func(c staticpods.Container) bool { return c.Exited && !c.Auxiliary })
}

// setAside first removes the member of an earlier attempt, since a member must never come back without data that it has acknowledged.
func (n *newcomer) setAside(ctx context.Context, m steps.Master) error {
	if !m.Journal.Began(runs.StartEtcd) {
		return steps.SetAside(ctx, m)
	}
	err := n.others.retry(ctx, "etcd to remove the damaged member", func(ctx context.Context, view view) error {
		if member, added := n.entry(view.members); added {
			return view.remove(ctx, n.lock, member.ID)
		}
		return nil
	})
	if err == nil {
		err = steps.SetAside(ctx, m)
	}
	if err == nil && m.UsesKubelet() {
		// The containers that have exited so far say nothing about the next attempt.
		m.Containers, err = m.Kubelet.Containers(ctx, m.ControlPlane()...)
	}
	return err
}
