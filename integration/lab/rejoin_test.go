//go:build lab

package lab

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// TestReinstalledFirstMaster does each step of doctor's hint as it is printed.
func TestReinstalledFirstMaster(t *testing.T) {
	if !*slowToo {
		t.Skip("make soak runs this")
	}
	l, through := startLab(t, kubeadm, 3, "3.6"), []string{"--node", "master-1"}
	l.shell(t, "master-0", "kubeadm init phase bootstrap-token --config /etc/lab/kubeadm.yaml") // A whole kubeadm init does this.
	d := l.seed(t)
	clusterUID := l.kubectl(t, "get", "namespace", "kube-system", "-o", "jsonpath={.metadata.uid}")
	l.must(t, "renew", "master-0")
	hint := l.diagnosed(t, through, "fault static-pods master-0: reinstall")
	step := func(pattern string) string {
		t.Helper()
		match := regexp.MustCompile(`(?m)^\d\. ` + pattern + `$`).FindStringSubmatch(hint)
		if match == nil {
			t.Fatalf("no step is like %q in:\n%s", pattern, hint)
		}
		return match[1]
	}
	l.follow(t, step(`remove the host's old member: (.*)`))
	for file := range strings.FieldsSeq(step(`copy these files from master-1 to the same paths on master-0: (.*)`)) {
		check(t, os.MkdirAll(filepath.Dir(l.path("master-0", file)), 0o700))
		check(t, os.WriteFile(l.path("master-0", file), []byte(readFile(t, l.path("master-1", file))), 0o600))
	}
	// kubeadm refuses the name of a Node that is Ready. A real reinstall takes longer than that lasts.
	l.kubectl(t, server("master-1"), "wait", "--for=condition=Ready=Unknown", "--timeout=2m", "--request-timeout=2m", "node/master-0")
	join := l.must(t, "run", "ssh", "master-1", step(`print a join command, on master-1: (.*)`))
	// The lab's nodes lack what kubeadm looks for in a real machine, such as systemd.
	t.Log(l.shell(t, "master-0", join+" "+step(`run the printed command as root on master-0, and add (.*)`)+" --ignore-preflight-errors=all"))

	l.awaitAPI(t, l.masters...)
	l.assertMembers(t)
	if len(l.etcdctl(t, "master-0", "get", d.keptKey()).Kvs) != 1 {
		t.Error("master-0 lacks the cluster's data")
	}
	l.kubectl(t, server("master-0"), "get", "secret", d.kept)
	if got := l.kubectl(t, server("master-0"), "get", "namespace", "kube-system", "-o", "jsonpath={.metadata.uid}"); got != clusterUID {
		t.Errorf("master-0 serves the cluster %s, not %s", got, clusterUID)
	}
	l.diagnosed(t, through, "fault manifests master-0: no manifest for keepalived")
}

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
