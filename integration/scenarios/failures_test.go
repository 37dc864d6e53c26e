package scenarios

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
	"github.com/etcd-restore/etcd-restore/internal/checks"
)

// failOnce makes the first change that a step sends to a node fail.
func failOnce(steps []step, name string, n *sandbox.Node) func(sandbox.Exec) sandbox.Verdict {
	var mu sync.Mutex
	writes, failed := 0, false
	return func(e sandbox.Exec) sandbox.Verdict {
		mu.Lock()
		defer mu.Unlock()
		switch {
		case e.Node != n || e.Done || !e.Fenced() || failed:
		case isJournalWrite(e):
			writes++
		case steps[writes-1].Name == name:
			failed = true
			return sandbox.Fail
		}
		return sandbox.Proceed
	}
}

func (s *scene) steps() []step { return s.json(0, s.restoreArgs("--dry-run")...).Steps }

func TestFailureBeforeTheAPIRollsBack(t *testing.T) {
	for _, name := range []string{"stage", "stop", "swap", "start-etcd"} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, sandbox.Options{Masters: 2})
			containers, manifest := s.containers(), s.read(s.Nodes[0], manifestDir+"/etcd.yaml")
			s.OnExec(failOnce(s.steps(), name, s.Nodes[1]))
			d := s.json(1, s.restoreArgs()...)
			s.wantFailedAt(d, name+"/master-1", "injected failure")
			if len(d.Error.State) == 0 {
				t.Error("the error does not give the cluster's state")
			}
			s.wantData(s.original)
			if name == "stage" {
				s.wantSameContainers(containers)
			}
			// Once a new member has started, a client may have seen its revision.
			if started := name == "start-etcd"; started != (s.revision > 1e7) {
				t.Errorf("the revision is %d", s.revision)
			} else if left := s.glob(s.Nodes[0], "/var/lib/etcd-restore/data"); !started && (len(left) > 0 || s.read(s.Nodes[0], manifestDir+"/etcd.yaml") != manifest) {
				t.Errorf("the manifest has changed, or this is left: %v", left)
			}
		})
	}
}

func TestUploadIsChecked(t *testing.T) {
	for name, zstd := range map[string]string{
		"arrived damaged":                 `cat >/dev/null; echo noise`,
		"could not be written completely": `echo "No space left on device" >&2; exit 1`,
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, sandbox.Options{Masters: 1})
			containers := s.containers()
			s.program(s.Nodes[0], "zstd", zstd)
			s.wantFailedAt(s.json(1, s.restoreArgs()...), "stage/master-0", name)
			s.wantSameContainers(containers)
		})
	}
}

func TestUploadNeedsNoWorkingOpenSSL(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1})
	s.program(s.Nodes[0], "openssl", `echo "unsupported algorithm" >&2; exit 1`)
	s.restore(0)
	s.wantData(s.backedUp)
}

func TestContainerThatIgnoresItsStop(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1})
	old := s.Nodes[0].Running()[sandbox.APIServer]
	s.Nodes[0].SetFault(sandbox.APIServer, sandbox.IgnoresStop)
	s.restore(0)
	s.wantData(s.backedUp)
	if s.Nodes[0].Running()[sandbox.APIServer] == old {
		t.Error("the old API server outlived the restore")
	}
}

func TestNothingIsSwappedWithoutProofOfStop(t *testing.T) {
	for name, spoil := range map[string]func(*sandbox.Node){
		"is still running":   func(n *sandbox.Node) { n.SetFault(sandbox.Etcd, sandbox.Unkillable) },
		"connection refused": func(n *sandbox.Node) { n.SetRuntime(sandbox.RuntimeDown) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, sandbox.Options{Masters: 2})
			n := s.Nodes[1]
			w := s.watch(s.pointAt(before, "stop", s.restoreArgs()...), false, func() { spoil(n) })
			s.wantFailedAt(s.json(1, s.restoreArgs("--timeout", "8s")...), "stop/master-1", name)
			w.end()
			n.SetFault(sandbox.Etcd, sandbox.NoFault)
			n.SetRuntime(sandbox.RuntimeUp)
			s.wantData(s.original)
			if id, _ := s.ClusterID(t.Context()); id != s.clusterID {
				t.Error("a new member was started")
			}
		})
	}
}

func TestManifestPutBackInMidRun(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1})
	n := s.Nodes[0]
	manifest := s.read(n, manifestDir+"/kube-scheduler.yaml")
	w := s.watch(s.pointAt(before, "swap", s.restoreArgs()...), false, func() {
		_ = os.WriteFile(n.Path(manifestDir+"/kube-scheduler.yaml"), []byte(manifest), 0o600)
	})
	s.wantFailedAt(s.json(1, s.restoreArgs()...), "swap/master-0", "kube-scheduler.yaml", manifestDir)
	w.end()
	s.wantData(s.original)
}

// Over data without a log, etcd would found a cluster of its own.
func TestEtcdStaysParkedOverIncompleteData(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1})
	n := s.Nodes[0]
	w := s.watch(s.pointAt(before, "start-etcd", s.restoreArgs()...), false, func() {
		_ = os.RemoveAll(n.Path("/var/lib/etcd/member/wal"))
	})
	s.wantFailedAt(s.json(1, s.restoreArgs()...), "start-etcd/master-0", "not complete")
	w.end()
	s.wantData(s.original)
}

// The rollback gets the other two serving, and stays open until the third does.
func TestEtcdThatWillNotStart(t *testing.T) {
	s := newScene(t, sandbox.Options{})
	s.Nodes[2].SetFault(sandbox.Etcd, sandbox.WontStart)
	failure := s.json(4, s.restoreArgs()...).Error
	s.wantText(failure.Message, sandbox.WontStartMessage, "master-2 has not come back")
	s.wantText(lines(failure.Hints), "etcd-restore rollback --node master-0")
	if run := s.wantRun("rollback", "unfinished").Current; run.Step != "verify" {
		t.Errorf("the rollback got as far as %s", run.Step)
	}
	s.wantDataOn(s.original, s.Nodes[:2]...)
	s.put("added", "late")
	s.Nodes[2].SetFault(sandbox.Etcd, sandbox.NoFault)
	s.recoverBy("rollback", "master-0")
}

func TestAPIServerThatWillNotStart(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1})
	s.Nodes[0].SetFault(sandbox.APIServer, sandbox.WontStart)
	d := s.json(5, s.restoreArgs()...)
	s.wantFailedAt(d, "start-api", sandbox.WontStartMessage)
	s.wantText(lines(d.Error.State), "backup's data", "/var/lib/etcd-restore/data/"+d.Run)
	status := s.wantRun("restore", "unfinished").Current
	if status.Step != "start-api" || !strings.Contains(status.Failure, sandbox.WontStartMessage) {
		t.Errorf("the status is %+v", status)
	}
	s.Nodes[0].SetFault(sandbox.APIServer, sandbox.NoFault)
	s.recoverBy("resume", "master-0")
}

func TestWithNoOldDataEtcdStaysParked(t *testing.T) {
	for _, name := range []string{"swap", "start-etcd"} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, sandbox.Options{Masters: 2})
			s.takeDown(s.Nodes...)
			s.fixWhenParked(failOnce(s.steps(), name, s.Nodes[1]))
			s.wantText(lines(s.json(1, s.restoreArgs()...).Error.State), "parked", "master-0, master-1")
			for _, n := range s.Nodes {
				if found := append(s.glob(n, manifestDir+"/etcd.yaml"), s.glob(n, "/var/lib/etcd/member")...); len(found) > 0 || n.Running()[sandbox.Etcd] != "" {
					t.Errorf("%s has %v, and runs %v", n.Name, found, n.Running())
				}
			}
			s.restore(0)
			s.wantData(s.backedUp)
			s.wantRunRefused(checks.KeptData, "", "rollback")
			s.wantData(s.backedUp)
		})
	}
}

func TestInterrupt(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1})
	r, _ := s.signalAt(s.pointAt(before, "stop", s.restoreArgs()...), syscall.SIGINT, s.restoreArgs("--store-timeout", "1m")...)
	if r.ExitCode != 4 {
		t.Fatal(r)
	}
	s.wantText(r.Stderr, "stopped on every master", "etcd-restore resume --node master-0", "etcd-restore rollback --node master-0")
	status := s.wantRun("restore", "unfinished")
	for _, name := range controlPlane {
		if pod := status.Masters[0].Pods[name]; status.Current.Step != "stop" || pod != "parked" || s.Nodes[0].Running()[name] != "" {
			t.Errorf("after the step %s, %s is %s, and the node runs %v", status.Current.Step, name, pod, s.Nodes[0].Running())
		}
	}
	// Only resume opens the backup again.
	if !regexp.MustCompile(`resume .* --store-timeout 1m`).MatchString(r.Stderr) || regexp.MustCompile(`rollback .*--store-timeout`).MatchString(r.Stderr) {
		t.Errorf("the hints have the wrong flags: %s", r.Stderr)
	}
	s.wantText(s.wantFinding(s.json(3, doctorArgs...), "fault quorum"), "resume it or roll it back first")
	s.wantText(s.wantFinding(s.json(3, s.restoreArgs()...), "fault unfinished-run"), "etcd-restore resume --node master-0", "etcd-restore rollback --node master-0")
	s.wantRunRefused(checks.Journal, "", "cleanup")
	s.recoverBy("resume", "master-0")
}

func TestResumeWarnsOfWritesSinceThePlan(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1})
	s.crashRestore(after, "stage")
	s.put("late", "after the plan")
	s.original["late"] = "after the plan"
	plan := s.verbJSON(0, "resume", "--dry-run")
	s.wantWarning(plan, checks.KeptData, "", "writes since")
	if plan.Source.Backup != s.backup {
		t.Errorf("the run's data is from %s", plan.Source.Backup)
	}
	s.crash(s.pointAt(after, "swap", verbArgs("resume", "master-0")...), verbArgs("resume", "master-0")...)
	if plan := s.verbJSON(0, "resume", "--dry-run"); plan.has(checks.Warning, checks.KeptData, "") {
		t.Errorf("nothing can have been written since: %+v", plan.Findings)
	}
	s.recoverBy("resume", "master-0")
	s.recoverBy("rollback", "master-0")
}

func TestAnOutageThatNobodySawEndHasNoFigure(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1})
	for step, seen := range map[string]bool{"swap": true, "start-api": false} {
		s.crashRestore(during, step)
		if got := s.json(0, verbArgs("resume", "master-0")...).Result.OutageSeconds; got > 0 != seen {
			t.Errorf("killed in %s: the outage is %v s", step, got)
		}
	}
}

func TestClosedTerminalDoesNotStopTheRun(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1})
	if r, _ := s.signalAt(s.pointAt(after, "stop", s.restoreArgs()...), syscall.SIGHUP, s.restoreArgs()...); r.ExitCode != 0 {
		t.Fatal(r)
	}
	s.wantData(s.backedUp)
}

// Every kind of command loses its connection once, in one run.
func TestDroppedConnections(t *testing.T) {
	for name, c := range map[string]struct {
		done    bool
		verdict sandbox.Verdict
	}{
		"before the command":      {false, sandbox.Drop},
		"with the command alive":  {false, sandbox.Detach},
		"before its reply is out": {true, sandbox.Drop},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, sandbox.Options{Masters: 2})
			for _, verb := range []string{"restore", "rollback"} {
				var seen sync.Map
				s.OnExec(func(e sandbox.Exec) sandbox.Verdict {
					if e.Node != s.Nodes[1] || e.Done != c.done {
						return sandbox.Proceed
					}
					if _, again := seen.LoadOrStore(e.Function(), true); again {
						return sandbox.Proceed
					}
					return c.verdict
				})
				if verb == "restore" {
					s.restore(0)
					s.wantData(s.backedUp)
				} else {
					s.recoverBy(verb, "master-0")
				}
				kinds := 0
				for range seen.Range {
					kinds++
				}
				if kinds < 15 {
					t.Errorf("only %d kinds of command were dropped", kinds)
				}
			}
		})
	}
}

func TestPowerCut(t *testing.T) {
	for _, c := range []struct {
		step, verb string
	}{{"swap", "resume"}, {"start-etcd", "rollback"}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			s := newScene(t, sandbox.Options{Masters: 2})
			s.crashRestore(during, c.step)
			n := s.Nodes[1]
			n.PowerOff()
			s.wantText(s.wantFinding(s.verbJSON(3, c.verb), "fault all-masters master-1"), "--without master-1")
			s.check(n.Boot())
			delete(s.network, n.Name)
			s.recoverBy(c.verb, "master-0")
		})
	}
}

func TestLock(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 2})
	// The first command is frozen in mid-run, as on a laptop that went to sleep.
	first, err := s.Command(t.Context(), s.restoreArgs()...)
	s.check(err)
	var output strings.Builder
	first.Stderr = &output
	held, release := make(chan struct{}), make(chan struct{})
	var once sync.Once
	s.OnExec(func(e sandbox.Exec) sandbox.Verdict {
		if !e.Done && e.Node == s.Nodes[1] && e.Function() == "swap_data" {
			blocked := false
			if once.Do(func() { close(held); blocked = true }); blocked {
				<-release
			}
		}
		return sandbox.Proceed
	})
	s.check(first.Start())
	<-held
	holder := fmt.Sprintf("(process %d)", first.Process.Pid)
	s.wantFinding(s.json(3, s.restoreArgs()...), "fault lock master-0", holder)
	s.wantText(s.verbJSON(3, "rollback").Error.Message, holder)
	s.wantText(s.status().LockHolder, holder)

	s.check(first.Process.Signal(syscall.SIGSTOP))
	s.recoverBy("rollback", "master-1")
	containers := s.containers()
	close(release) // Its swap now arrives, under a lock that it no longer holds.
	s.check(first.Process.Signal(syscall.SIGCONT))
	if _ = first.Wait(); first.ProcessState.ExitCode() != 4 {
		t.Errorf("the first command exited with %d", first.ProcessState.ExitCode())
	}
	s.wantText(output.String(), "taken over")
	s.wantSameContainers(containers)
	s.wantData(s.original)
	s.eventually(func(context.Context) error {
		if status := s.json(0, "status", "--node", "master-1").Current; status.State != "undone" {
			return fmt.Errorf("the status is %+v", status)
		}
		return nil
	})
}

// A script that has passed the lock's check hangs on a slow disk. It wakes after its run was killed and rolled back.
func TestScriptThatOutlivesItsRun(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1})
	n := s.Nodes[0]
	s.program(n, "sync", `[ "$1" = .`+stateDir+`/parked ] && mkdir asleep 2>/dev/null || exit 0
while [ ! -e awake ]; do sleep 0.1; done`)
	ended := make(chan struct{})
	var parking atomic.Pointer[string]
	s.OnExec(func(e sandbox.Exec) sandbox.Verdict {
		if e.Node == n && e.Function() == "park_manifests" {
			parking.CompareAndSwap(nil, &e.Command)
		}
		if first := parking.Load(); e.Done && first != nil && *first == e.Command {
			close(ended)
		}
		return sandbox.Proceed
	})
	cmd, err := s.Command(t.Context(), s.restoreArgs()...)
	s.check(err)
	s.check(cmd.Start())
	s.eventually(func(context.Context) error { _, err := os.Stat(n.Path("asleep")); return err })
	s.check(cmd.Process.Kill())
	_ = cmd.Wait()

	s.recoverBy("rollback", "master-0") // This one waits out the lease, as an operator's would.
	s.write(n, "awake", "")
	<-ended
	if found := s.glob(n, manifestDir+"/*.yaml"); len(found) != 5 {
		t.Errorf("the manifests are %v", found)
	}
	s.wantData(s.original)
}
