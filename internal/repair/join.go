package repair

import (
	"context"
	"io"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/settle"
	"github.com/etcd-restore/etcd-restore/internal/setup"
	"github.com/etcd-restore/etcd-restore/internal/steps"
)

// joining is the steps that a blank host needs beside those of its member.
type joining struct {
	run     *runs.Journal
	api     *settle.API
	timeout time.Duration
}

func newJoining(facts *cluster.Facts, run *runs.Journal, timeout time.Duration) joining {
	servers := slices.DeleteFunc(run.Spec.Hosts(facts), func(h runs.Host) bool { return h.Name == run.Spec.Replace.Name || h.APIURL == "" })
	return joining{run, &settle.API{Admin: facts.Admin(), Servers: func() []runs.Host { return servers }}, timeout}
}

func (n joining) write(attempt settle.Attempt) func(context.Context) error {
	return func(ctx context.Context) error {
		return n.api.Retry(ctx, "the API to take a write", n.timeout, attempt)
	}
}

// before gives the Node its role and its taint at once. A kubelet registers without them, and the master would take any pod.
func (n joining) before() engine.Plan {
	if len(n.run.Spec.LateNodes) == 0 {
		return nil
	}
	add := n.write(settle.AddNodes(n.run))
	step := engine.Step{Do: func(ctx context.Context, _ io.Writer) error { return add(ctx) }, Undo: n.write(settle.RemoveAddedNodes(n.run))}
	return engine.Plan{{Name: runs.AddNode, Title: "Registering the Node", UndoTitle: "Deleting the new Node", Steps: []engine.Step{step}}}
}

// after starts the other static pods last, since one may take the API's address.
func (n joining) after(m steps.Master) (plan engine.Plan) {
	if n.run.Spec.Setup == nil {
		return nil
	}
	if len(m.Others) > 0 {
		plan = append(plan, engine.Phase{Name: runs.StartOthers, Title: "Starting the other static pods", Steps: steps.On([]steps.Master{m}, startOthers, nil)})
	}
	if len(n.run.Spec.GoneNodes) > 0 {
		plan = append(plan, engine.Phase{Name: runs.DeleteNode, Title: "Deleting the old Node", Steps: engine.Once(n.write(settle.DeleteGoneNodes(n.run)))})
	}
	return plan
}

func startOthers(ctx context.Context, m steps.Master) error {
	kubelet := m.Kubelet
	kubelet.Node = m.Data.Node
	for _, pod := range m.Others {
		if err := kubelet.Return(ctx, pod); err != nil {
			return err
		}
	}
	return nil
}

// verify requires the new kubelet to report.
func (n joining) verify(ctx context.Context, m steps.Master, warn func(format string, args ...any)) error {
	place := n.run.Spec.Setup.Place(m.Name)
	if place.New.Node == "" {
		return nil
	}
	setup.CheckOtherPods(ctx, m.Master, warn)
	return n.api.Retry(ctx, "the kubelet", n.timeout, settle.HasReported(place.New.Node, n.run.Spec.Source.Revision))
}
