package repair

import (
	"context"
	"errors"

	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/service"
	"github.com/etcd-restore/etcd-restore/internal/steps"
)

// etcd does not sync the folder in which it receives the leader's database. After a power cut, a learner can have lost
// that database while its WAL says that it has it. It then keeps exiting, or serves an empty database.

var errLacksData = errors.New("the new member lacks the cluster's data")

// startOverIfDamaged turns the failure of a learner into a repetition, since nothing else repairs its data.
func (n *newcomer) startOverIfDamaged(ctx context.Context, failure error) error {
	if !errors.Is(failure, service.ErrKeepsExiting) && !errors.Is(failure, errLacksData) {
		return failure
	}
	view, _ := n.others.ask(ctx) // Without an answer there is no entry.
	member, _ := n.entry(view.members)
	state, err := n.master.Data.State(ctx)
	// One that has neither data nor a name has never run, so its settings are at fault.
	if err != nil || !member.Learner || !state.Complete && member.Name == "" {
		return failure
	}
	return engine.Repeat{From: runs.SetAside, Doing: "setting the learner's data aside, and adding it again", Err: failure}
}

// setAside first removes the member of an earlier attempt, since a member must never come back without data that it has acknowledged.
func (n *newcomer) setAside(ctx context.Context, m steps.Master) error {
	if !m.Journal.Began(runs.StartEtcd) {
		return steps.SetAside(ctx, m)
	}
	err := n.others.retry(ctx, "etcd to remove the learner", func(ctx context.Context, view view) error {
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
