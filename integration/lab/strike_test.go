//go:build lab

package lab

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/engine"
)

const (
	killed      = "kill -9"
	interrupted = "Ctrl-C"
	linkCut     = "cut link"
	powerCut    = "power cut"
	blackout    = "power cut of all masters"
)

// intactMaster is the one to name for a new run. No incident damages its data, and a damaged first master knows of no other.
const intactMaster = "master-1"

// fault is something that befalls a command.
type fault struct {
	kind   string
	master string
	// It strikes delay after a step has begun. Without a step, that is after so many writes of the master's journal.
	step   string
	writes int
	delay  time.Duration
	// lasts is how long the link or the power stays off. With 0 that is until the command has given up.
	lasts time.Duration
	// endsCommand is for a command that runs on a machine which loses its power too.
	endsCommand bool
}

func randomFault(random *rand.Rand, masters []string) fault {
	f := fault{
		kind:   pick(random, killed, interrupted, linkCut, powerCut, powerCut, powerCut, blackout, blackout, blackout),
		master: pick(random, masters...),
		writes: 1 + random.IntN(4),
		delay:  time.Duration(random.ExpFloat64()*150) * time.Millisecond,
		lasts:  time.Duration(random.IntN(4)) * 2 * time.Second,
	}
	f.endsCommand = (f.kind == powerCut || f.kind == blackout) && random.IntN(3) > 0
	return f
}

func pick(random *rand.Rand, choices ...string) string { return choices[random.IntN(len(choices))] }

// powerless lists the masters whose power a fault cuts.
func (l *lab) powerless(f fault) []string {
	switch f.kind {
	case blackout:
		return l.masters
	case powerCut:
		return []string{f.master}
	}
	return nil
}

// isBrief is true if the command can wait for the fault to pass, and go on.
func (f fault) isBrief() bool {
	return f.kind != killed && f.kind != interrupted && !f.endsCommand && f.lasts > 0
}

// strike runs the product, and brings about one fault after another until one ends it. It returns the exit code and output, with
// the faults over, and those that struck. A command can end before the moment of the first.
func (l *lab) strike(t *testing.T, faults []fault, args ...string) (code int, log string, struck []fault) {
	through, isTime := faults[0].master, l.afterWrites(faults[0].master, faults[0].writes)
	if faults[0].step != "" {
		through, isTime = intactMaster, l.afterBeginning(faults[0].step)
	}
	args = append(args, "--node", through, "--yes", "--ssh-timeout", "4s", "--timeout", "90s")
	code, log = l.interfere(t, isTime, args, func(process *os.Process, exited <-chan struct{}) {
		for i, f := range faults {
			if i > 0 && !comes(l.afterWrites(f.master, f.writes), exited) {
				return
			}
			select {
			case <-exited:
				return
			case <-time.After(f.delay):
			}
			struck = append(struck, f)
			t.Logf("struck %s in %s: %+v", args[0], l.runningStep(f.master), f)
			if l.bringAbout(t, f, process, exited); !f.isBrief() {
				return
			}
		}
	})
	return code, log, struck
}

func (l *lab) bringAbout(t *testing.T, f fault, process *os.Process, exited <-chan struct{}) {
	interrupt := func(off, on string, masters ...string) {
		l.must(t, append([]string{off}, masters...)...)
		if f.endsCommand {
			_ = process.Kill()
		} else if f.lasts > 0 {
			time.Sleep(f.lasts)
		} else {
			<-exited
		}
		l.must(t, append([]string{on}, masters...)...)
		for _, master := range masters {
			eventually(t, "the kubelet on "+master, func() error {
				_, err := l.try("run", "ssh", master, "sudo", "systemctl", "is-active", "kubelet")
				return err
			})
		}
	}
	switch f.kind {
	case killed:
		_ = process.Kill()
	case interrupted:
		_ = process.Signal(os.Interrupt)
	case linkCut:
		interrupt("cut", "reconnect", f.master)
	default:
		interrupt("halt", "boot", l.powerless(f)...)
	}
}

// lastJournal returns the journal that was written last on a master, and when.
func (l *lab) lastJournal(master string) (last string, written time.Time) {
	files, _ := filepath.Glob(l.path(master, engine.StateDir, "runs", "[0-9]*.json"))
	for _, file := range files {
		if info, err := os.Stat(file); err == nil && info.ModTime().After(written) {
			last, written = file, info.ModTime()
		}
	}
	return last, written
}

// afterWrites is a moment in any command, also in one that carries on an earlier run or undoes it.
func (l *lab) afterWrites(master string, writes int) func() bool {
	_, seen := l.lastJournal(master)
	return func() bool {
		if _, written := l.lastJournal(master); written.After(seen) {
			seen = written
			writes--
		}
		return writes <= 0
	}
}

// runningStep names, for the log, the step that began last.
func (l *lab) runningStep(master string) string {
	file, _ := l.lastJournal(master)
	text, _ := os.ReadFile(file)
	run, _ := engine.ParseRun(text)
	var last string
	for name, record := range run.Steps {
		if record.Began.After(run.Steps[last].Began) {
			last = name
		}
	}
	return fmt.Sprintf("%s of a run that is %s", last, run.State)
}
