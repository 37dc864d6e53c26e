//go:build lab && linux

package powercut

import (
	"fmt"
	"testing"
)

// trial is one operation from a known disk. If killAt is set, a first attempt dies just before that sync, and a second one finishes.
type trial struct {
	story
	operation
	start  image
	killAt int
}

func (tr trial) String() string {
	name := tr.story.name + ": " + tr.operation.name
	if tr.killAt > 0 {
		name += fmt.Sprintf(", repeated after it died before sync %d", tr.killAt)
	}
	return name
}

// record is what happened in a trial.
type record struct {
	trial
	attempt
	// end is what a power cut leaves straight after the operation has returned.
	end image
}

func (r record) first() tree { return r.trace[0].tree }
func (r record) last() tree  { return r.trace[len(r.trace)-1].tree }

// try runs a trial. without is the label of a sync call to take out, or "".
func (m *machine) try(t *testing.T, tr trial, without string) record {
	m.boot(t, tr.start)
	r := record{trial: tr, attempt: attempt{without: without, watch: true, cut: tr.killAt == 0}}
	if tr.killAt > 0 {
		killed := attempt{without: without, watch: true, killAt: tr.killAt}
		if err := m.run(t, tr.operation, &killed); err == nil {
			t.Fatalf("%v: the operation succeeds although a sync has failed", tr)
		}
		r.trace = killed.trace
	}
	if err := m.run(t, tr.operation, &r.attempt); err != nil {
		t.Fatalf("%v: %v", tr, err)
	}
	r.end = m.cutPower(t)
	return r
}

// survive boots the machine after each of a record's power cuts, and returns the first thing that invariant 7 forbids.
func (m *machine) survive(t *testing.T, r record) error {
	if err := m.boot(t, r.end).listing().compare(r.last().listing()); err != nil {
		return fmt.Errorf("after a power cut at the end, %w", err)
	}
	for i, blocks := range r.images {
		err := checkHalfDone(m.boot(t, blocks).files(), r.first().files(), r.last().files())
		if err == nil {
			err = m.run(t, r.operation, &attempt{})
		}
		if err == nil {
			err = scan(t, m.root).files().compare(r.last().files())
		}
		if err != nil {
			return fmt.Errorf("after power cut %d inside the operation: %w", i+1, err)
		}
	}
	return nil
}

// checkHalfDone requires that no file is damaged, and that none is lost that the operation keeps somewhere.
func checkHalfDone(now, before, after listing) error {
	for name, state := range now {
		if !before.has(state) && !after.has(state) {
			return fmt.Errorf("%s is damaged: it is %q", name, state)
		}
	}
	for name, state := range before {
		if after.has(state) && !now.has(state) {
			return fmt.Errorf("%s is lost", name)
		}
	}
	return nil
}
