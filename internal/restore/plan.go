package restore

import (
	"context"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// The phases' names are stored in journals.
const (
	phaseStage       = "stage"
	phaseStop        = "stop"
	phaseConfirm     = "confirm"
	phaseSwap        = "swap"
	phaseEtcd        = "start-etcd"
	phaseAgree       = "agree"
	phaseAPI         = "start-api"
	phaseLeases      = "release-leases"
	phaseControllers = "start-controllers"
	phaseUncordon    = "uncordon"
	phaseGuardOff    = "guard-off"
	phaseRedeploy    = "redeploy-" // and the operator's kind
	phaseGuardBack   = "guard-back"
	phaseVerify      = "verify"

	phaseRemove    = "remove"
	phaseSetAside  = "set-aside"
	phaseReaddress = "readdress"
	phaseAdd       = "add-learner"
	phasePromote   = "promote"
)

// run is a journal together with the means to act on it.
type run struct {
	journal
	*Job
	// payload is nil in a resumed run whose data is staged everywhere.
	payload *payload
	// memberList is the one that a replaced member joins.
	memberList []snapshot.Member

	mu sync.Mutex
	// down has the masters that a rollback goes on without, and why.
	down map[string]error

	// heartbeats has the kubelets that have reported, as of the time tended.
	heartbeats map[string]heartbeat
	tended     time.Time
}

// master is one machine of a run: as the journal has it, and as it is now.
type master struct {
	spec masterSpec
	*cluster.Master
}

// plan is a restore, from top to bottom. A rollback and a recovery are the same with other data.
func (r *run) plan() engine.Plan {
	if r.Kind == kindReplace {
		return r.replacementPlan()
	}
	all, restored := r.masters(), r.restored()
	return slices.Concat(engine.Plan{
		{Name: phaseStage, Title: "Staging the data", UndoTitle: "Removing the staged data", Size: r.spec.Source.Size,
			Steps: onMastersMoving(withEtcd(all), r.stage, r.unstage)},
		{Name: phaseStop, Title: "Stopping the control plane", UndoTitle: "Starting the control plane again", Whole: true,
			Before: r.recheck, Steps: onMasters(all, r.stop, r.unstop)},
	}, r.confirmation(), engine.Plan{
		{Name: phaseSwap, Title: "Swapping the data", UndoTitle: "Putting the old data back", Whole: true,
			Steps: onMasters(all, r.swap, r.unswap)},
		{Name: phaseEtcd, Title: "Starting etcd", UndoTitle: "Stopping etcd", Stagger: r.etcdStagger(),
			Steps: onMasters(withEtcd(restored), r.startEtcd, r.halt)},
		{Name: phaseAgree, Title: "Checking that the members agree", Steps: onCluster(r.agree)},
		// One API server ends the outage, and it starts soonest with etcd to itself.
		{Name: phaseAPI, Title: "Starting the API servers", HeadStart: 6 * time.Second, Steps: onMasters(r.apiServers(), r.startAPI, nil)},
		{Name: phaseLeases, Title: "Releasing the leader leases", Steps: onCluster(r.prepareForControllers)},
		{Name: phaseControllers, Title: "Starting the controllers and schedulers", Steps: onMasters(restored, r.startControllers, nil)},
		// This comes before the redeployments, since the operators are pods and may need a node to run on.
		{Name: phaseUncordon, Title: "Waiting for the kubelets, and uncordoning", Steps: onCluster(r.uncordon)},
	}, r.redeployments(), engine.Plan{
		{Name: phaseVerify, Title: "Verifying the cluster", Steps: onCluster(r.verify)},
	})
}

// etcdStagger keeps the members' starts apart: each waits 7 seconds in its initial corruption check for every peer that is still loading.
// A large database takes longer than that to load. On OpenShift it is worse to be late: such a member discards its data and fetches it again.
func (r *run) etcdStagger() time.Duration {
	const large, slowLoad = 2e9, 100e6 // bytes, and bytes a second
	if r.spec.OpenShift != nil || r.spec.Source.Size > large {
		return 0
	}
	return time.Duration(3+r.spec.Source.Size/slowLoad) * time.Second
}

// masters leaves out those of the run that the operator has given up.
func (r *run) masters() []master {
	var masters []master
	for _, spec := range r.spec.Masters {
		if m := r.facts.Master(spec.Name); m != nil {
			masters = append(masters, master{spec, m})
		}
	}
	return masters
}

// changed are the masters whose pods the run stops.
func (r *run) changed() []master {
	if r.Kind == kindReplace {
		return r.target()
	}
	return r.masters()
}

// restored are the masters that get the run's data, as opposed to those that OpenShift's operators add later.
func (r *run) restored() []master {
	return slices.DeleteFunc(r.masters(), func(m master) bool { return m.spec.Joins })
}

// members are the restored etcd members that the run has not given up.
func (r *run) members() []master { return slices.DeleteFunc(withEtcd(r.restored()), r.isDown) }

func withEtcd(masters []master) []master {
	return slices.DeleteFunc(slices.Clone(masters), func(m master) bool { return !m.spec.hasEtcd() })
}

func onMasters(masters []master, do, undo func(context.Context, master) error) []engine.Step {
	return onMastersMoving(masters, func(ctx context.Context, m master, _ io.Writer) error { return do(ctx, m) }, undo)
}

func onMastersMoving(masters []master, do func(context.Context, master, io.Writer) error, undo func(context.Context, master) error) []engine.Step {
	var steps []engine.Step
	for _, m := range masters {
		step := engine.Step{Node: m.Name, Do: func(ctx context.Context, moved io.Writer) error { return do(ctx, m, moved) }}
		if undo != nil {
			step.Undo = func(ctx context.Context) error { return undo(ctx, m) }
		}
		steps = append(steps, step)
	}
	return steps
}

func onCluster(do func(context.Context) error) []engine.Step {
	return []engine.Step{{Do: func(ctx context.Context, _ io.Writer) error { return do(ctx) }}}
}

// kubelet returns the master's static pods, able to be changed for as long as the lock holds.
func (r *run) kubelet(m master) staticpods.Kubelet {
	k := m.Kubelet
	k.Node = r.lock.Node(m.Name)
	return k
}

// tolerate lets a rollback or a recovery go on without a minority that will not start: it is the last way back to a working cluster.
func (r *run) tolerate(ctx context.Context, m master, err error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil || r.Kind != kindRollback && r.Kind != kindRecover || ctx.Err() != nil || engine.LostLock(err) || 2*(len(r.down)+1) >= len(r.spec.founders()) {
		return err
	}
	r.down[m.Name] = err
	r.warn("going on without %s: %v", m.Name, err)
	return nil
}

func (r *run) isDown(m master) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.down[m.Name] != nil
}

func (r *run) up() []master { return slices.DeleteFunc(r.masters(), r.isDown) }

// patience is how long a pod has to start. etcd reads its whole database first.
func (r *run) patience() time.Duration {
	const slowDisk = 10 << 20 // bytes a second
	return r.options.Timeout + time.Duration(r.spec.Source.Size/slowDisk)*time.Second
}
