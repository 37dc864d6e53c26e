package engine

import (
	"errors"
	"slices"
)

// nodeFailure is an error that one node caused. Its text is that of the error itself.
type nodeFailure struct {
	node string
	error
}

func (f nodeFailure) Unwrap() error { return f.error }

// OnNode records which node an error came from, for FailedNodes.
func OnNode(node string, err error) error {
	if err == nil || node == "" {
		return err
	}
	return nodeFailure{node, err}
}

// FailedNodes names the nodes that err came from, in order. Losing the lock to another command does not count as a node's failure.
func FailedNodes(err error) []string {
	var names []string
	switch err := err.(type) { //nolint:errorlint // This walks the whole tree of errors, where errors.As stops at the first.
	case nodeFailure:
		if !LostLock(err) && !errors.Is(err, ErrLocked) {
			names = []string{err.node}
		}
	case interface{ Unwrap() error }:
		names = FailedNodes(err.Unwrap())
	case interface{ Unwrap() []error }:
		for _, inner := range err.Unwrap() {
			names = append(names, FailedNodes(inner)...)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
