package objects

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"
)

// Query chooses objects as kubectl's arguments do.
type Query struct {
	// Targets and Namespaces match all if they are empty. Cluster-scoped types ignore Namespaces.
	Targets    []Target
	Namespaces []string
	Selector   labels.Selector
}

// Target is TYPE or TYPE/NAME. Types is a comma-separated list, and an empty Name matches all.
type Target struct{ Types, Name string }

// HasNames reports whether the query names its objects.
func (q Query) HasNames() bool { return len(q.Targets) > 0 && q.Targets[0].Name != "" }

// Reaches reports whether an object is in one of the query's namespaces, or in none.
func (q Query) Reaches(id ID) bool {
	return len(q.Namespaces) == 0 || id.Namespace == "" || slices.Contains(q.Namespaces, id.Namespace)
}

// Within reports whether an object is one of the namespaces, or is in one. An empty list has every object.
func (id ID) Within(namespaces []string) bool {
	return len(namespaces) == 0 || slices.Contains(namespaces, id.Namespace) || id.Type == Namespaces && slices.Contains(namespaces, id.Name)
}

// Resolved are targets whose types have been looked up.
type Resolved struct {
	// Types are in the order in which they were first given.
	Types   []Type
	targets []Target
	// typeNames are by index of targets.
	typeNames [][]string
}

// ResolveAll looks up the types of every target.
func (types Types) ResolveAll(targets []Target) (Resolved, error) {
	r := Resolved{targets: targets}
	for _, target := range targets {
		found, err := types.Resolve(target.Types)
		if err != nil {
			return r, err
		}
		r.typeNames = append(r.typeNames, Names(found))
		for _, t := range found {
			if !slices.Contains(Names(r.Types), t.Name) {
				r.Types = append(r.Types, t)
			}
		}
	}
	return r, nil
}

func (r Resolved) matches(target int, id ID) bool {
	return slices.Contains(r.typeNames[target], id.Type) && (r.targets[target].Name == "" || r.targets[target].Name == id.Name)
}

// Has reports whether any target matches an object. With no targets, every object matches.
func (r Resolved) Has(id ID) bool {
	for i := range r.targets {
		if r.matches(i, id) {
			return true
		}
	}
	return len(r.targets) == 0
}
