package masterfiles

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/hostfiles"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/readdress"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// Site is a cluster's masters as they were, and as they are to be.
type Site struct {
	runs.Setup
	// Masters has the files of the old masters that are known, by name.
	Masters map[string]Master
	// API is the HOST:PORT of the API's shared address, before and after.
	API readdress.Move
	// KubeletConfig and Nodes are from the cluster's data, and stand in for the kubelet's files.
	KubeletConfig string
	Nodes         []objects.Node
	// Identity is set for a copy.
	Identity *Identity
	Now      time.Time
}

// ParseAll leaves out the machines that have no control plane pod.
func ParseAll(trees map[string]hostfiles.Tree) map[string]Master {
	masters := map[string]Master{}
	for name, tree := range trees {
		if m := Parse(tree); len(m.Pods) > 0 {
			masters[name] = m
		}
	}
	return masters
}

// ErrNoFiles means that there is nothing to make a master from.
var ErrNoFiles = errors.New("the backup holds no master's files")

// SharedAddress is the API's address according to any master, or "".
func (s Site) SharedAddress() string {
	for _, name := range slices.Sorted(maps.Keys(s.Masters)) {
		if address := s.Masters[name].SharedAddress(); address != "" {
			return address
		}
	}
	return ""
}

// templateFor chooses the place whose files a machine is to get: its own, or else the most complete ones of the same role.
func (s Site) templateFor(place runs.Place) (runs.Place, error) {
	if len(s.Masters) == 0 {
		return runs.Place{}, ErrNoFiles
	}
	candidates := slices.DeleteFunc(slices.Clone(s.Places), func(p runs.Place) bool {
		_, isKnown := s.Masters[p.Old.Name]
		return !isKnown || (p.Old.Node == "") != (place.New.Node == "")
	})
	if len(candidates) == 0 {
		return runs.Place{}, fmt.Errorf("the files of %s are not in this backup, and no other machine's can serve as a template", place.Old.Name)
	}
	flaws := func(p runs.Place) (count int) {
		if p.Old != place.Old {
			count++
		}
		return count + 2*len(s.Lacks(p.Old))
	}
	if !place.Blank && slices.ContainsFunc(candidates, func(p runs.Place) bool { return p.Old == place.Old }) {
		return place, nil
	}
	return slices.MinFunc(candidates, func(a, b runs.Place) int { return flaws(a) - flaws(b) }), nil
}

// isExternal reports whether etcd has hosts of its own.
func (s Site) isExternal() bool {
	return slices.ContainsFunc(s.Places, func(p runs.Place) bool { return !p.Old.IsZero() && p.Old.Node == "" })
}

// wants reports whether a machine must have a pod.
func (s Site) wants(machine runs.Machine, component staticpods.Component) bool {
	if component == staticpods.Etcd {
		return machine.Node == "" || !s.isExternal()
	}
	return machine.Node != ""
}

// newMachines returns the machines that are to run a pod.
func (s Site) newMachines(component staticpods.Component) (machines []runs.Machine) {
	for _, p := range s.Places {
		if !p.New.IsZero() && s.wants(p.New, component) {
			machines = append(machines, p.New)
		}
	}
	return machines
}

// isRearranged reports whether any master is added, dropped or moved.
func (s Site) isRearranged() bool {
	return slices.ContainsFunc(s.Places, func(p runs.Place) bool { return p.Old != p.New })
}
