//go:debug tlsmlkem=0

package simulation

import (
	"flag"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

var (
	runCount    = flag.Uint64("runs", 200, "how many seeds to simulate")
	firstSeed   = flag.Uint64("seed", 1, "the first seed")
	withDetails = flag.Bool("details", false, "print every run's story, with each remote command")
)

// tally counts what the runs have covered.
type tally struct {
	sync.Mutex
	counts map[string]int
}

func (t *tally) add(w *world) {
	t.Lock()
	defer t.Unlock()
	t.counts[w.platform+": "+w.plot]++
	t.counts[fmt.Sprint("runs with this many faults: ", len(w.struck))]++
	for _, name := range w.struck {
		t.counts["fault: "+name]++
	}
	for _, run := range w.journals() {
		t.counts["journals of a "+run.Kind]++
	}
	t.counts["commands"] += len(w.sessions)
	t.counts["acknowledged writes"] += len(slices.Concat(w.acknowledged...))
}

func TestRandomFaults(t *testing.T) {
	covered := tally{counts: map[string]int{}}
	var next atomic.Uint64
	t.Run("all", func(t *testing.T) {
		for range runtime.GOMAXPROCS(0) {
			t.Run("worker", func(t *testing.T) {
				t.Parallel()
				for n := next.Add(1); n <= *runCount; n = next.Add(1) {
					seed := *firstSeed + n - 1
					t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
						synctest.Test(t, func(t *testing.T) { covered.add(simulate(t, seed)) })
					})
				}
			})
		}
	})
	var lines strings.Builder
	for _, name := range slices.Sorted(maps.Keys(covered.counts)) {
		fmt.Fprintf(&lines, "%8d  %s\n", covered.counts[name], name)
	}
	fmt.Print(lines.String())
}

// TestSeedsThatFoundFaults keeps the stories that the first few hundred seeds lack. A change to the simulation or to a plan can give a seed another story.
func TestSeedsThatFoundFaults(t *testing.T) {
	for name, seed := range map[string]uint64{
		"a removal after another operator's rollback":      1217,
		"a firewall rule on a master that dropped out":     1661,
		"a resume that is overtaken between two surveys":   20705,
		"a rollback that is overtaken between two surveys": 20383,
		"a journal that has reached only some blank hosts": 3361,
	} {
		t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { simulate(t, seed) }) })
	}
}

func simulate(t *testing.T, seed uint64) *world {
	anHourOn := time.Now().Add(time.Hour)
	l, plot := choose(seed)
	installed, err := install(l)
	if err != nil {
		t.Fatalf("%+v: %v", l, err)
	}
	time.Sleep(time.Until(anHourOn))
	w := newWorld(installed, seed)
	w.plot = plot
	w.start()
	w.play()
	w.end()
	if len(w.violations) > 0 {
		t.Errorf("%s on %+v: %s\nTo see each remote command, run this test with -seed %d -runs 1 -details.", plot, l, w.violations[0], seed)
	}
	if t.Failed() || *withDetails {
		t.Log("\n" + w.story(*withDetails))
	}
	return w
}
