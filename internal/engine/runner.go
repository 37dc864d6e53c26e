package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/wait"
)

var errNotReached = errors.New("the master cannot be reached")

// Runner applies or undoes one run. Steps may read the journal, so the journal changes only between phases.
type Runner struct {
	Run    *Run
	Lock   *Lock
	Report progress.Reporter
	// Without names the run's nodes that are gone, and get no journal.
	Without []string

	lost map[string]error // nodes that this command no longer tries to undo anything on
}

// Apply runs the steps that are not done. It returns with the run still open if it pauses.
// When ctx ends, it stops at the next safe point.
func (r *Runner) Apply(ctx context.Context, plan Plan) error {
	if r.Run.State != Unfinished {
		// On some node, an undo may have done more than the reachable journals record.
		r.turn(Unfinished)
		for id, record := range r.Run.Steps {
			r.Run.Steps[id] = Record{Began: record.Began}
		}
	}
	r.Run.Failure = ""
	shells := readyShells{lock: r.Lock}
	defer shells.keep(ctx, false)
	hasRepeated := false
	for i := 0; i < len(plan); i++ {
		phase := plan[i]
		shells.keep(ctx, phase.Urgent)
		if phase.Name == r.Run.PauseBefore && !r.Run.Paused {
			r.Run.Paused = true
			return r.Save(ctx)
		}
		err := r.apply(ctx, phase)
		if repeat, asked := errors.AsType[Repeat](err); asked && !hasRepeated && ctx.Err() == nil {
			hasRepeated = true
			r.Report.Warn("%s, after this failure: %v", repeat.Doing, err)
			from := slices.IndexFunc(plan, func(p Phase) bool { return p.Name == repeat.From })
			r.reopen(plan[from : i+1])
			i = from - 1
		} else if err != nil {
			return err
		}
	}
	r.Run.State = Finished
	if err := r.Save(ctx); err != nil {
		r.Run.State = Unfinished
		return err
	}
	return nil
}

// Repeat is a failure that is cured by doing earlier phases again. A command does that once.
type Repeat struct {
	// From names the first of those phases, and Doing tells the operator what happens.
	From, Doing string
	Err         error
}

func (r Repeat) Error() string { return r.Err.Error() }
func (r Repeat) Unwrap() error { return r.Err }

// reopen marks steps as begun, and not done. The journal says so on every node before the first of them runs again.
func (r *Runner) reopen(phases Plan) {
	r.turn(Unfinished)
	for _, phase := range phases {
		for _, step := range phase.Steps {
			r.Run.Steps[phase.ID(step)] = Record{Began: r.Run.Steps[phase.ID(step)].Began}
		}
	}
}

func (r *Runner) turn(to State) {
	r.Run.State = to
	r.Run.Turn++
}

func (r *Runner) apply(ctx context.Context, phase Phase) error {
	steps := slices.DeleteFunc(slices.Clone(phase.Steps), func(s Step) bool { return r.Run.Done(phase.ID(s)) })
	if len(steps) == 0 {
		return nil
	}
	if phase.Before != nil {
		if err := phase.Before(ctx); err != nil {
			return err
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	for _, step := range steps {
		if _, began := r.Run.Steps[phase.ID(step)]; !began {
			r.Run.Steps[phase.ID(step)] = Record{Began: time.Now().UTC()}
		}
	}
	// Record the intent on every node before changing any (invariant 7). The same write records the end of the previous
	// phase; if that record is lost, a step is only repeated.
	if err := r.Save(ctx); err != nil {
		return err
	}
	if phase.Uninterruptible {
		ctx = context.WithoutCancel(ctx)
	}
	returned, ended := make([]chan struct{}, len(steps)), make([]time.Time, len(steps))
	for i := range returned {
		returned[i] = make(chan struct{})
	}
	err := progress.Do(r.Report, phase.Title, phase.Size*int64(len(steps)), func(moved io.Writer) error {
		return wait.All(steps, func(i int, step Step) error {
			defer close(returned[i])
			if after, limit := phase.turnOf(i); i > 0 {
				select {
				case <-returned[after]:
				case <-time.After(limit):
				}
			}
			if err := r.do(ctx, step.Node, func(ctx context.Context) error { return step.Do(ctx, moved) }); err != nil {
				return OnNode(step.Node, fmt.Errorf("%s: %w", phase.ID(step), err))
			}
			ended[i] = time.Now().UTC()
			return nil
		})
	})
	for i, step := range steps {
		r.Run.Steps[phase.ID(step)] = Record{Began: r.Run.Steps[phase.ID(step)].Began, Ended: ended[i]}
	}
	return err
}

// do runs a step or its undo. node is "" for a step on the cluster.
func (r *Runner) do(ctx context.Context, node string, work func(context.Context) error) error {
	retry := func(ctx context.Context) error { return r.Lock.Retry(ctx, node, func() error { return work(ctx) }) }
	if node != "" {
		return retry(ctx) // Each of its changes checks the lock on its own node.
	}
	return r.Lock.whileOurs(ctx, retry)
}

// Save writes the journal to every node. It is never interrupted.
func (r *Runner) Save(ctx context.Context) error {
	r.lost = nil
	r.saveWherePossible(ctx)
	return r.losses()
}

func (r *Runner) saveWherePossible(ctx context.Context) {
	ctx = context.WithoutCancel(ctx)
	r.Run.Sequence++
	text, err := json.MarshalIndent(r.Run, "", "  ")
	r.onEach(r.Run.Nodes, func(name string) error {
		node := r.Lock.Node(name)
		if err != nil {
			return err
		}
		if node == nil {
			return fmt.Errorf("%s: %w", name, errNotReached)
		}
		if err := r.Lock.Retry(ctx, name, func() error { return writeRun(ctx, node, r.Run.ID, text) }); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		return nil
	})
}

// onEach works on the nodes that are not marked lost, and marks those that fail.
func (r *Runner) onEach(on []Node, work func(name string) error) {
	on = slices.DeleteFunc(slices.Clone(on), func(n Node) bool { return r.lost[n.Name] != nil || slices.Contains(r.Without, n.Name) })
	for i, err := range wait.Each(on, func(_ int, n Node) error { return work(n.Name) }) {
		if err != nil {
			if r.lost == nil {
				r.lost = map[string]error{}
			}
			r.lost[on[i].Name] = err
		}
	}
}

func (r *Runner) losses() error {
	var errs []error
	for _, node := range r.Run.Nodes {
		errs = append(errs, OnNode(node.Name, r.lost[node.Name]))
	}
	return errors.Join(errs...)
}

// Undo undoes every step that began, last phase first. A node that fails is skipped from then on, and the others
// continue, since they may be enough for a quorum. The first phase is undone only if nothing failed, so that the run
// can still be resumed.
func (r *Runner) Undo(ctx context.Context, plan Plan) error {
	if r.Run.State != Undoing {
		r.turn(Undoing)
	}
	r.lost = nil
	r.saveWherePossible(ctx)
	for i, phase := range slices.Backward(plan) {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if (i == 0 || phase.NeededToResume) && len(r.lost) > 0 {
			break
		}
		r.undo(ctx, phase)
	}
	if len(r.lost) == 0 {
		r.Run.State = Undone
		r.saveWherePossible(ctx)
	}
	return r.losses()
}

func (r *Runner) undo(ctx context.Context, phase Phase) {
	var on []Node
	steps := map[string]Step{}
	for _, step := range phase.Steps {
		if record, began := r.Run.Steps[phase.ID(step)]; began && !record.Undone && step.Undo != nil && r.lost[step.Node] == nil {
			on, steps[step.Node] = append(on, Node{Name: step.Node}), step
		}
	}
	if len(on) == 0 {
		return
	}
	if phase.Uninterruptible {
		ctx = context.WithoutCancel(ctx)
	}
	task, before := r.Report.Begin(phase.UndoTitle, 0), len(r.lost)
	r.onEach(on, func(name string) error {
		id := phase.ID(steps[name])
		if err := r.do(ctx, name, steps[name].Undo); err != nil {
			return fmt.Errorf("undo %s: %w", id, err)
		}
		return nil
	})
	for name, step := range steps {
		record := r.Run.Steps[phase.ID(step)]
		record.Undone = r.lost[name] == nil
		r.Run.Steps[phase.ID(step)] = record
	}
	if len(r.lost) > before {
		task.End(r.losses())
	} else {
		task.End(nil)
	}
	r.saveWherePossible(ctx)
}

// Fail records why the run stopped, on the nodes that answer at once.
func (r *Runner) Fail(ctx context.Context, cause error) {
	r.Run.Failure = cause.Error()
	r.Run.Sequence++
	text, err := json.MarshalIndent(r.Run, "", "  ")
	if err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lease)
	defer cancel()
	r.onEach(r.Run.Nodes, func(name string) error {
		if node := r.Lock.Node(name); node != nil {
			_ = writeRun(ctx, node, r.Run.ID, text) // The journal is valid without this write, which only adds the cause.
		}
		return nil
	})
}
