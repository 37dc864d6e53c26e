//go:build lab

package lab

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
)

// twiceOnOpenShift restores data whose operators next use the very revision numbers that the masters run.
func twiceOnOpenShift(t *testing.T, l *lab) {
	d, inBackup := l.seed(t), l.revisions(t)
	backup := l.backup(t)
	l.diverge(t, d)
	restore := []string{"restore", backup, "--node", "master-0", "--yes"}
	l.etcdRestore(t, restore...)
	l.diverge(t, d)

	// The installer goes by the label. With the next number on a running pod, it would take that pod for the new one.
	code, _ := l.during(t, "redeploy-etcd", restore, func(*os.Process, <-chan struct{}) {
		const component, index = "kube-apiserver", 1
		for _, master := range l.masters {
			label := l.manifest(t, master, component).Labels["revision"]
			runsNext := strings.Contains(readFile(t, l.path(master, manifestDir, component+"-pod.yaml")), fmt.Sprint(component, "-pod-", inBackup[index]+1))
			if label != strconv.Itoa(inBackup[index]) || !runsNext {
				t.Errorf("%s has the label %s, and the data has revision %d; it runs the next one: %t", master, label, inBackup[index], runsNext)
			}
		}
	})
	if code != 0 {
		t.Fatalf("the restore exited with %d", code)
	}
	l.assertOperatorsRedeployed(t, inBackup)
	l.assertDataRestored(t, d)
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
