//go:build lab

package lab

import (
	"regexp"
	"strings"
	"testing"
)

// TestLeftOutMajority brings the masters back as the result says, and then as it says not to.
func TestLeftOutMajority(t *testing.T) {
	if !*slowToo {
		t.Skip("make soak runs this")
	}
	l := startLab(t, kubeadm, 3, "3.6")
	d := l.seed(t)
	backup := l.backup(t)
	leaveOut := func() output {
		t.Helper()
		// A follower might miss the last write, and the others would then rightly count as ahead.
		for _, master := range l.masters[1:] {
			_, _ = l.tryEtcdctl(master, "move-leader", l.memberID(t, "master-0")) // Only the leader agrees.
		}
		l.must(t, "halt", "master-1")
		l.must(t, "halt", "master-2")
		return l.etcdRestore(t, "restore", backup, "--node", "master-0", "--without", "master-1,master-2", "--waive", "fenced", "--yes")
	}
	bringBack := regexp.MustCompile(`Keep master-1, master-2 powered off.*`).FindString(leaveOut().stdout)
	for _, master := range l.masters[1:] {
		l.must(t, "boot", master)
		l.diagnosed(t, nil, "fault not-a-member "+master)
		l.follow(t, strings.ReplaceAll(bringBack, "replace-member master-1", "replace-member "+master))
	}
	l.assertMembers(t)

	leaveOut()
	l.must(t, "boot", "master-1")
	l.must(t, "boot", "master-2")
	l.awaitAPI(t, "master-1")
	l.insist(t, server("master-1"), "create", "configmap", d.lost)
	choice := l.diagnosed(t, nil, "fault split-brain master-1: two clusters take writes")
	for _, master := range l.masters[:2] {
		l.refused(t, []string{"replace-member", master, "--node", "master-0", "--yes"}, "fault lost-writes "+master)
	}
	l.follow(t, regexp.MustCompile(`to keep the data of master-1.*`).FindString(choice))
	l.assertMembers(t)
	l.kubectl(t, server("master-0"), "get", "configmap", d.lost)
}
