//go:build lab

package lab

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"
)

var (
	faultCount = flag.Int("faults", 0, "how many random faults TestRandomFaults injects")
	faultSeed  = flag.Uint64("seed", 1, "the seed of the random faults")
)

const (
	killed      = "kill -9"
	interrupted = "Ctrl-C"
	linkCut     = "cut link"
	powerCut    = "power cut"
	blackout    = "power cut of all masters"
)

// fault is something that befalls a command, and the operator's answer to it.
type fault struct {
	kind string
	// command is restore, the rollback of a finished restore, recover-quorum or replace-member.
	command string
	// It strikes master, delay after a step has begun. Without a step's name, it is the one that far through the plan, from 0 to 1.
	step     string
	progress float64
	delay    time.Duration
	master   string
	// lasts is how long the link or the power stays off. With 0 that is until the command has given up.
	lasts time.Duration
	then  string
}

// String has no commas: it names temporary folders, and kubectl splits paths at those.
func (f fault) String() string {
	return fmt.Sprintf("%s in %s then %s", f.kind, f.command, f.then)
}

func killedInMidRestore(t *testing.T, l *lab) {
	l.survive(t, fault{kind: killed, command: "restore", step: "stop", delay: 300 * time.Millisecond, master: "master-0", then: "rollback"})
}

func linkCutInMidRestore(t *testing.T, l *lab) {
	l.survive(t, fault{kind: linkCut, command: "restore", step: "stop", delay: 100 * time.Millisecond, master: "master-1", lasts: 8 * time.Second, then: "resume"})
}

func blackoutInMidRestore(t *testing.T, l *lab) {
	l.survive(t, fault{kind: blackout, command: "restore", step: "swap", master: "master-2", lasts: time.Second, then: "resume"})
}

// TestRandomFaults goes on after a loss for as long as the cluster lives, so that losses can be counted.
func TestRandomFaults(t *testing.T) {
	if *faultCount == 0 {
		t.Skip("make soak runs this")
	}
	l := startProduction(t, 3)
	random := rand.New(rand.NewPCG(*faultSeed, 0))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	ran, losses := 0, 0
	defer func() { t.Logf("seed %d: %d faults, %d losses", *faultSeed, ran, losses) }()
	for ; ran < *faultCount; ran++ {
		f := fault{
			kind:    pick(killed, interrupted, linkCut, powerCut, powerCut, powerCut, blackout, blackout, blackout),
			command: pick("restore", "restore", "rollback", "recover-quorum", "replace-member"),
			// The early steps, where the data moves, come up more often.
			progress: min(random.Float64(), random.Float64()),
			delay:    time.Duration(random.ExpFloat64()*150) * time.Millisecond,
			master:   pick(l.masters...),
			lasts:    time.Duration(random.IntN(4)) * 3 * time.Second,
			then:     pick("resume", "rollback"),
		}
		if f.command == "replace-member" {
			f.then = "resume" // Nothing takes a removed member back.
		}
		if !t.Run(fmt.Sprint(ran, " ", f), func(t *testing.T) {
			l.survive(t, f)
			// After so many outages a kubelet takes a minute to see a new pod, which would double the time of each fault.
			if ran%10 == 9 || ran == *faultCount-1 {
				l.assertClusterWorks(t)
			}
		}) {
			losses++
			l.awaitAPI(t, l.masters...)
		}
	}
}

type planStep struct{ Name string }

func (l *lab) plan(t testing.TB, command ...string) []planStep {
	t.Helper()
	var plan struct{ Steps []planStep }
	out := l.must(t, slices.Concat([]string{"run", l.product}, command, []string{"--node", "master-0", "--dry-run", "-o", "json"})...)
	check(t, json.Unmarshal([]byte(out), &plan))
	return plan.Steps
}

// survive lets a fault strike, answers it, and judges the cluster by its data.
func (l *lab) survive(t *testing.T, f fault) {
	d := l.seed(t)
	backup := l.backup(t)
	l.diverge(t, d)
	before := map[string]map[string]container{}
	for _, master := range l.masters {
		before[master] = l.containers(t, master)
	}
	writes := l.startWriter(t, d)
	command := l.prepare(t, f.command, backup)
	served := d.revision
	if f.command == "rollback" {
		served = l.etcdctl(t, "master-0", "get", "any").Header.Revision
	}
	if f.step == "" {
		steps := l.plan(t, command...)
		f.step = steps[int(f.progress*float64(len(steps)))].Name
	}
	t.Logf("%s of %s for %s, %s into %s", f.kind, f.master, f.lasts, f.delay, f.step)
	code := l.strike(t, f, append(command, "--node", "master-0", "--yes", "--ssh-timeout", "4s", "--timeout", "90s")...)
	acknowledged := writes()

	if restored := l.answer(t, f, command, code); restored {
		l.assertDataRestored(t, d)
	} else {
		l.assertDataAsBefore(t, d, acknowledged)
	}
	for _, master := range l.masters {
		if now := l.etcdctl(t, master, "get", "any").Header.Revision; now < served {
			t.Errorf("%s: the revision went back from %d to %d", master, served, now)
		}
		l.awaitContainers(t, master, slices.Concat(controlPlanePods, l.networkPods)...)
		now := l.containers(t, master)
		for _, name := range l.networkPods {
			if !slices.Contains(l.powerless(f), master) && now[name] != before[master][name] {
				t.Errorf("%s on %s was restarted", name, master)
			}
		}
	}
	l.assertSampleWorks(t)
	l.etcdRestore(t, "cleanup", "--node", "master-0", "--yes")
}

// prepare brings about what a command is for, and returns its arguments. The writer's member, on master-1, stays valid.
func (l *lab) prepare(t *testing.T, command, backup string) []string {
	switch command {
	case "restore":
		return []string{command, backup}
	case "rollback":
		l.etcdRestore(t, "restore", backup, "--node", "master-0", "--yes")
	case "recover-quorum":
		l.makeLeader(t, "master-1") // Only the leader is sure to hold every acknowledged write.
		l.fillWithNoise(t, "master-0", "master-2")
	case "replace-member":
		l.fillWithNoise(t, "master-2")
		return []string{command, "master-2"}
	}
	return []string{command}
}

// answer does what the operator does after the fault, and reports whether the cluster should now have the backup's data.
func (l *lab) answer(t *testing.T, f fault, command []string, code int) (restored bool) {
	run := func(args ...string) { l.etcdRestore(t, append(args, "--node", f.master, "--yes")...) }
	const undone = 1 // The command has put everything back by itself.
	if f.command == "restore" || f.command == "rollback" {
		// A restore that rolled itself back, or a rollback that finished, leaves nothing to resume.
		if f.command == "restore" && code == undone || f.command == "rollback" && code == 0 {
			f.then = "rollback"
		}
		run(f.then)
		return f.then == "resume"
	}
	if code != 0 && code != undone {
		run(f.then)
	}
	// A repair that was undone is still needed.
	if _, err := l.tryEtcdctl("master-2", "--dial-timeout=3s", "--command-timeout=5s", "get", "any"); err != nil && (code == undone || code != 0 && f.then == "rollback") {
		run(command...)
	}
	return false
}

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

// strike runs the product, brings the fault about once its step begins, and returns the exit code with the fault over.
func (l *lab) strike(t *testing.T, f fault, args ...string) int {
	code, _ := l.during(t, f.step, args, func(process *os.Process, exited <-chan struct{}) {
		interrupt := func(off, on string, masters ...string) {
			l.must(t, append([]string{off}, masters...)...)
			if f.lasts > 0 {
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
		time.Sleep(f.delay)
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
	})
	return code
}
