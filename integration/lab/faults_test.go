//go:build lab

package lab

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/engine"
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
)

// fault is something that befalls a command, and the operator's answer to it.
type fault struct {
	kind string
	// command is restore, or the rollback of a finished restore.
	command string
	// It strikes master, delay after the plan's step has begun.
	step   string
	delay  time.Duration
	master string
	// lasts is how long the link or the power stays off. With 0 that is until the command has given up.
	lasts time.Duration
	then  string
}

// String has no commas: it names temporary folders, and kubectl splits paths at those.
func (f fault) String() string {
	return fmt.Sprintf("%s of %s for %s at %s into %s of %s then %s", f.kind, f.master, f.lasts, f.delay, f.step, f.command, f.then)
}

func killedInMidRestore(t *testing.T, l *lab) {
	l.survive(t, fault{kind: killed, command: "restore", step: "stop", delay: 300 * time.Millisecond, master: "master-0", then: "rollback"})
}

func linkCutInMidRestore(t *testing.T, l *lab) {
	l.survive(t, fault{kind: linkCut, command: "restore", step: "stop", delay: 100 * time.Millisecond, master: "master-1", lasts: 8 * time.Second, then: "resume"})
}

func powerCutInMidRestore(t *testing.T, l *lab) {
	l.survive(t, fault{kind: powerCut, command: "restore", step: "swap", master: "master-2", then: "resume"})
}

// TestRandomFaults goes on after a loss for as long as the cluster lives, so that losses can be counted.
func TestRandomFaults(t *testing.T) {
	if *faultCount == 0 {
		t.Skip("make soak runs this")
	}
	l := startLab(t, kubeadm, 3, "3.6")
	steps := l.plan(t, "restore", l.backup(t))
	random := rand.New(rand.NewPCG(*faultSeed, 0))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	ran, losses := 0, 0
	defer func() { t.Logf("seed %d: %d faults, %d losses", *faultSeed, ran, losses) }()
	for ; ran < *faultCount; ran++ {
		f := fault{
			kind: pick(killed, killed, interrupted, linkCut, powerCut), command: pick("restore", "restore", "restore", "rollback"),
			// The early steps, where the data moves, come up more often.
			step:  steps[min(random.IntN(len(steps)), random.IntN(len(steps)))].Name,
			delay: time.Duration(random.ExpFloat64()*150) * time.Millisecond, master: pick(l.masters...),
			lasts: time.Duration(random.IntN(4)) * 3 * time.Second, then: pick("resume", "rollback"),
		}
		if !t.Run(fmt.Sprint(ran, " ", f), func(t *testing.T) { l.survive(t, f) }) {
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
	network := map[string]map[string]container{}
	for _, master := range l.masters {
		network[master] = l.containers(t, master)
	}
	command := []string{"restore", backup}
	writes, served := l.startWriter(t, d), d.revision
	if f.command == "rollback" {
		l.etcdRestore(t, "restore", backup, "--node", "master-0", "--yes")
		served, command = l.etcdctl(t, "master-0", "get", "any").Header.Revision, []string{"rollback"}
	}
	code := l.strike(t, f, append(command, "--node", "master-0", "--yes", "--ssh-timeout", "4s", "--timeout", "90s")...)
	acknowledged := writes()

	// A restore that rolled itself back, or a rollback that finished, leaves nothing to resume.
	if f.command == "restore" && code == 1 || f.command == "rollback" && code == 0 {
		f.then = "rollback"
	}
	l.etcdRestore(t, f.then, "--node", f.master, "--yes")
	if f.then == "resume" {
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
			if rebooted := f.kind == powerCut && master == f.master; !rebooted && now[name] != network[master][name] {
				t.Errorf("%s on %s was restarted", name, master)
			}
		}
	}
	l.etcdRestore(t, "cleanup", "--node", "master-0", "--yes")
}

// strike runs the product, brings the fault about once its step begins, and returns the exit code with the fault over.
func (l *lab) strike(t *testing.T, f fault, args ...string) int {
	code, _ := l.during(t, f.step, args, func(process *os.Process, exited <-chan struct{}) {
		time.Sleep(f.delay)
		switch verbs := map[string][2]string{linkCut: {"cut", "reconnect"}, powerCut: {"halt", "boot"}}[f.kind]; f.kind {
		case killed:
			_ = process.Kill()
		case interrupted:
			_ = process.Signal(os.Interrupt)
		default:
			l.must(t, verbs[0], f.master)
			if f.lasts > 0 {
				time.Sleep(f.lasts)
			} else {
				<-exited
			}
			l.must(t, verbs[1], f.master)
			eventually(t, "the kubelet on "+f.master, func() error {
				_, err := l.try("run", "ssh", f.master, "sudo", "systemctl", "is-active", "kubelet")
				return err
			})
		}
	})
	return code
}

// during starts a new run of the product, and interferes once its journal says that a step has begun.
// It returns the exit code and all that was printed.
func (l *lab) during(t *testing.T, step string, args []string, interfere func(process *os.Process, exited <-chan struct{})) (int, string) {
	earlier := l.journals()
	cmd := l.command(t.Context(), append([]string{"run", l.product}, args...)...)
	var log strings.Builder
	cmd.Stdout, cmd.Stderr = &log, &log
	check(t, cmd.Start())
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait()
	}()
	for !l.hasBegun(step, earlier) {
		select {
		case <-time.After(5 * time.Millisecond):
		case <-exited:
			t.Fatalf("%s never got to the step %s:\n%s", args[0], step, &log)
		}
	}
	interfere(cmd.Process, exited)
	<-exited
	t.Logf("%s exited with %d:\n%s", args[0], cmd.ProcessState.ExitCode(), &log)
	return cmd.ProcessState.ExitCode(), log.String()
}

// journals lists the journals' files on every host.
func (l *lab) journals() []string {
	files, _ := filepath.Glob(l.path("*", engine.StateDir, "runs", "[0-9]*.json"))
	return files
}

// hasBegun reports whether there is a new journal, and every copy of it records the step.
func (l *lab) hasBegun(step string, earlier []string) bool {
	copies := slices.DeleteFunc(l.journals(), func(file string) bool {
		return slices.ContainsFunc(earlier, func(old string) bool { return filepath.Base(old) == filepath.Base(file) })
	})
	for _, file := range copies {
		text, _ := os.ReadFile(file)
		if run, err := engine.ParseRun(text); err != nil || !run.Began(step) {
			return false
		}
	}
	return len(copies) > 0
}
