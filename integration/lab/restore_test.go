//go:build lab

package lab

import (
	"flag"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"
)

var (
	everyShape = flag.Bool("every-shape", false, "test every number of masters with every etcd version")
	slowToo    = flag.Bool("slow", false, "also run the scenarios that CI has no time for")
)

// scenario shares a lab with others, to save time. Each also runs alone.
type scenario struct {
	name string
	run  func(*testing.T, *lab)
	slow bool
}

func (l *lab) play(t *testing.T, scenarios []scenario) {
	for _, s := range scenarios {
		if !t.Run(s.name, func(t *testing.T) {
			if s.slow && !*slowToo {
				t.Skip("make soak runs this")
			}
			s.run(t, l)
		}) {
			return // The next might start from a broken cluster.
		}
	}
}

func TestThreeMasters(t *testing.T) {
	startLab(t, kubeadm, 3, "3.6").play(t, []scenario{
		{name: "backup over SSH", run: backupOverSSH},
		{name: "backup with endpoints", run: backupWithEndpoints},
		{name: "backup on a master", run: backupOnAMaster},
		{name: "dry run", run: dryRun},
		{name: "get agrees with kubectl", run: getAgreesWithKubectl},
		{name: "deleted namespace", run: deletedNamespace},
		{name: "put-back destroys nothing", run: putBackDestroysNothing},
		{name: "first master wiped", run: firstMasterWiped},
		{name: "two members destroyed", run: twoMembersDestroyed, slow: true},
		{name: "CronJob", run: backupFromTheCronJob},
		{name: "a restore from the CronJob", run: restoreFromTheCronJob, slow: true},
		{name: "to the revision before a mistake", run: restoreToBeforeAMistake, slow: true},
		{name: "a follower loses its member", run: followerLosesItsMember, slow: true},
		{name: "same backup twice", run: sameBackupTwice, slow: true},
		{name: "cordons from a plain snapshot", run: cordons, slow: true},
		{name: "awkward hosts", run: awkwardHosts, slow: true},
	})
}

func TestShapes(t *testing.T) {
	if !*everyShape {
		t.Skip("make soak runs this")
	}
	for _, masters := range []int{1, 3, 5} {
		for _, etcd := range []string{"3.4", "3.5", "3.6", "3.7"} {
			t.Run(fmt.Sprintf("%d masters etcd %s", masters, etcd), func(t *testing.T) {
				l := startLab(t, kubeadm, masters, etcd)
				d := l.seed(t)
				l.kubectl(t, "cordon", "master-0")
				backup := l.backup(t)
				l.diverge(t, d)
				l.restore(t, backup, d)
				l.assertCordoned(t)
				l.assertDeploys(t)

				d.revision = l.etcdctl(t, "master-0", "get", "any").Header.Revision
				l.etcdRestore(t, "rollback", "--node", "master-0", "--yes")
				l.assertDataAsBefore(t, d, nil)
				if masters == 3 && etcd == "3.6" {
					t.Run("quorum lost", func(t *testing.T) { quorumLost(t, l) })
					t.Run("all down and data gone", func(t *testing.T) { allDown(t, l) })
					t.Run("first master came back empty", func(t *testing.T) { firstMasterCameBackEmpty(t, l) })
				}
			})
		}
	}
}

// restore runs the product, and checks what must hold after every restore.
func (l *lab) restore(t testing.TB, backup string, d *data, flags ...string) output {
	t.Helper()
	before := map[string]staticPods{}
	for _, master := range l.masters {
		before[master] = l.staticPods(t, master)
	}
	began := time.Now()
	out := l.etcdRestore(t, append([]string{"restore", backup, "--node", "master-0", "--yes"}, flags...)...)
	l.assertDataRestored(t, d)
	// A renewal between began and the stop went to the old data, so any seen now came after the restore.
	l.awaitLeases(t, began, "kube-node-lease", l.masters...)
	for _, master := range l.masters {
		l.assertRedeployed(t, master, before[master])
	}
	return out
}

func sameBackupTwice(t *testing.T, l *lab) {
	d := l.seed(t)
	l.kubectl(t, "cordon", "master-1")
	backup := l.backup(t)
	l.kubectl(t, "uncordon", "master-1") // Only the backup knows of the cordon.

	restoreUnderClients := func(flags ...string) {
		pod := uniqueName("late")
		l.startPod(t, pod)
		l.diverge(t, d)
		ended := l.openWatch(t)
		l.restore(t, backup, d, flags...)
		select {
		case <-ended:
		case <-time.After(30 * time.Second):
			t.Error("a watch opened before the restore is still open")
		}
		l.assertToldToList(t, d.revision)
		l.awaitRunning(t, pod, false)
	}

	restoreUnderClients()
	l.assertCordoned(t)
	l.assertDeploys(t)

	l.powerCycle(t, func(master string) { l.wipeTraces(t, master) }, l.masters...)
	l.awaitAPI(t, l.masters...)

	restoreUnderClients("--uncordon", "none")
	l.assertCordoned(t, "master-1")
	l.kubectl(t, "uncordon", "master-1")
}

const watchURL = "/api/v1/namespaces/default/configmaps?watch=true"

// openWatch returns once events flow. The channel closes when the watch ends.
func (l *lab) openWatch(t testing.TB) <-chan struct{} {
	t.Helper()
	cmd := l.command(t.Context(), "run", "kubectl", "get", "--raw", watchURL)
	events, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	if _, err := events.Read(make([]byte, 1)); err != nil {
		t.Fatalf("the watch sent no event: %v, %v", err, cmd.Wait())
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_, _ = io.Copy(io.Discard, events)
		_ = cmd.Wait() // It may end cleanly or not.
	}()
	return ended
}

// assertToldToList resumes a watch from where it was, as clients do.
func (l *lab) assertToldToList(t testing.TB, revision int64) {
	t.Helper()
	for _, master := range l.masters {
		events := l.kubectl(t, server(master), "get", "--raw", fmt.Sprint(watchURL, "&timeoutSeconds=10&resourceVersion=", revision))
		if !strings.Contains(events, `"code":410`) {
			t.Errorf("%s: a watch resumed from %d was not told to list again; it got %q", master, revision, events)
		}
	}
}
