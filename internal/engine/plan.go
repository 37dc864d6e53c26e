// Package engine runs a plan on several nodes under a lock, journalling on the nodes as it goes,
// so that any machine can resume or undo it. It knows nothing of etcd.
package engine

import (
	"context"
	"io"
	"time"
)

// Plan is a list of phases. A phase starts when every step of the one before has finished.
type Plan []Phase

// Phase is the same work on several nodes.
type Phase struct {
	// Name is stored in journals, so it never changes.
	Name             string
	Title, UndoTitle string
	Steps            []Step
	// Size is how many bytes each step moves.
	Size int64
	// Before, if set, may prevent the phase. It runs ahead of every attempt, and changes no node.
	Before func(context.Context) error
	// Stagger starts each step when the previous step has ended, or has run for this long.
	Stagger time.Duration
	// HeadStart starts the other steps together when the first has ended, or has run for this long.
	HeadStart time.Duration
	// Uninterruptible phases run to their end, even after Ctrl-C.
	Uninterruptible bool
	// Urgent phases are those of the outage. For them the nodes keep shells ready, which saves round trips.
	Urgent bool
	// NeededToResume keeps this phase, and those before it, from being undone while a node is lost. The first phase always is.
	NeededToResume bool
}

// turnOf returns the step that step i waits for, and the longest time that it waits.
func (p Phase) turnOf(i int) (after int, limit time.Duration) {
	if p.HeadStart > 0 {
		return 0, p.HeadStart
	}
	return i - 1, time.Duration(i) * p.Stagger
}

// Step is a phase's work on one node, or on the cluster if Node is empty.
//
// A step that began and never finished may have had any part of its effect. So Do and Undo
// look at the node and converge, and either may run after any part of itself or of the other.
type Step struct {
	Node string
	// Do copies the bytes that it sends to moved, for progress, if its phase has a Size.
	Do   func(ctx context.Context, moved io.Writer) error
	Undo func(ctx context.Context) error
}

// Once makes the one step of a phase that acts on the cluster as a whole.
func Once(do func(context.Context) error) []Step {
	return []Step{{Do: func(ctx context.Context, _ io.Writer) error { return do(ctx) }}}
}

// ID names a step in the journal.
func (p Phase) ID(s Step) string {
	if s.Node == "" {
		return p.Name
	}
	return p.Name + "/" + s.Node
}
