package runs

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

func TestLeftOutMastersAreNotJudgedByTheOtherClustersRevision(t *testing.T) {
	list := func(prefix string, names ...string) (members []snapshot.Member) {
		for _, name := range names {
			members = append(members, snapshot.Member{ID: prefix + name, Name: name, PeerURLs: []string{"https://" + name + ":2380"}})
		}
		return members
	}
	recovery := func(restored ...string) []engine.Run {
		s := Spec{Source: Source{Revision: 500}}
		for _, member := range list("new-", restored...) {
			s.Masters = append(s.Masters, Master{Name: member.Name, ID: member.ID, PeerURLs: member.PeerURLs})
		}
		text, err := json.Marshal(s)
		if err != nil {
			t.Fatal(err)
		}
		return []engine.Run{{ID: "1", Kind: KindRecover, State: engine.Finished, Spec: text, Steps: map[string]engine.Record{StartEtcd + "/a": {}}}}
	}
	for _, c := range []struct {
		name     string
		runs     []engine.Run
		revision int64
		quorum   bool
		want     string
	}{
		{"a minority", recovery("a", "b"), 900, false, ""},
		{"a majority that has not moved", recovery("a"), 500, false, ""},
		{"a majority that has", recovery("a"), 501, false, "has reached revision 501"},
		{"a majority that serves", recovery("a"), 500, true, "takes writes"},
		{"no run on record", nil, 500, false, "no recorded run"},
	} {
		for _, restoredAt := range []int64{100, 10_000_000} {
			restored := &cluster.Master{Name: "a", Status: &etcd.Status{ID: "new-a", ClusterID: "new", Quorum: true, Revision: restoredAt, Members: list("new-", "a")}}
			old := &cluster.Master{Name: "c", Status: &etcd.Status{ID: "old-c", ClusterID: "old", Quorum: c.quorum, Revision: c.revision, Members: list("old-", "a", "b", "c")}}
			if got := OwnWrites(old, cluster.Group{restored}, c.runs); !strings.Contains(got, c.want) || c.want == "" && got != "" {
				t.Errorf("%s, beside a cluster at %d: got %q, want %q", c.name, restoredAt, got, c.want)
			}
			if first := Groups([]*cluster.Master{old, restored}, c.runs)[0][0]; c.runs != nil && first != restored {
				t.Errorf("%s, beside a cluster at %d: the left-out side comes first", c.name, restoredAt)
			}
		}
	}
}
