// Package service stops and starts a master's control plane, and proves that it is stopped. It touches no other pod or unit (invariant 1).
package service

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// Service is the components that a run stops on one master. Every method can be repeated, also after it was cut off half-way.
type Service interface {
	// Protect keeps what the components need in order to start again from being deleted while they are stopped.
	Protect(context.Context) error
	// Stop parks the components, which keeps them from being started again, also across a reboot. It then ends them.
	Stop(context.Context) error
	// Kill is Stop without what only shortens the outage.
	Kill(context.Context) error
	// ProveStopped fails unless it sees that the components are parked and gone (invariant 4).
	ProveStopped(context.Context) error
	// RequireParked returns a precondition for Start, which then fails with ErrCameBack unless the components are still parked.
	RequireParked(components ...staticpods.Component) string
	// Start starts components as new instances. precondition is a script that runs first, in the same command, and may prevent that.
	Start(ctx context.Context, precondition string, components ...staticpods.Component) error
	// Await waits until probe returns nil, or with no probe until the component runs. A failure shows the end of its log.
	Await(ctx context.Context, component staticpods.Component, probe func(context.Context) error) error
	// Reconnect lets the master reach the API's shared address again, if Stop has made that fail at once.
	Reconnect(context.Context) error
	// Undo leaves the components exactly as they were before the run, and waits for those that answered then.
	Undo(ctx context.Context, withEtcd bool) error
	// CheckUnchanged fails if a component's definition has changed since the survey.
	CheckUnchanged(context.Context) error
	// CheckRunning checks that every component is running, and that the other pods are unchanged. It then undoes Protect, as Undo does.
	CheckRunning(context.Context) error
}

// Options are what a Service needs.
type Options struct {
	// Node must be under the lock.
	Node *nodes.Node
	// Host has the components to stop. Spared are those that the master runs, and that stay running.
	Host   runs.Host
	Spared []staticpods.Component
	// Manifest returns the manifest that a pod is to start from.
	Manifest func(context.Context, staticpods.Component) (staticpods.Manifest, error)
	// Revision goes into each manifest that is started, which makes the kubelet start a new pod.
	Revision                  int64
	StopTimeout, StartTimeout time.Duration
	Warn                      func(format string, args ...any)
}

// New returns the Service of a master, whose components may be static pods, units, or some of each.
func New(o Options) Service {
	c := controlPlane{Options: o}
	if o.Host.UsesKubelet() {
		c.parts = append(c.parts, staticPods{o})
	}
	if len(o.Host.Units) > 0 {
		c.parts = append(c.parts, systemdUnits{o})
	}
	return c
}

// ErrCameBack means that something other than the run has brought back a component that the run had stopped.
var ErrCameBack = errors.New("a parked component has come back")

// Interrupted is true of an error that the component did not cause, and that the engine handles.
func Interrupted(ctx context.Context, err error) bool {
	return ctx.Err() != nil || engine.LostLock(err) || errors.Is(err, nodes.ErrConnectionLost)
}

// guarded returns the node that Start uses.
func (o Options) guarded(precondition string) *nodes.Node {
	if precondition == "" {
		return o.Node
	}
	return o.Node.Guarded(func() string { return precondition })
}

// precondition calls a function of service.sh.
func precondition(function string, args ...string) string {
	return fmt.Sprintf("(set -- %s\n%s) || exit\n", shell.Quote(args...), scripts.Call(function))
}

// awaitPort waits for a component's port, if that was open before the run.
func (o Options) awaitPort(ctx context.Context, s Service, component staticpods.Component, served bool) error {
	address := cluster.HostPort(o.Host.APIURL)
	if component == staticpods.Etcd {
		address = cluster.HostPort(o.Host.ClientURL)
	}
	if !served || !slices.Contains(o.Host.Spec.Listening, address) {
		return nil
	}
	return s.Await(ctx, component, func(ctx context.Context) error {
		open, err := cluster.Listens(ctx, o.Host.Kubelet.Node, address)
		if err == nil && !open {
			return fmt.Errorf("nothing listens on %s", address)
		}
		return err
	})
}

// logLines is enough of a log to reach past a stack trace.
const logLines = 200

// excerpt returns the last lines of a log. After a panic those are only a stack trace, so the panic's message comes first.
func excerpt(log string, last int) string {
	lines := strings.Split(log, "\n")
	cut := max(len(lines)-last, 0)
	for _, line := range slices.Backward(lines[:cut]) {
		if strings.Contains(line, "panic: ") {
			return line + "\n...\n" + strings.Join(lines[cut:], "\n")
		}
	}
	return strings.Join(lines[cut:], "\n")
}

func withLog(err error, whose, tail string) error {
	var lines strings.Builder
	for line := range strings.Lines(tail) {
		fmt.Fprintf(&lines, "\n  | %.400s", strings.TrimSpace(line))
	}
	return fmt.Errorf("%w; the %s's log ends:%s", err, whose, lines.String())
}
