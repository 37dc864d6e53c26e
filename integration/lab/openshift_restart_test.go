//go:build lab

package lab

import (
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/wait"
)

// twiceOnOpenShift restores data whose operators next use the very revision numbers that the masters run.
// The installer goes by a pod's label. With the next number on a pod that is slow to stop, it would take that pod for
// the new one, and go on to the next master.
func twiceOnOpenShift(t *testing.T, l *lab) {
	const mark = resourcesDir + "/kube-apiserver-certs/slow-stop"
	d, inBackup := l.seed(t), l.revisions(t)
	backup := l.backup(t)
	l.diverge(t, d)
	restore := []string{"restore", backup, "--node", "master-0", "--yes"}
	l.etcdRestore(t, restore...)
	l.diverge(t, d)

	l.onAll(t, "touch "+mark)
	defer l.onAll(t, "rm "+mark)
	code, _ := l.during(t, "redeploy-kubeapiserver", restore, func(_ *os.Process, exited <-chan struct{}) {
		mostDown := 0
		for running := true; running && mostDown <= 1; {
			select {
			case <-exited:
				running = false
			case <-time.After(500 * time.Millisecond):
				mostDown = max(mostDown, l.apiServersDown())
			}
		}
		if mostDown != 1 {
			t.Errorf("%d API servers were down at once; a rollout stops one at a time", mostDown)
		}
	})
	if code != 0 {
		t.Fatalf("the restore exited with %d", code)
	}
	l.assertOperatorsRedeployed(t, inBackup)
	l.assertDataRestored(t, d)
}

func (l *lab) apiServersDown() int {
	var down atomic.Int32
	_ = wait.All(l.masters, func(_ int, master string) error {
		// A busy server can be slow, or unready for a moment. One that is down or starting has not finished its start-up hooks.
		if _, err := l.tryKubectl(server(master), "get", "--raw=/readyz/poststarthook/rbac/bootstrap-roles"); err != nil {
			down.Add(1)
		}
		return nil
	})
	return int(down.Load())
}

// slowStartOnOpenShift has masters with volumes, and pods that wait as the real ones do, for longer than --timeout.
func slowStartOnOpenShift(t *testing.T, l *lab) {
	const marks = resourcesDir + "/etcd-certs/slow-start " + resourcesDir + "/kube-apiserver-certs/slow-start"
	l.runAgents(t)
	d, inBackup := l.seed(t), l.revisions(t)
	backup := l.backup(t)
	l.diverge(t, d)
	starts := func() int {
		return strings.Count(l.shell(t, "master-0", "journalctl -u kubelet -t systemd"), "Started")
	}
	before := starts()
	l.onAll(t, "touch "+marks)
	code, _ := l.during(t, "release-leases", []string{"restore", backup, "--node", "master-0", "--yes", "--timeout", "45s"}, func(*os.Process, <-chan struct{}) {
		l.onAll(t, "rm "+marks)
		if restarts := starts() - before; restarts != 1 {
			t.Errorf("the kubelet was restarted %d times", restarts)
		}
	})
	if code != 0 {
		t.Fatalf("the restore exited with %d", code)
	}
	l.assertOperatorsRedeployed(t, inBackup)
	l.assertDataRestored(t, d)
	l.kubectl(t, "delete", "daemonset", "agent")
}
