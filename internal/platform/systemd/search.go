package systemd

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/launch"
	"github.com/etcd-restore/etcd-restore/internal/platform/upstream"
	"github.com/etcd-restore/etcd-restore/internal/units"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// search finds a host's units by the programs that they start, whatever their names.
type search struct {
	*cluster.Master
	wanted string

	names     []string
	states    map[string]units.State
	statesErr error
	// others are the units of other etcd clusters.
	others []string
}

func usualName(component staticpods.Component) string { return string(component) + ".service" }

// run leaves out the components that are static pods. With alsoEtcd, the etcd pod is known not to be the main one.
func (s *search) run(ctx context.Context, alsoEtcd bool) (map[staticpods.Component]units.Unit, error) {
	// A pod with no shell can neither search nor ask systemd, and finds only the usual names.
	if s.names, s.states, s.statesErr = units.Find(ctx, s.Kubelet.Node); errors.Is(s.statesErr, nodes.ErrConnectionLost) {
		return nil, s.statesErr
	}
	if s.states == nil {
		for _, component := range staticpods.Components() {
			s.names = append(s.names, usualName(component))
		}
	}
	s.names = slices.DeleteFunc(s.names, func(name string) bool {
		state := s.states[name]
		return state.Load == "masked" || state.ID != "" && state.ID != name || name == "kubelet.service"
	})
	if len(s.names) == 0 {
		return nil, nil
	}
	paths := []string{upstream.EtcdctlFile}
	for _, name := range s.names {
		paths = append(paths, units.Paths(name)...)
	}
	if err := s.Reader().Read(ctx, paths...); err != nil {
		return nil, err
	}
	found := map[staticpods.Component]units.Unit{}
	// The API server comes before etcd, since its flags say which etcd is the main one.
	for _, component := range slices.Backward(staticpods.Components()) {
		if s.Has(component) && (component != staticpods.Etcd || !alsoEtcd) {
			continue
		}
		candidates, err := s.candidates(ctx, component)
		if err == nil && component == staticpods.Etcd {
			candidates, err = s.mainEtcd(ctx, candidates, found)
		}
		if err != nil {
			return nil, err
		}
		if len(candidates) > 0 {
			found[component] = theOnly(candidates, component)
		}
	}
	return found, nil
}

// candidates returns the units that start a component. One with the usual name counts even if its files cannot be followed,
// so that the reason is reported.
func (s *search) candidates(ctx context.Context, component staticpods.Component) (candidates []units.Unit, err error) {
	for _, name := range s.names {
		unit, err := s.Reader().Load(ctx, name, string(component))
		if err != nil {
			return nil, err
		}
		isNamed := name == usualName(component) || component == staticpods.Etcd && name == s.wanted
		if !unit.Exists() || !unit.Starts() && !isNamed {
			continue
		}
		if unit.State = s.states[name]; unit.Through != "" {
			unit.Err = fmt.Errorf("starts %s, and not %s itself, so its settings cannot be read and its stop cannot be proven", unit.Through, component)
		}
		if component == staticpods.Etcd || !s.isLeftOver(unit) {
			candidates = append(candidates, unit)
		}
	}
	return candidates, nil
}

func theOnly(candidates []units.Unit, component staticpods.Component) units.Unit {
	unit := candidates[0]
	if len(candidates) > 1 {
		next := "mask those that are not in use"
		if component == staticpods.Etcd {
			next = "name the right one with --etcd-unit"
		}
		unit.Settings = launch.Failed(fmt.Errorf("is not the only unit that runs %s, since %s does too; %s", component, candidates[1].Name, next))
	}
	return unit
}

// isLeftOver reports whether a unit looks like the remains of an earlier installation, on a host that has moved to static pods.
func (s *search) isLeftOver(unit units.Unit) bool {
	return len(s.Pods) > 0 && unit.State.Disabled && !unit.State.Runs() && !unit.Parked && unit.Name != s.wanted
}
