//go:build lab

package lab

import (
	"os"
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

	code, _ := l.during(t, "redeploy-etcd", restore, func(_ *os.Process, exited <-chan struct{}) {
		for {
			select {
			case <-exited:
				return
			default:
			}
			// A master has the new pod once it runs from a manifest that an installer wrote, which lacks our annotation.
			for i, component := range controlPlanePods[:2] {
				done, replaced := l.operator(t, operatorKinds[i]).nodesAt(inBackup[i]+1), 0
				for _, master := range l.masters {
					pods := l.shell(t, master, `crictl pods -o json --state ready --name "^$1-$2\$"`, component, master)
					if !strings.Contains(pods, revisionAnnotation) {
						replaced++
					}
				}
				if done > replaced {
					t.Errorf("the operator counts %d masters as done with %s, and only %d have stopped the old pod", done, component, replaced)
					return
				}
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
