//go:build lab

package lab

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

// awaitLog waits until the last of that many ranges has every write so far.
func (l *lab) awaitLog(t testing.TB, store string, ranges int, through string) {
	t.Helper()
	revision := l.etcdctl(t, through, "get", "any").Header.Revision
	eventually(t, "the change log", func() error {
		var listing struct {
			Ranges []struct{ To struct{ Revision int64 } }
		}
		out, err := l.try("run", l.product, "list", store, "-o", "json")
		if err == nil && (json.Unmarshal([]byte(out.stdout), &listing) != nil || len(listing.Ranges) != ranges || listing.Ranges[ranges-1].To.Revision < revision) {
			err = fmt.Errorf("want %d ranges up to revision %d; got %+v", ranges, revision, listing)
		}
		return err
	})
}

func restoreToBeforeAMistake(t *testing.T, l *lab) {
	component := "deploy/follow"
	if l.flavour == kubespray {
		component = "deploy/kubespray/follow"
	}
	store, flags := l.deploy(t, `components: [`+component+`]
patches: [{target: {kind: CronJob}, patch: '[{"op": "add", "path": "/spec/suspend", "value": true}]'}]`)
	defer func() {
		out, _ := l.try("run", "sh", "-c", `cat "$0"/*/var/log/pods/etcd-restore_*/follow/*.log`, l.dir)
		t.Logf("the follower's log:\n%s", out.stdout)
	}()
	l.awaitField(t, "etcd-restore", "deployment/etcd-follow", "{.status.readyReplicas}", "1")

	// No backup has any of this.
	d := l.seed(t)
	l.kubectl(t, "create", "namespace", "doomed")
	l.must(t, "run", "sh", "-ec", `for i in 1 2 3 4 5; do kubectl create -n doomed configmap written-$i; done; kubectl delete namespace doomed`)
	l.diverge(t, d)
	l.awaitLog(t, store, 1, "master-0")

	found := l.etcdRestore(t, append([]string{"history", store, "namespace", "doomed"}, flags...)...).stdout
	match := regexp.MustCompile(`(?s)created.*deleting.*deleted.*--revision (\d+)`).FindStringSubmatch(found)
	if match == nil {
		t.Fatal("history names no revision")
	}
	before := l.etcdctl(t, "master-0", "get", "--prefix", "/registry/configmaps/", "--rev", match[1]).Kvs
	l.restore(t, store, d, append(flags, "--revision", match[1])...)
	after := l.etcdctl(t, "master-0", "get", "--prefix", "/registry/configmaps/").Kvs
	if fmt.Sprint(after) != fmt.Sprint(before) {
		t.Errorf("etcd has %d ConfigMaps, which are not the %d that it had", len(after), len(before))
	}
	l.wantField(t, "", "namespace/doomed", phase, "Active")
	l.kubectl(t, "get", "-n", "doomed", "configmap/written-5")

	l.awaitLog(t, store, 2, "master-0")
	l.etcdRestore(t, append([]string{"verify", store}, flags...)...)
	eventually(t, "a base with the keys for its Secrets", func() error {
		_, err := l.try(slices.Concat([]string{"run", l.product, "get", store, "secret", d.kept, "-o", "yaml"}, flags)...)
		return err
	})
	l.kubectl(t, "delete", "-n", "etcd-restore", "deployment/etcd-follow", "cronjob/etcd-backup")
}

func followerLosesItsMember(t *testing.T, l *lab) {
	store := l.record(t).store

	// Each master goes in turn, so one of them is the follower's, and one the leader.
	for i, master := range l.masters {
		other := l.masters[(i+1)%len(l.masters)]
		l.must(t, "halt", master)
		eventually(t, "a write", func() error { _, err := l.tryEtcdctl(other, "put", "/lab/without/"+master, "x"); return err })
		began := time.Now()
		l.awaitLog(t, store, 1, other)
		t.Logf("without %s, the log had caught up after %s", master, time.Since(began).Round(time.Second))
		l.must(t, "boot", master)
		l.awaitAPI(t, master)
	}
	l.etcdRestore(t, "verify", store)
	extracted := t.TempDir()
	l.etcdRestore(t, "extract", store, "--at", "latest", "--to", extracted)
	if data := readFile(t, extracted+"/snapshot.db"); slices.ContainsFunc(l.masters, func(master string) bool { return !strings.Contains(data, "/lab/without/"+master) }) {
		t.Error("a write is missing")
	}
	l.settle(t)
}
