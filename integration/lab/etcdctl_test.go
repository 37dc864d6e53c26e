//go:build lab

package lab

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"testing"
)

func (l *lab) etcdURL(host string, port int) string {
	if l.flavour == allUnits || l.flavour == debian {
		return fmt.Sprint("http://", addresses[host], ":", port)
	}
	return fmt.Sprint("https://", addresses[host], ":", port)
}

// etcdFlags suit both etcdctl and the product.
func (l *lab) etcdFlags(master string) []string {
	switch l.flavour {
	case allUnits, debian:
		return []string{"--endpoints", l.etcdURL(master, 2379)}
	case kubespray:
		dir := l.path(master, "/etc/ssl/etcd/ssl")
		return []string{"--endpoints", l.etcdURL(master, 2379), "--cacert", dir + "/ca.pem", "--cert", dir + "/admin-" + master + ".pem", "--key", dir + "/admin-" + master + "-key.pem"}
	}
	dir, ca, client := l.path(master, "/etc/kubernetes/pki/etcd"), "/ca.crt", "/healthcheck-client"
	if l.flavour == openShift {
		dir, ca, client = l.path(master, resourcesDir, "etcd-certs"), "/configmaps/etcd-all-bundles/server-ca-bundle.crt", "/secrets/etcd-all-certs/etcd-peer-"+master
	}
	return []string{"--endpoints", l.etcdURL(master, 2379), "--cacert", dir + ca, "--cert", dir + client + ".crt", "--key", dir + client + ".key"}
}

func (l *lab) tryEtcdctl(master string, args ...string) (output, error) {
	command := append([]string{"run", "etcdctl", "--dial-timeout=10s", "--command-timeout=20s"}, l.etcdFlags(master)...)
	return l.try(append(command, args...)...)
}

// etcdReply has the fields that the tests read from `get` and `member list`.
type etcdReply struct {
	Header struct {
		ClusterID uint64 `json:"cluster_id"`
		Revision  int64
	}
	Count   int
	Kvs     []struct{ Key, Value []byte }
	Members []struct {
		ID        uint64
		PeerURLs  []string
		IsLearner bool
	}
}

func (l *lab) etcdctl(t testing.TB, master string, args ...string) etcdReply {
	t.Helper()
	out, err := l.tryEtcdctl(master, append(args, "-w=json")...)
	check(t, err)
	var reply etcdReply
	check(t, json.Unmarshal([]byte(out.stdout), &reply))
	return reply
}

func (l *lab) plainSnapshot(t testing.TB) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "plain.db")
	_, err := l.tryEtcdctl("master-0", "snapshot", "save", path, "--command-timeout=5m")
	check(t, err)
	return path
}
