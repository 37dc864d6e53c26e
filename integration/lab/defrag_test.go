//go:build lab

package lab

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

func TestDefrag(t *testing.T) {
	if !*slowToo {
		t.Skip("make soak runs this")
	}
	startLab(t, kubeadm, 3, "3.6").play(t, []scenario{
		{name: "under a writer", run: defragUnderAWriter},
		{name: "NOSPACE", run: defragEndsNoSpace},
	})
}

func (l *lab) database(t testing.TB, master string) os.FileInfo {
	t.Helper()
	info, err := os.Stat(l.path(master, dataDir, "member/snap/db"))
	check(t, err)
	return info
}

func (l *lab) etcdLeader(t testing.TB) string {
	t.Helper()
	for _, master := range l.masters {
		out, err := l.tryEtcdctl(master, "endpoint", "status", "-w=json")
		check(t, err)
		var statuses []struct {
			Status struct {
				Header struct {
					MemberID uint64 `json:"member_id"`
				}
				Leader uint64
			}
		}
		check(t, json.Unmarshal([]byte(out.stdout), &statuses))
		if status := statuses[0].Status; status.Leader == status.Header.MemberID {
			return master
		}
	}
	t.Fatal("no member leads")
	return ""
}

func defragUnderAWriter(t *testing.T, l *lab) {
	d := l.seed(t)
	l.diverge(t, d)
	leader, before := l.etcdLeader(t), map[string]os.FileInfo{}
	for _, master := range l.masters {
		before[master] = l.database(t, master)
	}
	stop := l.startWriter(t, d)
	out := l.etcdRestore(t, "defrag", "--node", "master-0", "--compact", "--yes", "-o", "json")
	l.assertDataAsBefore(t, d, stop())
	for _, master := range l.masters {
		if os.SameFile(before[master], l.database(t, master)) {
			t.Errorf("%s has its old database file", master)
		}
	}
	var got struct {
		Result struct{ Defragmented []struct{ Name string } }
	}
	check(t, json.Unmarshal([]byte(out.stdout), &got))
	if last := slices.IndexFunc(got.Result.Defragmented, func(m struct{ Name string }) bool { return m.Name == leader }); last != 2 || l.etcdLeader(t) == leader {
		t.Errorf("want %s to go last, and to lead no more: %+v", leader, got.Result)
	}
}

// defragEndsNoSpace gives one member a smaller quota than the others, and runs the command on another master.
func defragEndsNoSpace(t *testing.T, l *lab) {
	const quota, program = 16 << 20, "/var/tmp/etcd-restore"
	l.edit(t, "master-1", manifestDir+"/etcd.yaml", "- --name=", fmt.Sprintf("- --quota-backend-bytes=%d\n    - --name=", quota))
	eventually(t, "the new quota", func() error {
		out, err := l.tryEtcdctl("master-1", "endpoint", "status", "-w=json")
		if err == nil && !strings.Contains(out.stdout, fmt.Sprint(`"dbSizeQuota":`, quota)) {
			err = fmt.Errorf("the status is %s", out.stdout)
		}
		return err
	})
	churn := `for i in {1..100}; do etcdctl "$@" put /lab/churn <"$0" || exit 0; done; exit 1`
	l.must(t, append([]string{"run", "bash", "-c", churn, writeTemp(t, strings.Repeat("x", 500_000))}, l.etcdFlags("master-1")...)...)
	l.assertEtcdRefusesWrites(t, "master-0")
	if hint := l.diagnosed(t, nil, "fault alarm master-1: NOSPACE"); !strings.Contains(hint, "etcd-restore defrag ") {
		t.Errorf("the hint is %q", hint)
	}

	check(t, os.WriteFile(l.path("master-2", program), []byte(readFile(t, l.product)), 0o700))
	l.must(t, "node", "master-2", program, "defrag", "--local", "--compact", "--yes")
	for _, master := range l.masters {
		l.etcdctl(t, master, "put", "/lab/probe", master)
	}
	l.awaitAPI(t, l.masters...)
	l.kubectl(t, "create", "configmap", "after-the-alarm")
}
