//go:build lab

package lab

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

var (
	faultCount = flag.Int("faults", 0, "how many random faults TestRandomFaults injects")
	faultSeed  = flag.Uint64("seed", 1, "the seed of the random faults")
)

// incident is a command, the faults that befall it, and the operator's answer to each.
type incident struct {
	// command is restore, the rollback of a finished restore, recover-quorum or replace-member.
	command string
	// The first fault strikes the command. Without a step's name, it strikes the one that far through the plan, from 0 to 1.
	// Each further fault strikes whatever runs next: the same command if it has waited, or else the answer.
	faults   []fault
	progress float64
	answer   string

	struck []fault
}

func killedInMidRestore(t *testing.T, l *lab) {
	l.survive(t, &incident{command: "restore", answer: "rollback", faults: []fault{
		{kind: killed, step: "stop", delay: 300 * time.Millisecond, master: "master-0"},
	}})
}

func linkCutInMidRestore(t *testing.T, l *lab) {
	l.survive(t, &incident{command: "restore", answer: "resume", faults: []fault{
		{kind: linkCut, step: "stop", delay: 100 * time.Millisecond, master: "master-1", lasts: 8 * time.Second},
	}})
}

func blackoutInMidRestore(t *testing.T, l *lab) {
	l.survive(t, &incident{command: "restore", answer: "resume", faults: []fault{
		{kind: blackout, step: "swap", master: "master-2", lasts: time.Second},
	}})
}

// TestRandomFaults goes on after a loss for as long as the cluster lives, so that losses can be counted.
func TestRandomFaults(t *testing.T) {
	if *faultCount == 0 {
		t.Skip("make soak runs this")
	}
	const faultsInARow = 8
	l := startProduction(t, 3)
	random := rand.New(rand.NewPCG(*faultSeed, 0))
	incidents, faults, losses := 0, 0, 0
	for faults < *faultCount {
		i := &incident{
			command: pick(random, "restore", "restore", "rollback", "recover-quorum", "replace-member"),
			// The early steps, where the data moves, come up more often.
			progress: min(random.Float64(), random.Float64()),
			answer:   pick(random, "resume", "rollback"),
		}
		if i.command == "replace-member" {
			i.answer = "resume" // Nothing takes a removed member back.
		}
		for range faultsInARow {
			i.faults = append(i.faults, randomFault(random, l.masters))
		}
		incidents++
		passed := t.Run(fmt.Sprint(incidents, " ", i.command, " then ", i.answer), func(t *testing.T) {
			l.survive(t, i)
			// After so many outages a kubelet takes a minute to see a new pod, which would add half to the time.
			if incidents%5 == 0 || faults+len(i.struck) >= *faultCount {
				l.assertClusterWorks(t)
			}
		})
		if faults += len(i.struck); !passed {
			losses++
		}
		t.Logf("seed %d: %d faults in %d incidents, %d losses", *faultSeed, faults, incidents, losses)
		l.awaitAPI(t, l.masters...)
	}
}

type planStep struct{ Name string }

func (l *lab) plan(t testing.TB, command ...string) []planStep {
	t.Helper()
	var plan struct{ Steps []planStep }
	out := l.must(t, slices.Concat([]string{"run", l.product}, command, []string{"--node", intactMaster, "--dry-run", "-o", "json"})...)
	check(t, json.Unmarshal([]byte(out), &plan))
	return plan.Steps
}

// survive lets the faults strike, answers them, and judges the cluster by its data.
func (l *lab) survive(t *testing.T, i *incident) {
	d := l.seed(t)
	backup := l.backup(t)
	l.diverge(t, d)
	before := map[string]map[string]container{}
	for _, master := range l.masters {
		before[master] = l.containers(t, master)
	}
	writes := l.startWriter(t, d)
	command := l.prepare(t, i.command, backup)
	served := d.revision
	if i.command == "rollback" {
		served = l.etcdctl(t, "master-0", "get", "any").Header.Revision
	}
	if first := &i.faults[0]; first.step == "" {
		steps := l.plan(t, command...)
		first.step = steps[int(i.progress*float64(len(steps)))].Name
	}
	code := l.attempt(t, i, command...)
	acknowledged := writes()

	if restored := l.answer(t, i, command, code); restored {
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
		lostPower := slices.ContainsFunc(i.struck, func(f fault) bool { return slices.Contains(l.powerless(f), master) })
		for _, name := range l.networkPods {
			if !lostPower && now[name] != before[master][name] {
				t.Errorf("%s on %s was restarted", name, master)
			}
		}
		// After a power cut, a master's API server reaches no Service until its kubelet has started kube-proxy again.
		l.awaitWebhook(t, server(master))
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

// attempt runs the product under the incident's next faults. Without a fault, the product must succeed.
func (l *lab) attempt(t *testing.T, i *incident, args ...string) int {
	var code int
	var log string
	var struck []fault
	if left := i.faults[len(i.struck):]; len(left) > 0 {
		code, log, struck = l.strike(t, left, args...)
	} else {
		code, log = l.interfere(t, func() bool { return false }, append(args, "--node", i.struck[len(i.struck)-1].master, "--yes"), nil)
	}
	if i.struck = append(i.struck, struck...); len(struck) > 0 || code == 0 {
		return code
	}
	if !strings.Contains(log, "has no step left") {
		t.Fatalf("%s exited with %d before any fault struck it", args[0], code)
	}
	// The run had finished when the power was cut. The product rightly does not call that a success until etcd is back.
	l.awaitAPI(t, l.masters...)
	l.etcdRestore(t, append(args, "--node", intactMaster, "--yes")...)
	return 0
}

// answer does what the operator does after each fault, and reports whether the cluster should now have the backup's data.
func (l *lab) answer(t *testing.T, i *incident, command []string, code int) (restored bool) {
	const undone = 1 // The command has put everything back by itself.
	if i.command == "restore" || i.command == "rollback" {
		// A rollback that finished, or a restore that rolled itself back, leaves nothing to resume.
		if i.command == "rollback" && code == 0 {
			i.answer = "rollback"
		}
		for first := true; first || code != 0; first = false {
			if i.command == "restore" && code == undone {
				i.answer = "rollback"
			}
			code = l.attempt(t, i, i.answer)
		}
		return i.answer == "resume"
	}
	wasUndone := code == undone
	for code != 0 && !wasUndone {
		code = l.attempt(t, i, i.answer)
		wasUndone = i.answer == "resume" && code == undone || i.answer == "rollback" && code == 0
	}
	// A repair that was undone is still needed.
	if _, err := l.tryEtcdctl("master-2", "--dial-timeout=3s", "--command-timeout=5s", "get", "any"); err != nil && wasUndone {
		l.etcdRestore(t, append(command, "--node", intactMaster, "--yes")...)
	}
	return false
}
