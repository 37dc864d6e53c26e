package engine

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

var errBroken = errors.New("broken")

// rig is a plan of the phases one, two and three on the nodes a and b, whose steps record that they ran.
type rig struct {
	t    *testing.T
	on   map[string]*nodes.Node
	plan Plan
	*Runner
	// hook runs inside each step. It is given the step's ID, with a "-" in front for an undo.
	hook func(ctx context.Context, event string) error

	mu     sync.Mutex
	events []string
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, on: newNodes(t)}
	for _, name := range []string{"one", "two", "three"} {
		phase := Phase{Name: name}
		for _, node := range []string{"a", "b"} {
			id := name + "/" + node
			phase.Steps = append(phase.Steps, Step{
				Node: node,
				Do:   func(ctx context.Context, _ io.Writer) error { return r.record(ctx, id) },
				Undo: func(ctx context.Context) error { return r.record(ctx, "-"+id) },
			})
		}
		r.plan = append(r.plan, phase)
	}
	run := NewRun("test", nil, time.Now(), []Node{{Name: "a"}, {Name: "b"}})
	r.Runner = &Runner{Run: &run, Lock: acquire(t, r.on), Report: progress.Silent{}}
	return r
}

func (r *rig) record(ctx context.Context, event string) error {
	r.mu.Lock()
	r.events = append(r.events, event)
	r.mu.Unlock()
	if r.hook == nil {
		return nil
	}
	return r.hook(ctx, event)
}

func (r *rig) failAt(failing string) {
	r.hook = func(_ context.Context, event string) error {
		if event == failing {
			return errBroken
		}
		return nil
	}
}

func (r *rig) forward() error { return r.Apply(r.t.Context(), r.plan) }
func (r *rig) back() error    { return r.Undo(r.t.Context(), r.plan) }

// journal merges the copies on the named nodes. Steps call it, so it does not end the test.
func (r *rig) journal(names ...string) Run {
	var copies []Run
	for _, name := range names {
		runs, err := ReadRuns(r.t.Context(), r.on[name])
		if err != nil {
			r.t.Error(err)
		}
		copies = append(copies, runs...)
	}
	merged := Merge(copies)
	if len(merged) != 1 {
		r.t.Errorf("%v hold %d runs", names, len(merged))
		return Run{Steps: map[string]Record{}}
	}
	return merged[0]
}

// restart is a new command, which knows only what the nodes hold.
func (r *rig) restart() {
	r.Lock.Release()
	run := r.journal("a", "b")
	r.Runner = &Runner{Run: &run, Lock: acquire(r.t, r.on), Report: progress.Silent{}}
	r.hook, r.events = nil, nil
}

// wantEvents compares what ran since the last call. The steps of one phase may come in any order.
func (r *rig) wantEvents(want string) {
	r.t.Helper()
	phase := func(event string) string { return strings.Split(event, "/")[0] }
	for i := 1; i < len(r.events); i++ {
		if phase(r.events[i-1]) == phase(r.events[i]) {
			slices.Sort(r.events[i-1 : i+1])
		}
	}
	if got := strings.Join(r.events, " "); got != want {
		r.t.Errorf("got the steps %q, want %q", got, want)
	}
	r.events = nil
}

func (r *rig) wantState(want State) {
	r.t.Helper()
	for name := range r.on {
		if got := r.journal(name).State; got != want {
			r.t.Errorf("on %s the run is %s, want %s", name, got, want)
		}
	}
}

func (r *rig) wantBlamed(err error, want ...string) {
	r.t.Helper()
	if got := FailedNodes(err); err == nil || !slices.Equal(got, want) {
		r.t.Errorf("the error %v blames %v, want %v", err, got, want)
	}
}

// breakJournal puts a file where a node's journals belong.
func (r *rig) breakJournal(name string) error {
	dir := r.on[name].Path(journalDir)
	return errors.Join(os.RemoveAll(dir), os.WriteFile(dir, nil, 0o600))
}

const everyStep = "one/a one/b two/a two/b three/a three/b"

func TestPhasesRunInOrderWithTheirIntentOnEveryNode(t *testing.T) {
	r := newRig(t)
	r.hook = func(_ context.Context, id string) error {
		for name := range r.on {
			journal := r.journal(name)
			if _, began := journal.Steps[id]; !began || journal.Done(id) {
				t.Errorf("while %s runs, the journal on %s has %v", id, name, journal.Steps)
			}
		}
		return nil
	}
	check(t, r.forward())
	r.wantEvents(everyStep)
	r.wantState(Finished)
}

func TestNoStepRunsUnlessEveryNodeHasTheIntent(t *testing.T) {
	r := newRig(t)
	r.plan[1].Before = func(context.Context) error { return r.breakJournal("b") }
	r.wantBlamed(r.forward(), "b")
	r.wantEvents("one/a one/b")
}

func TestANodeThatIsLeftOutGetsNoJournal(t *testing.T) {
	r := newRig(t)
	r.Run.Nodes = append(r.Run.Nodes, Node{Name: "gone"})
	r.wantBlamed(r.forward(), "gone")
	r.Without = []string{"gone"}
	check(t, r.forward())
	r.wantEvents(everyStep)
}

func TestBeforeCanPreventAPhase(t *testing.T) {
	r := newRig(t)
	r.plan[1].Before = func(context.Context) error { return errBroken }
	wantIs(t, r.forward(), errBroken)
	r.wantEvents("one/a one/b")
	if r.journal("a", "b").Began("two") {
		t.Error("the journal says that the phase began")
	}
}

// A killed command records nothing more, so its uninterruptible phase may be half done.
func TestResumeAndUndoFromEveryCut(t *testing.T) {
	for cut, want := range map[string]struct{ resume, undo string }{
		"one/a":   {everyStep, "-one/a -one/b"},
		"two/b":   {"two/a two/b three/a three/b", "-two/a -two/b -one/a -one/b"},
		"three/a": {"three/a three/b", "-three/a -three/b -two/a -two/b -one/a -one/b"},
	} {
		killed := func(t *testing.T) *rig {
			r := newRig(t)
			r.failAt(cut)
			wantIs(t, r.forward(), errBroken)
			r.restart()
			return r
		}
		t.Run("resume from "+cut, func(t *testing.T) {
			r := killed(t)
			check(t, r.forward())
			r.wantEvents(want.resume)
			r.wantState(Finished)
		})
		t.Run("undo from "+cut, func(t *testing.T) {
			r := killed(t)
			check(t, r.back())
			r.wantEvents(want.undo)
			r.wantState(Undone)
		})
	}
}

func TestAFailureIsRecordedAndOnlyItsStepIsRepeated(t *testing.T) {
	r := newRig(t)
	r.failAt("two/a")
	err := r.forward()
	r.wantBlamed(err, "a")
	r.wantEvents("one/a one/b two/a two/b")
	r.Fail(t.Context(), err)
	r.restart()
	if r.Run.Failure != err.Error() || r.Run.State != Unfinished {
		t.Errorf("the journal is %+v", r.Run)
	}
	check(t, r.forward())
	r.wantEvents("two/a three/a three/b")
	if failure := r.journal("a", "b").Failure; failure != "" {
		t.Errorf("the finished run still has the failure %q", failure)
	}
}

func TestUndoGoesOnWithoutAFailedNodeAndKeepsTheFirstPhase(t *testing.T) {
	r := newRig(t)
	check(t, r.forward())
	r.restart()
	r.failAt("-three/b")
	r.wantBlamed(r.back(), "b")
	r.wantEvents("-three/a -three/b -two/a")
	r.wantState(Undoing)

	// The journal on b is now the older one, and the merge must not bring a's steps back.
	r.restart()
	check(t, r.back())
	r.wantEvents("-three/b -two/b -one/a -one/b")
	r.wantState(Undone)
}

// An undo may have got further than the journals say.
func TestResumeAfterAnUndoRepeatsEveryStep(t *testing.T) {
	r := newRig(t)
	check(t, r.forward())
	r.failAt("-three/b")
	wantIs(t, r.back(), errBroken)
	r.restart()
	check(t, r.forward())
	r.wantEvents(everyStep)
	r.wantState(Finished)
	if turns := r.journal("b").Turn; turns != 2 {
		t.Errorf("the journal counts %d changes of direction", turns)
	}
}

func TestAnInterruptReachesAStepUnlessItsPhaseIsUninterruptible(t *testing.T) {
	for name, uninterruptible := range map[string]bool{"uninterruptible": true, "ordinary": false} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.plan[1].Uninterruptible = uninterruptible
			interruptAt := func(at string) context.Context {
				ctx, interrupt := context.WithCancelCause(t.Context())
				r.hook = func(ctx context.Context, event string) error {
					if event != at {
						return nil
					}
					interrupt(errBroken)
					return context.Cause(ctx)
				}
				return ctx
			}
			wantIs(t, r.Apply(interruptAt("two/a"), r.plan), errBroken)
			r.wantEvents("one/a one/b two/a two/b")
			if done := r.Run.Done("two/a"); done != uninterruptible {
				t.Errorf("the step is done: %t", done)
			}
			wantIs(t, r.Undo(interruptAt("-two/a"), r.plan), errBroken)
			r.wantEvents("-two/a -two/b")
			if undone := r.Run.Steps["two/a"].Undone; undone != uninterruptible {
				t.Errorf("the step is undone: %t", undone)
			}
		})
	}
}

func TestARunPausesOnce(t *testing.T) {
	r := newRig(t)
	r.Run.PauseBefore = "three"
	check(t, r.forward())
	r.wantEvents("one/a one/b two/a two/b")
	r.wantState(Unfinished)
	r.restart()
	check(t, r.forward())
	r.wantEvents("three/a three/b")
	r.wantState(Finished)
}

func TestARunStaysOpenIfItsEndCannotBeRecorded(t *testing.T) {
	r := newRig(t)
	r.hook = func(_ context.Context, id string) error {
		if id == "three/b" {
			return r.breakJournal("b")
		}
		return nil
	}
	r.wantBlamed(r.forward(), "b")
	if !r.Run.Open() {
		t.Errorf("the run is %s", r.Run.State)
	}
}

func TestAStepOnTheClusterEndsWhenTheLockIsLost(t *testing.T) {
	r := newRig(t)
	r.plan = Plan{{Name: "requests", Steps: Once(func(ctx context.Context) error {
		if err := os.RemoveAll(r.on["b"].Path(lockDir)); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Minute):
			return nil
		}
	})}}
	if err := r.forward(); !LostLock(err) {
		t.Errorf("got %v, want the loss of the lock", err)
	}
	if err := r.Lock.WhileLeased(t.Context(), func(context.Context) error { return errBroken }); !LostLock(err) {
		t.Errorf("WhileLeased gave %v, want the loss of the lock", err)
	}
}

func TestPhasesAreRepeatedOnce(t *testing.T) {
	r := newRig(t)
	r.hook = func(_ context.Context, event string) error {
		if event == "three/a" {
			return Repeat{From: "two", Err: errBroken}
		}
		return nil
	}
	if err := r.Apply(t.Context(), r.plan); !errors.Is(err, errBroken) {
		t.Errorf("got %v", err)
	}
	slices.Sort(r.events)
	if got, want := strings.Join(r.events, " "), "one/a one/b three/a three/a three/b three/b two/a two/a two/b two/b"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
