package cluster

import (
	"cmp"
	"context"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/units"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// Program is how a master runs one component: a static pod's manifest, or a systemd unit.
type Program interface {
	// Flags are the settings in effect, whether they come from flags, variables or a configuration file.
	Flags() map[string]string
	// Unresolved says why the flags, or the values of the named ones, cannot be known. The error reads on from DefinedBy.
	Unresolved(flags ...string) error
	// HostPath maps a path in a setting to the node. It returns "" if the file is not the node's.
	HostPath(string) string
}

// Program has no flags for a component that the master does not run.
func (m *Master) Program(component staticpods.Component) Program {
	if unit, isUnit := m.Units[component]; isUnit {
		return unit
	}
	return m.Pods[component]
}

// Flags is short for those of a component's Program.
func (m *Master) Flags(component staticpods.Component) map[string]string {
	return m.Program(component).Flags()
}

// DefinedBy names a component's unit or manifest. It is "" if the master has neither.
func (m *Master) DefinedBy(component staticpods.Component) string {
	return cmp.Or(m.Units[component].Name, m.Pods[component].File)
}

// Has reports whether the master has a unit or a manifest for a component.
func (m *Master) Has(component staticpods.Component) bool { return m.DefinedBy(component) != "" }

// IsUnit reports whether systemd runs a component.
func (m *Master) IsUnit(component staticpods.Component) bool { return m.Units[component].Name != "" }

// Components lists those that the master has, in the order in which they start.
func (m *Master) Components() []staticpods.Component {
	return slices.DeleteFunc(staticpods.Components(), func(c staticpods.Component) bool { return !m.Has(c) })
}

// ControlPlaneUnits returns the master's units, in the order in which they start.
func (m *Master) ControlPlaneUnits() (all []units.Unit) {
	for _, component := range staticpods.Components() {
		if m.IsUnit(component) {
			all = append(all, m.Units[component])
		}
	}
	return all
}

// UsesKubelet is false if systemd runs all of the master's components. Its kubelet, if it has one, is then like a worker's.
func (m *Master) UsesKubelet() bool { return len(m.Pods) > 0 || len(m.Units) == 0 }

// IsParked reports whether a component is kept from starting.
func (m *Master) IsParked(component staticpods.Component) bool {
	return m.Units[component].Parked || m.Pods[component].Parked
}

// IsRunning reports whether the survey saw a component's process or main container.
func (m *Master) IsRunning(component staticpods.Component) bool {
	return m.Units[component].State.Runs() || m.Pods[component].File != "" && Runs(m.Containers, m.Pods[component].File)
}

// Version is that of a component's installed program, or of its image's tag, or "".
func (m *Master) Version(component staticpods.Component) string {
	return cmp.Or(m.Units[component].Process.Version, kube.ImageVersion(m.Pods[component].Image()))
}

// readEtcdConfig gives an etcd pod the settings of its configuration file.
func (m *Master) readEtcdConfig(ctx context.Context, files Files) error {
	pod := m.Pods[staticpods.Etcd]
	if pod.ConfigFile() == "" {
		return nil
	}
	err := files.Read(ctx, m, pod.ConfigFile())
	m.Pods[staticpods.Etcd] = pod.WithConfig(files[pod.ConfigFile()])
	return err
}
