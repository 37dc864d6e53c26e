//go:build lab

package lab

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"
)

// data tells a backup's contents from what came later.
type data struct {
	kept   string // A Secret that only the backup has.
	lost   string // A ConfigMap that only the cluster has.
	prefix string

	// What the cluster last served.
	clusterID uint64
	revision  int64
}

func (d *data) keptKey() string { return d.prefix + "/secrets/default/" + d.kept }
func (d *data) lostKey() string { return d.prefix + "/configmaps/default/" + d.lost }

// seed writes what a backup taken next must hold.
func (l *lab) seed(t testing.TB) *data {
	t.Helper()
	d := &data{kept: uniqueName("kept"), lost: uniqueName("lost"), prefix: "/registry"}
	if l.flavour == openShift {
		d.prefix = "/kubernetes.io"
	}
	l.apply(t, fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: %[1]s}, stringData: {word: %[1]s}}", d.kept))
	return d
}

// diverge makes the cluster differ from the backup in both directions.
func (l *lab) diverge(t testing.TB, d *data) {
	t.Helper()
	l.kubectl(t, "delete", "secret", d.kept)
	l.kubectl(t, "create", "configmap", d.lost)
	reply := l.etcdctl(t, l.masters[0], "get", d.lostKey())
	if len(reply.Kvs) != 1 {
		t.Fatalf("etcd does not have %s, which was just made", d.lostKey())
	}
	d.clusterID, d.revision = reply.Header.ClusterID, reply.Header.Revision
}

func (l *lab) assertDataRestored(t testing.TB, d *data) {
	t.Helper()
	clusterID := l.etcdctl(t, l.masters[0], "get", d.keptKey()).Header.ClusterID
	if clusterID == d.clusterID {
		t.Errorf("the cluster ID is still %x", clusterID)
	}
	for _, master := range l.masters {
		kept := l.etcdctl(t, master, "get", d.keptKey())
		if len(kept.Kvs) != 1 {
			t.Fatalf("%s: %s is not back", master, d.keptKey())
		}
		if !bytes.HasPrefix(kept.Kvs[0].Value, []byte("k8s:enc:aes")) {
			t.Errorf("%s: the Secret is not encrypted at rest", master)
		}
		if len(l.etcdctl(t, master, "get", d.lostKey()).Kvs) != 0 {
			t.Errorf("%s: %s is still there", master, d.lostKey())
		}
		if kept.Header.ClusterID != clusterID {
			t.Errorf("%s is in cluster %x and the first master in %x", master, kept.Header.ClusterID, clusterID)
		}
		if kept.Header.Revision <= d.revision {
			t.Errorf("%s: the revision went from %d to %d", master, d.revision, kept.Header.Revision)
		}
		out, _ := l.tryEtcdctl(master, "get", d.keptKey(), "--keys-only", fmt.Sprint("--rev=", d.revision))
		if !strings.Contains(out.stderr, "has been compacted") {
			t.Errorf("%s: revision %d, served before the restore, is not compacted: %+v", master, d.revision, out)
		}
	}
	l.assertMembers(t)

	l.awaitAPI(t, l.masters...) // haproxy takes a moment to notice them.
	word := l.kubectl(t, "get", "secret", d.kept, "-o=jsonpath={.data.word}")
	if want := base64.StdEncoding.EncodeToString([]byte(d.kept)); word != want {
		t.Errorf("the Secret reads %q at the virtual address, want %q", word, want)
	}
}

func (l *lab) assertMembers(t testing.TB) {
	t.Helper()
	var got, want []string
	for _, member := range l.etcdctl(t, l.masters[0], "member", "list").Members {
		got = append(got, member.PeerURLs...)
	}
	for _, master := range l.masters {
		want = append(want, l.etcdURL(master, 2380))
	}
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		t.Errorf("etcd's members are %v, want %v", got, want)
	}
}
