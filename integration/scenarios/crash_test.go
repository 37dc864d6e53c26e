package scenarios

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
)

// journalWrite matches the journals' folder, a run's ID and a size. It goes by the arguments, since an earlier release has other scripts.
var journalWrite = regexp.MustCompile(stateDir + `/runs \d+-\w+Z \d+$`)

// A run writes its journal once ahead of each step, so the writes on a node number the steps.
func isJournalWrite(e sandbox.Exec) bool { return journalWrite.MatchString(e.Arguments()) }

type moment string

const (
	// before: the step's intent has reached one node only.
	before moment = "before"
	// during: one node's script has died just after a rename, or a step without scripts has had a few milliseconds.
	during moment = "during"
	// after: the step has had its whole effect, and no journal says so.
	after moment = "after"
)

type crashPoint struct {
	index  int
	step   step
	moment moment
	victim int
	// renames is how many the victim gets to do in the step.
	renames int
}

func (p crashPoint) String() string { return fmt.Sprint(p.moment, " ", p.step.Name) }

func crashPoints(steps []step) (points []crashPoint) {
	for i, step := range steps {
		for j, moment := range []moment{before, during, after} {
			points = append(points, crashPoint{index: i, step: step, moment: moment, victim: (i + j) % 3, renames: 1})
		}
	}
	return points
}

// pointAt finds a moment in the plan of a command.
func (s *scene) pointAt(moment moment, name string, args ...string) crashPoint {
	s.t.Helper()
	s.UseProgram(s.crashing)
	defer s.UseProgram("")
	points := crashPoints(s.json(0, append(slices.Clone(args), "--dry-run")...).Steps)
	i := slices.IndexFunc(points, func(p crashPoint) bool { return p.moment == moment && p.step.Name == name })
	if i < 0 {
		s.t.Fatalf("the plan has no step %s", name)
	}
	return points[i]
}

// The stand-in for mv kills the script that called it, once the count in the file "renames" runs out.
const dyingRename = `%[1]s "$@" || exit
case "$*" in *etcd-restore/lock* | *etcd-restore/runs*) exit ;; esac
[ -e renames ] || exit 0
left=$(($(cat renames) - 1))
[ $left -ge 0 ] || exit 0
echo $left >renames
[ $left != 0 ] || kill -9 $PPID`

// A unit is released by deleting a file, so that counts as a rename.
const dyingRemoval = `case "$*" in *-parked.conf) ;; *) exec %[1]s "$@" ;; esac
` + dyingRename

func (s *scene) dyingPrograms() map[string]string {
	if len(s.glob(s.Nodes[0], sandbox.EtcdUnit)) > 0 {
		return map[string]string{"mv": dyingRename, "rm": dyingRemoval}
	}
	return map[string]string{"mv": dyingRename}
}

// watcher follows a command through its plan, and acts once at a point.
type watcher struct {
	*scene
	point crashPoint
	act   func()
	// fatal is true if nothing that the command sends afterwards may run.
	fatal bool

	mu       sync.Mutex
	reached  chan struct{}
	writes   map[*sandbox.Node]int
	recorded int
	inFlight int
}

func (s *scene) watch(point crashPoint, fatal bool, act func()) *watcher {
	point.victim %= len(s.Nodes)
	w := &watcher{scene: s, point: point, act: act, fatal: fatal, reached: make(chan struct{}), writes: map[*sandbox.Node]int{}}
	if point.moment == during && len(point.step.Nodes) > 0 {
		for name, script := range s.dyingPrograms() {
			program, err := exec.LookPath(name)
			s.check(err)
			s.write(s.Nodes[point.victim], "/usr/local/bin/"+name, "#!/bin/sh\n"+fmt.Sprintf(script, program))
		}
	}
	s.OnExec(w.observe)
	return w
}

func (w *watcher) hasFired() bool {
	select {
	case <-w.reached:
		return true
	default:
		return false
	}
}

// fire needs w.mu.
func (w *watcher) fire() {
	if !w.hasFired() {
		w.act()
		close(w.reached)
	}
}

func (w *watcher) observe(e sandbox.Exec) sandbox.Verdict {
	w.mu.Lock()
	defer w.mu.Unlock()
	victim := w.Nodes[w.point.victim]
	if e.Done {
		w.inFlight--
		w.observeEnd(e, victim)
		return sandbox.Proceed
	}
	if isJournalWrite(e) {
		w.writes[e.Node]++
		switch index := w.writes[e.Node] - 1; {
		case index > w.point.index:
			w.fire()
		case index == w.point.index && w.point.moment == before && e.Node != victim:
			w.mu.Unlock()
			<-w.reached
			w.mu.Lock()
		}
	}
	if w.fatal && w.hasFired() {
		return sandbox.Drop
	}
	w.inFlight++
	return sandbox.Proceed
}

func (w *watcher) observeEnd(e sandbox.Exec, victim *sandbox.Node) {
	if left, _ := os.ReadFile(victim.Path("renames")); e.Node == victim && string(left) == "0\n" {
		w.fire()
	}
	if !isJournalWrite(e) || w.writes[e.Node]-1 != w.point.index {
		return
	}
	switch w.recorded++; {
	case w.point.moment == before:
		w.fire()
	case w.point.moment != during || w.recorded < len(w.Nodes):
	case len(w.point.step.Nodes) > 0:
		_ = os.WriteFile(victim.Path("renames"), fmt.Append(nil, w.point.renames), 0o600)
	default:
		time.AfterFunc(5*time.Millisecond, func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.fire()
		})
	}
}

// end waits for the commands that are still running on the nodes, and reports whether a script was cut.
func (w *watcher) end() (cutScript bool) {
	w.t.Helper()
	for running := 1; running > 0; time.Sleep(5 * time.Millisecond) {
		w.mu.Lock()
		running = w.inFlight
		w.mu.Unlock()
	}
	if !w.hasFired() {
		w.t.Fatalf("the command never got to the point %s", w.point)
	}
	w.OnExec(nil)
	victim := w.Nodes[w.point.victim]
	left, _ := os.ReadFile(victim.Path("renames"))
	_ = os.Remove(victim.Path("renames"))
	for name := range w.dyingPrograms() {
		_ = os.Remove(victim.Path("/usr/local/bin/" + name))
	}
	return string(left) == "0\n"
}

// signalAt runs a command, and sends it a signal at a point of its plan.
func (s *scene) signalAt(point crashPoint, signal syscall.Signal, args ...string) (r sandbox.Result, cutScript bool) {
	s.t.Helper()
	s.UseProgram(s.crashing)
	defer s.UseProgram("")
	cmd, err := s.Command(s.t.Context(), args...)
	s.check(err)
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	started := make(chan struct{})
	w := s.watch(point, signal == syscall.SIGKILL, func() {
		<-started
		_ = cmd.Process.Signal(signal)
	})
	s.check(cmd.Start())
	close(started)
	_ = cmd.Wait()
	r = sandbox.Result{ExitCode: cmd.ProcessState.ExitCode(), Stdout: stdout.String(), Stderr: stderr.String()}
	s.t.Logf("%s, sent %s %s: %s", args[0], signal, point, r)
	if strings.Contains(r.Stderr, "DATA RACE") {
		s.t.Error("there is a data race")
	}
	return r, w.end()
}

// crash kills a command at a point, and lets its lease run out at once, to save the tests the wait.
func (s *scene) crash(point crashPoint, args ...string) (cutScript bool) {
	s.t.Helper()
	r, cutScript := s.signalAt(point, syscall.SIGKILL, args...)
	if r.ExitCode != -1 {
		s.t.Fatalf("the command was not killed: %s", r)
	}
	s.expireLeases()
	return cutScript
}

func (s *scene) expireLeases() {
	for _, n := range s.Nodes {
		for _, file := range s.glob(n, stateDir+"/lock/[0-9]*") {
			s.check(os.WriteFile(file, []byte("0 expired holder\n"), 0o600))
		}
	}
}

func (s *scene) crashRestore(moment moment, name string) {
	s.t.Helper()
	s.crash(s.pointAt(moment, name, s.restoreArgs()...), s.restoreArgs()...)
}
