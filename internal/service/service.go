// Package service stops and starts a master's control plane, and proves that it is stopped. It touches no other pod (invariant 1).
package service

import (
	"context"
	"errors"

	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// Service is the components that a run stops on one master. Every method can be repeated, also after it was cut off half-way.
type Service interface {
	// Protect keeps what the components need in order to start again from being deleted while they are stopped.
	Protect(context.Context) error
	// Disable keeps the components from being started again, also across a reboot. They may still be running.
	Disable(context.Context) error
	// Stop disables the components, and ends them.
	Stop(context.Context) error
	// ProveStopped kills what is left of disabled components, and fails unless it sees that they are gone (invariant 4).
	ProveStopped(context.Context) error
	// Start enables components as new instances. precondition is a script that runs first, in the same command, and may prevent that.
	Start(ctx context.Context, precondition string, components ...staticpods.Component) error
	// Await waits until probe returns nil, or with no probe until the component runs. A failure shows the end of its log.
	Await(ctx context.Context, component staticpods.Component, probe func(context.Context) error) error
	// Undo enables the components exactly as they were before the run, and waits for those that answered then.
	Undo(ctx context.Context, withEtcd bool) error
	// CheckUnchanged fails if a component's definition has changed since the survey.
	CheckUnchanged(context.Context) error
	// CheckRunning checks that every component is running, and that the other pods are unchanged. It then undoes Protect, as Undo does.
	CheckRunning(context.Context) error
}

// Interrupted is true of an error that the component did not cause, and that the engine handles.
func Interrupted(ctx context.Context, err error) bool {
	return ctx.Err() != nil || engine.LostLock(err) || errors.Is(err, nodes.ErrConnectionLost)
}
