// Package steps has the steps that the plans are made of. Each is given what it needs, and can be repeated when half done (invariant 7).
package steps

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/datadir"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/platform"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/service"
	"github.com/etcd-restore/etcd-restore/internal/settle"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// Master is what the steps on one machine need. They reach no other machine.
type Master struct {
	runs.Host
	Data     datadir.Dir
	Service  service.Service
	Platform platform.Extension
	// Journal is only read.
	Journal *runs.Journal
}

// StartTimeout is how long a pod of a run has to start, given the operator's timeout. etcd reads its whole database first.
func StartTimeout(run *runs.Journal, timeout time.Duration) time.Duration {
	const slowDisk = 10 << 20 // bytes a second
	return timeout + time.Duration(run.Spec.Source.Size/slowDisk)*time.Second
}

// NewMaster prepares the steps on a host. node is under the lock. The caller sets the run's own fields of o, and
// NewMaster fills in the rest.
func NewMaster(run *runs.Journal, host runs.Host, node *nodes.Node, extension platform.Extension, timeout time.Duration, o service.Options) Master {
	data := datadir.Dir{Node: node, Host: host, Run: run.ID, Timeout: 2*time.Minute + StartTimeout(run, timeout)}
	o.Node, o.Host = node, host
	o.Revision = run.Spec.Revision
	o.StopTimeout, o.StartTimeout = min(timeout, time.Minute), StartTimeout(run, timeout)+host.StartWaits
	if o.Manifest == nil {
		o.Manifest = func(ctx context.Context, component staticpods.Component) (staticpods.Manifest, error) {
			return extension.Manifest(ctx, data, component)
		}
	}
	return Master{Host: host, Data: data, Service: service.New(o), Platform: extension, Journal: run}
}

// Work is a step on one master.
type Work func(context.Context, Master) error

// On makes a step of each master. undo may be nil.
func On(masters []Master, do, undo Work) []engine.Step {
	var steps []engine.Step
	for _, m := range masters {
		step := engine.Step{Node: m.Name, Do: func(ctx context.Context, _ io.Writer) error { return do(ctx, m) }}
		if undo != nil {
			step.Undo = func(ctx context.Context) error { return undo(ctx, m) }
		}
		steps = append(steps, step)
	}
	return steps
}

// Stage makes the steps that put the new data beside the old. payload is nil if it is staged everywhere.
func Stage(masters []Master, payload *datadir.Payload) []engine.Step {
	steps := On(masters, nil, unstage)
	for i, m := range masters {
		steps[i].Do = func(ctx context.Context, moved io.Writer) error {
			if err := m.Platform.Stage(ctx, m.Data); err != nil || m.Spec.Joins {
				return err
			}
			return m.Data.Stage(ctx, payload, moved)
		}
	}
	return steps
}

func unstage(ctx context.Context, m Master) error {
	if m.Journal.Began(runs.StartEtcd) {
		return nil // The data may hold writes by now, so only cleanup may delete it (invariant 3).
	}
	return m.Data.Unstage(ctx)
}

// Stop stops the master's control plane.
func Stop(ctx context.Context, m Master) error { return m.Service.Stop(ctx) }

// Unstop starts the control plane again as it was. etcd stays stopped if its data is incomplete, since it would
// bootstrap a new cluster (invariant 5), or if a new member has started, since revisions would go backwards.
func Unstop(ctx context.Context, m Master) error {
	state, err := m.Data.State(ctx)
	if err != nil {
		return err
	}
	if state.Moved {
		return errors.New("the old data is not back in place")
	}
	return m.Service.Undo(ctx, state.Complete && !m.Journal.Began(runs.StartEtcd))
}

// Halt stops whatever has been started since Stop, and proves that nothing runs.
func Halt(ctx context.Context, m Master) error {
	if err := m.Service.Kill(ctx); err != nil {
		return err
	}
	return m.Service.ProveStopped(ctx)
}

// Swap proves again that etcd is stopped, since a reboot, a kubelet restart or a person may have started it.
func Swap(ctx context.Context, m Master) error {
	if err := m.Service.ProveStopped(ctx); err != nil || !m.Spec.HasEtcd() {
		return err
	}
	if err := m.Data.Swap(ctx); err != nil {
		return err
	}
	return m.Platform.Swap(ctx, m.Data)
}

// Unswap renames the old data back. With nothing to move, it does not stop what an earlier undo has started.
func Unswap(ctx context.Context, m Master) error {
	if state, err := m.Data.State(ctx); err != nil || !state.Moved {
		return err
	}
	if err := Halt(ctx, m); err != nil {
		return err
	}
	if err := m.Platform.Unswap(ctx, m.Data); err != nil {
		return err
	}
	return m.Data.Unswap(ctx)
}

// SetAside stops etcd once more, since the platform may install a new manifest when a member is removed.
func SetAside(ctx context.Context, m Master) error {
	if err := Halt(ctx, m); err != nil {
		return err
	}
	return m.Data.SetAside(ctx)
}

// Starter starts the components, one kind after another.
type Starter struct {
	API      *settle.API
	Dropouts *Dropouts
	Report   progress.Reporter
}

// Etcd checks the data in the same command that starts etcd (invariant 5).
func (s Starter) Etcd(ctx context.Context, m Master) error {
	precondition := m.Data.RequireNewData() + "\n" + m.Service.RequireParked(staticpods.APIServer, staticpods.ControllerManager, staticpods.Scheduler)
	// Waiting for health would never end, since the first member has no quorum.
	err := s.start(ctx, m, precondition, m.Peer.ServesPeers, staticpods.Etcd)
	if errors.Is(err, service.ErrCameBack) {
		// It must not serve from the other masters' members, and a resume needs it parked.
		return errors.Join(err, m.Service.Kill(ctx))
	}
	return err
}

// EmptyEtcd starts a member that has no data, and whose manifest joins the cluster.
func (s Starter) EmptyEtcd(ctx context.Context, m Master) error {
	return s.start(ctx, m, "", m.Peer.ServesPeers, staticpods.Etcd)
}

// APIServer starts the master's API server, and waits until it is ready.
func (s Starter) APIServer(ctx context.Context, m Master) error {
	var precondition string
	// A platform that adds members by itself may put manifests back as soon as another master's API server is up.
	if m.Journal.Kind != runs.KindReplace && !m.WaitsToBeAdded && m.UsesKubelet() {
		precondition = m.Service.RequireParked(staticpods.ControllerManager, staticpods.Scheduler)
	}
	err := s.start(ctx, m, precondition, func(ctx context.Context) error { return s.API.Call(ctx, m.Master, settle.Ready) }, staticpods.APIServer)
	if s.Dropouts.Reason(m.Name) != nil {
		_ = m.Service.Reconnect(ctx) // It may be out of reach. Its rule then ends by itself, or when the run is verified.
		return err
	}
	return cmp.Or(err, m.Service.Reconnect(ctx))
}

// Controllers starts the controller manager and the scheduler.
func (s Starter) Controllers(ctx context.Context, m Master) error {
	note, err := m.Platform.Tidy(ctx, m.Data)
	if note != "" {
		s.Report.Note("%s", note)
	}
	if err != nil || m.APIURL == "" {
		return err
	}
	return s.start(ctx, m, "", nil, staticpods.ControllerManager, staticpods.Scheduler)
}

func (s Starter) start(ctx context.Context, m Master, precondition string, probe func(context.Context) error, components ...staticpods.Component) error {
	if err := m.Service.Start(ctx, precondition, components...); err != nil {
		return err
	}
	for _, component := range components {
		if s.Dropouts.Reason(m.Name) != nil {
			break
		}
		if err := s.Dropouts.Tolerate(ctx, m.Name, m.Service.Await(ctx, component, probe)); err != nil {
			return err
		}
	}
	return nil
}
