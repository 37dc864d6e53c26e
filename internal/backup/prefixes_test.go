package backup

import (
	"strings"
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

func under(hour int, uid string, lasting int64, prefixes ...kube.Prefix) *Manifest {
	return &Manifest{
		Created: time.Date(2026, 3, 1, hour, 0, 0, 0, time.UTC), Cluster: kube.Identity{UID: uid}, Prefixes: prefixes,
		Etcd: Etcd{ClusterID: "e1", Keys: 1000}, Lasting: &Lasting{Count: lasting},
	}
}

func TestABackupFromBeforePrefixesWereReadStaysInItsCluster(t *testing.T) {
	old, taken := under(1, "", 1000), under(2, "blue", 100, "/clusters/blue")
	if suspect := taken.placeAmong([]Entry{{Manifest: old}}); len(suspect) > 0 {
		t.Errorf("the counts were compared: %v", suspect)
	}
	entries := []Entry{{Manifest: taken}, {Manifest: under(1, "", 1000)}}
	if identify(entries); entries[1].ClusterID() != "blue" || !entries[1].goesWith(entries[0]) {
		t.Errorf("the old backup is of the cluster %s", entries[1].ClusterID())
	}
}

func TestTheLossOfOneClusterInASharedEtcdIsSuspect(t *testing.T) {
	for lost, taken := range map[string]*Manifest{"/green": under(2, "blue", 990, "/blue"), "/blue": under(2, "green", 990, "/green")} {
		if suspect := taken.placeAmong([]Entry{{Manifest: under(1, "blue", 1000, "/blue", "/green")}}); len(suspect) != 1 || !strings.Contains(suspect[0], lost) {
			t.Errorf("without %s: got %q", lost, suspect)
		}
	}
}

func TestEtcdsWithNoKubernetesAreToldApartByTheirMembers(t *testing.T) {
	member := func(name, peerURL string) []snapshot.Member {
		return []snapshot.Member{{Name: name, PeerURLs: []string{peerURL}}}
	}
	for _, c := range []struct {
		first, second []snapshot.Member
		want          string
	}{
		{member("db1", "http://localhost:2380"), member("db1", "http://localhost:2380"), "e1"},
		{member("db1", "http://10.0.0.1:2380"), member("db1", "http://10.0.0.2:2380"), "e2"},
		{member("default", "http://localhost:2380"), member("default", "http://localhost:2380"), "e2"},
	} {
		entries := []Entry{{Manifest: &Manifest{Etcd: Etcd{ClusterID: "e2", Members: c.second}}}, {Manifest: &Manifest{Etcd: Etcd{ClusterID: "e1", Members: c.first}}}}
		if identify(entries); entries[0].ClusterID() != c.want {
			t.Errorf("after %v, a backup of %v is of the cluster %s", c.first, c.second, entries[0].ClusterID())
		}
	}
}
