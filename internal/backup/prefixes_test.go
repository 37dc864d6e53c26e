package backup

import (
	"strings"
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/kube"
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
