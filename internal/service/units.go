package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/internal/units"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// systemdUnits is a Service whose components systemd runs.
type systemdUnits struct{ Options }

func (s systemdUnits) names() (names []string) {
	for _, unit := range s.Host.ControlPlaneUnits() {
		names = append(names, unit.Name)
	}
	return names
}

// Protect implements Service. Nothing deletes a unit's program.
func (systemdUnits) Protect(context.Context) error { return nil }

// Stop implements Service.
func (s systemdUnits) Stop(ctx context.Context) error { return s.Kill(ctx) }

// Kill implements Service.
func (s systemdUnits) Kill(ctx context.Context) error {
	systemd := units.Systemd{Node: s.Node}
	if err := systemd.Park(ctx, s.names()...); err != nil {
		return err
	}
	return systemd.Stop(ctx, s.names()...)
}

// ProveStopped implements Service. The lock on the database shows an etcd that someone has started by hand, on any port.
func (s systemdUnits) ProveStopped(ctx context.Context) error {
	if _, err := s.Host.Kubelet.Node.Run(ctx, nodes.Command{Script: s.RequireParked(staticpods.Components()...), ReadOnly: true}); err != nil {
		return err
	}
	states, err := units.States(ctx, s.Host.Kubelet.Node, s.names()...)
	if err != nil {
		return err
	}
	for _, name := range s.names() {
		switch state := states[name]; {
		case !state.IsStopped():
			return fmt.Errorf("%w: %s is %s", ErrCameBack, name, state.Active)
		case !state.HeedsParking:
			return fmt.Errorf("systemd has not loaded the drop-in that parks %s, so the unit could start again", name)
		}
	}
	if !s.Host.IsUnit(staticpods.Etcd) {
		return nil
	}
	return units.ProveUnlocked(ctx, s.Host.Kubelet.Node, s.Host.DataDir)
}

// RequireParked implements Service.
func (s systemdUnits) RequireParked(components ...staticpods.Component) string {
	var args []string
	for _, component := range components {
		if unit, isUnit := s.Host.Units[component]; isUnit {
			args = append(args, unit.Name, s.Node.Path(unit.ParkingFile()))
		}
	}
	if len(args) == 0 {
		return ""
	}
	return precondition("require_parked_units", args...)
}

// Start implements Service.
func (s systemdUnits) Start(ctx context.Context, precondition string, components ...staticpods.Component) error {
	var names []string
	for _, component := range components {
		names = append(names, s.Host.Units[component].Name)
	}
	return units.Systemd{Node: s.guarded(precondition)}.Release(ctx, names, names)
}

// Await implements Service.
func (s systemdUnits) Await(ctx context.Context, component staticpods.Component, probe func(context.Context) error) error {
	w := unitWatcher{Options: s.Options, name: s.Host.Units[component].Name, looked: time.Now(), exits: map[string]bool{}}
	err := wait.Until(ctx, w.name+" to start", s.StartTimeout, func(ctx context.Context) error {
		if probe == nil {
			return w.look(ctx)
		}
		notReady := probe(ctx)
		if notReady != nil && time.Since(w.looked) > time.Second {
			return cmp.Or(w.look(ctx), notReady)
		}
		return notReady
	})
	if err == nil || Interrupted(ctx, err) {
		return err
	}
	if folders := s.Host.ReadOnlyNow(ctx); len(folders) > 0 {
		return fmt.Errorf("%s cannot start: %w at %s; dmesg on that master says why", w.name, ErrReadOnly, strings.Join(folders, ", "))
	}
	tail, _ := units.LogTail(ctx, s.Host.Kubelet.Node, w.name, logLines)
	if tail == "" {
		return fmt.Errorf("%w; see on that master: %w", err, outcome.Command("systemctl status %s", shell.Quote(w.name)))
	}
	return withLog(err, "unit", excerpt(tail, 15))
}

// unitWatcher starts a unit again that has exited, whatever its Restart= says, and gives up on one that keeps exiting.
type unitWatcher struct {
	Options
	name   string
	looked time.Time
	// exits has the invocations that have ended.
	exits map[string]bool
}

// look returns nil if the unit has a process.
func (w *unitWatcher) look(ctx context.Context) error {
	defer func() { w.looked = time.Now() }()
	states, err := units.States(ctx, w.Host.Kubelet.Node, w.name)
	state := states[w.name]
	switch {
	case err != nil:
	case state.Runs():
		return nil
	case state.IsStopped() && state.HasJob, state.Active == "deactivating":
	case state.IsStopped() || state.Sub == "auto-restart":
		w.exits[cmp.Or(state.Invocation, time.Now().String())] = true
		if len(w.exits) >= crashLimit {
			return wait.GiveUp(fmt.Errorf("%s %w %d times", w.name, ErrKeepsExiting, len(w.exits)))
		}
		time.Sleep(time.Second) // What it failed on may be about to start too.
		err = units.Systemd{Node: w.Node}.StartAgain(ctx, w.name)
	}
	if Interrupted(ctx, err) {
		return wait.GiveUp(cmp.Or(err, context.Cause(ctx))) // The engine handles these errors.
	}
	return cmp.Or(err, fmt.Errorf("%s has no process, and is %s", w.name, state.Active))
}

// Undo implements Service. A unit that was parked or stopped before the run stays so.
func (s systemdUnits) Undo(ctx context.Context, withEtcd bool) error {
	var release, start []string
	var started []staticpods.Component
	for _, component := range s.Host.Components() {
		name := s.Host.Units[component].Name
		if name == "" || slices.Contains(s.Host.Spec.Parked, name) || component == staticpods.Etcd && !withEtcd {
			continue
		}
		if release = append(release, name); !slices.Contains(s.Host.Spec.Stopped, name) {
			start, started = append(start, name), append(started, component)
		}
	}
	if len(release) == 0 {
		return nil
	}
	if err := (units.Systemd{Node: s.Node}).Release(ctx, release, start); err != nil {
		return err
	}
	for _, component := range started {
		if component == staticpods.Etcd || component == staticpods.APIServer {
			if err := s.awaitPort(ctx, s, component, withEtcd && s.Host.Spec.Served); err != nil {
				return err
			}
		}
	}
	return nil
}

// CheckUnchanged implements Service.
func (s systemdUnits) CheckUnchanged(ctx context.Context) error {
	reader := &units.Reader{From: s.Host.Kubelet.Node, Hostname: s.Host.Hostname}
	var paths []string
	for _, unit := range s.Host.Units {
		paths = slices.Concat(paths, units.Paths(unit.Name), unit.Files)
	}
	if err := reader.Read(ctx, paths...); err != nil {
		return err
	}
	for component, unit := range s.Host.Units {
		now, err := reader.Load(ctx, unit.Name, string(component))
		if err != nil {
			return err
		}
		if !now.SameSettings(unit) {
			return fmt.Errorf("the settings of %s have changed since the plan was made", unit.Name)
		}
	}
	return nil
}

// CheckRunning implements Service. It also removes what an unfinished replacement has left.
func (s systemdUnits) CheckRunning(ctx context.Context) error {
	for _, component := range s.Host.Components() {
		if s.Host.IsUnit(component) {
			if err := s.Await(ctx, component, nil); err != nil {
				return err
			}
		}
	}
	if etcd := s.Host.Units[staticpods.Etcd]; etcd.Joins {
		return units.Systemd{Node: s.Node}.EndJoining(ctx, etcd.Name)
	}
	return nil
}

// Reconnect implements Service. Only a kubelet waits for the API.
func (systemdUnits) Reconnect(context.Context) error { return nil }
