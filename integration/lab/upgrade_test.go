//go:build lab

package lab

import (
	"flag"
	"os"
	"testing"
)

var earlierRelease = flag.String("earlier-release", "", "the absolute path of an earlier etcd-restore, whose runs TestUpgradeOnOpenShift finishes")

// TestUpgradeOnOpenShift kills an earlier release in the middle of a restore, which this release then rolls back or resumes.
// The sandbox does the same for kubeadm.
func TestUpgradeOnOpenShift(t *testing.T) {
	if *earlierRelease == "" {
		t.Skip("make soak-upgrade runs this")
	}
	l := startLab(t, openShift, 3, "3.5")
	earlier := *l
	earlier.product = *earlierRelease
	d, inBackup := l.seed(t), l.revisions(t)
	restore := []string{"restore", earlier.backup(t), "--node", "master-0", "--yes"}
	l.diverge(t, d)
	kill := func(process *os.Process, _ <-chan struct{}) { check(t, process.Kill()) }

	earlier.during(t, "swap", restore, kill)
	l.etcdRestore(t, "rollback", "--node", "master-1", "--yes")
	l.assertDataAsBefore(t, d, nil)

	earlier.during(t, "redeploy-kubeapiserver", restore, kill)
	l.etcdRestore(t, "resume", "--node", "master-1", "--yes")
	l.assertOperatorsRedeployed(t, inBackup)
	l.assertDataRestored(t, d)

	d.revision = l.etcdctl(t, "master-0", "get", "any").Header.Revision
	l.etcdRestore(t, "rollback", "--node", "master-2", "--yes")
	l.assertDataAsBefore(t, d, nil)
}
