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

var everyShape = flag.Bool("every-shape", false, "test every number of masters with every etcd version")

// TestThreeMasters shares one lab, to save time. Each scenario also runs alone.
func TestThreeMasters(t *testing.T) {
	l := startLab(t, kubeadm, 3, "3.6")
	for _, scenario := range []struct {
		name string
		run  func(*testing.T, *lab)
	}{
		{"backup over SSH", backupOverSSH},
		{"backup with endpoints", backupWithEndpoints},
		{"backup on a master", backupOnAMaster},
		{"dry run", dryRun},
		{"same backup twice", sameBackupTwice},
		{"cordons from a plain snapshot", cordons},
		{"killed", killedInMidRestore},
		{"link cut", linkCutInMidRestore},
		{"power cut", powerCutInMidRestore},
		{"awkward hosts", awkwardHosts},
	} {
		if !t.Run(scenario.name, func(t *testing.T) { scenario.run(t, l) }) {
			l.awaitAPI(t, l.masters...) // Ends the test if the failure broke the cluster.
		}
	}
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
