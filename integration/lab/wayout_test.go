//go:build lab

package lab

import (
	"encoding/json"
	"math"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/checks"
)

// TestWaysOut takes one cluster through faults in which the operator has only the screen to go by.
func TestWaysOut(t *testing.T) {
	if !*slowToo {
		t.Skip("make soak runs this")
	}
	l := startLab(t, kubeadm, 3, "3.6")
	d := l.seed(t)
	l.settle(t)
	backup := l.backup(t)
	l.diverge(t, d)
	restore := []string{"restore", backup, "--node", "master-0", "--yes"}
	l.play(t, []scenario{
		{name: "back past two restores", run: func(t *testing.T, l *lab) {
			// The first is killed while it restarts the kubelets, and resumed at once.
			l.during(t, "stop", restore, func(process *os.Process, _ <-chan struct{}) {
				l.must(t, "node", "master-1", "timeout", "60", "sh", "-c", `old=$(pidof kubelet); while [ "$(pidof kubelet)" = "$old" ]; do sleep 0.01; done`)
				_ = process.Kill()
			})
			l.etcdRestore(t, "resume", "--node", "master-0", "--yes")
			l.etcdRestore(t, restore...)
			l.assertDataRestored(t, d)
			first := regexp.MustCompile(`(?m)^1-\S+`).FindString(l.etcdRestore(t, "status", "--node", "master-0").stdout)
			l.etcdRestore(t, "rollback", "--node", "master-0", "--yes", "--run", first)
			for _, master := range l.masters {
				reply := l.etcdctl(t, master, "get", d.lostKey())
				if len(reply.Kvs) != 1 || len(l.etcdctl(t, master, "get", d.keptKey()).Kvs) != 0 {
					t.Errorf("%s does not have the data from before the first restore", master)
				}
				if reply.Header.Revision > math.MaxInt32 {
					t.Errorf("%s is at revision %d, though the highest was always known", master, reply.Header.Revision)
				}
			}
		}},
		{name: "a read-only /var in mid-run", run: func(t *testing.T, l *lab) {
			code, screen := l.during(t, "start-etcd", restore, func(*os.Process, <-chan struct{}) {
				l.must(t, "node", "master-2", "sh", "-ec", "mount --rbind /var /var; mount -o remount,bind,ro /var")
			})
			if code == 0 {
				t.Fatal("the restore succeeded")
			}
			l.refused(t, []string{"resume", "--node", "master-0", "--dry-run"}, "fault data-dir master-2")
			assertContains(t, screen, "read-only")
			hint := regexp.MustCompile(`power it off.*: etcd-restore (resume --without master-2.*)`).FindStringSubmatch(screen)
			if hint == nil {
				t.Fatal("no hint names the way out")
			}
			l.must(t, "halt", "master-2")
			l.etcdRestore(t, append(strings.Fields(hint[1]), "--yes")...)
			for _, master := range l.masters[:2] {
				if len(l.etcdctl(t, master, "get", d.keptKey()).Kvs) != 1 {
					t.Errorf("%s does not have the backup's data", master)
				}
			}
			l.awaitAPI(t, l.masters[:2]...)
		}},
		{name: "one blank master of three", run: func(t *testing.T, l *lab) {
			l.must(t, "renew", "master-2")
			l.diverge(t, d)
			fresh := []string{"restore", backup, "--node", "master-2", "--fresh-hosts"}
			var plan struct {
				FreshHosts, Masters []struct{ Name string }
				Findings            findings
			}
			check(t, json.Unmarshal([]byte(l.etcdRestore(t, append(fresh, "--dry-run", "-o", "json")...).stdout), &plan))
			if len(plan.FreshHosts) != 1 || plan.FreshHosts[0].Name != "master-2" || len(plan.Masters) != 3 || !plan.Findings.has(checks.Quorum, "master-0") {
				t.Errorf("the plan is %+v", plan)
			}
			l.etcdRestore(t, append(fresh, "--yes")...)
			l.assertDataRestored(t, d)
		}},
	})
}
