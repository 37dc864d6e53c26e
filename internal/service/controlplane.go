package service

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// controlPlane is a master's static pods and its units together. Each component belongs to one of the parts.
type controlPlane struct {
	Options
	// parts has the pods first.
	parts []Service
}

func (c controlPlane) partOf(component staticpods.Component) Service {
	if c.Host.IsUnit(component) {
		return c.parts[len(c.parts)-1]
	}
	return c.parts[0]
}

func (c controlPlane) all(ctx context.Context, method func(Service, context.Context) error) error {
	return wait.All(c.parts, func(_ int, part Service) error { return method(part, ctx) })
}

// Protect implements Service.
func (c controlPlane) Protect(ctx context.Context) error { return c.all(ctx, Service.Protect) }

// Stop implements Service.
func (c controlPlane) Stop(ctx context.Context) error { return c.all(ctx, Service.Stop) }

// Kill implements Service.
func (c controlPlane) Kill(ctx context.Context) error { return c.all(ctx, Service.Kill) }

// Reconnect implements Service.
func (c controlPlane) Reconnect(ctx context.Context) error { return c.all(ctx, Service.Reconnect) }

// CheckUnchanged implements Service.
func (c controlPlane) CheckUnchanged(ctx context.Context) error {
	return c.all(ctx, Service.CheckUnchanged)
}

// CheckRunning implements Service.
func (c controlPlane) CheckRunning(ctx context.Context) error {
	return c.all(ctx, Service.CheckRunning)
}

// recent is how long closed ports count as proof.
const recent = time.Second

// ProveStopped implements Service. No port may be open either. The ports are tried beside the other proofs, which saves
// a round trip, and again if those took long.
func (c controlPlane) ProveStopped(ctx context.Context) error {
	ports, began := make(chan error, 1), time.Now()
	go func() { ports <- c.proveClosed(ctx) }()
	if err := c.all(ctx, Service.ProveStopped); err != nil {
		return err
	}
	if <-ports == nil && time.Since(began) < recent {
		return nil
	}
	return wait.Until(ctx, "the ports to close", c.StopTimeout, c.proveClosed)
}

func (c controlPlane) proveClosed(ctx context.Context) error {
	return wait.All(c.Host.Ports(), func(_ int, address string) error {
		open, err := cluster.Listens(ctx, c.Host.Kubelet.Node, address)
		if open {
			return fmt.Errorf("something still listens on %s", address)
		}
		return err
	})
}

// RequireParked implements Service.
func (c controlPlane) RequireParked(components ...staticpods.Component) (script string) {
	for _, part := range c.parts {
		script += part.RequireParked(components...)
	}
	return script
}

// cameBackStatus is the exit status of the scripts that RequireParked calls.
const cameBackStatus = 73

// Start implements Service.
func (c controlPlane) Start(ctx context.Context, precondition string, components ...staticpods.Component) error {
	for _, part := range c.parts {
		_, areUnits := part.(systemdUnits)
		own := slices.DeleteFunc(slices.Clone(components), func(component staticpods.Component) bool { return c.Host.IsUnit(component) != areUnits })
		if len(own) == 0 {
			continue
		}
		err := part.Start(ctx, precondition, own...)
		if exit, hasExited := errors.AsType[*nodes.ExitError](err); hasExited && exit.Status == cameBackStatus {
			return fmt.Errorf("%w: %s", ErrCameBack, exit.Stderr)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Await implements Service.
func (c controlPlane) Await(ctx context.Context, component staticpods.Component, probe func(context.Context) error) error {
	return c.partOf(component).Await(ctx, component, probe)
}

// Undo implements Service. The parts start together, since an API server waits for its etcd.
func (c controlPlane) Undo(ctx context.Context, withEtcd bool) error {
	return wait.All(c.parts, func(_ int, part Service) error { return part.Undo(ctx, withEtcd) })
}
