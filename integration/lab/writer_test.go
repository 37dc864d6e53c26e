//go:build lab

package lab

import (
	"bufio"
	"encoding/json"
	"strings"
	"testing"
)

// The loop ends at the first write that fails, which is when etcd is killed.
const writeLoop = `prefix=$1; shift
for ((i = 0; ; i++)); do reply=$(etcdctl --dial-timeout=3s --command-timeout=3s "$@" put "$prefix$i" x -w json) || exit; echo "$prefix$i $reply"; done`

func (d *data) writerPrefix() string { return "/lab/" + d.lost + "/" }

// startWriter writes straight to etcd, as a client that bypasses the API does. The result stops it,
// and returns the keys that the cluster as it is now has acknowledged.
func (l *lab) startWriter(t testing.TB, d *data) func() []string {
	t.Helper()
	cmd := l.command(t.Context(), append([]string{"run", "bash", "-c", writeLoop, "writer", d.writerPrefix()}, l.etcdFlags("master-1")...)...)
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	clusterID, first, done := d.clusterID, make(chan struct{}), make(chan []string, 1)
	go func() {
		var keys []string
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			key, text, _ := strings.Cut(lines.Text(), " ")
			var reply etcdReply
			if json.Unmarshal([]byte(text), &reply) == nil && reply.Header.ClusterID == clusterID {
				if keys = append(keys, key); len(keys) == 1 {
					close(first)
				}
			}
		}
		_ = cmd.Wait()
		done <- keys
	}()
	select {
	case <-first:
	case <-done:
		t.Fatal("etcd acknowledged no write")
	}
	return func() []string {
		_ = cmd.Process.Kill()
		return <-done
	}
}

// assertDataAsBefore wants all that the cluster held and acknowledged before a restore, on every member.
func (l *lab) assertDataAsBefore(t testing.TB, d *data, acknowledged []string) {
	t.Helper()
	l.awaitAPI(t, l.masters...)
	clusterID := l.etcdctl(t, "master-0", "get", "any").Header.ClusterID
	for _, master := range l.masters {
		if len(l.etcdctl(t, master, "get", d.keptKey()).Kvs) != 0 || len(l.etcdctl(t, master, "get", d.lostKey()).Kvs) != 1 {
			t.Errorf("%s does not hold the data from before the restore", master)
		}
		written := l.etcdctl(t, master, "get", "--prefix", d.writerPrefix())
		if written.Header.ClusterID != clusterID || written.Header.Revision < d.revision {
			t.Errorf("%s is at %+v; want cluster %d at revision %d or more", master, written.Header, clusterID, d.revision)
		}
		present := map[string]bool{}
		for _, kv := range written.Kvs {
			present[string(kv.Key)] = true
		}
		for _, key := range acknowledged {
			if !present[key] {
				t.Errorf("%s has lost the acknowledged write %s", master, key)
			}
		}
	}
	t.Logf("%d acknowledged writes were checked", len(acknowledged))
	l.assertMembers(t)
	l.kubectl(t, "get", "configmap", d.lost)
}
