package repair

import (
	"strings"
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

func TestRecoveryDoesNotGoBackToALeftOutMaster(t *testing.T) {
	member := func(id, name string) snapshot.Member {
		return snapshot.Member{ID: id, Name: name, PeerURLs: []string{"https://" + name + ":2380"}}
	}
	made := member("new-a", "a")
	run := runs.New(runs.KindRecover, runs.Spec{Masters: []runs.Master{{Name: made.Name, ID: made.ID, PeerURLs: made.PeerURLs}}}, nil, time.Now())
	run.State, run.Steps = engine.Finished, map[string]engine.Record{runs.StartEtcd + "/a": {}}
	if err := run.StoreSpec(); err != nil {
		t.Fatal(err)
	}
	restored := &cluster.Master{Name: "a", Status: &etcd.Status{ID: made.ID, ClusterID: "new", Revision: 100, Members: []snapshot.Member{made}}}
	leftOut := &cluster.Master{Name: "c", Status: &etcd.Status{
		ID: "old-c", ClusterID: "old", Revision: 900, Members: []snapshot.Member{member("old-a", "a"), member("old-b", "b"), member("old-c", "c")},
	}}
	for _, c := range []struct {
		survivor, dataFrom string
		refused            bool
	}{{"a", "", false}, {"c", "", true}, {"c", "c", false}} {
		j := &job.Job{Facts: &cluster.Facts{Masters: []*cluster.Master{restored, leftOut}, Runs: []engine.Run{run.Run}}, Journals: runs.Journals{*run}}
		if checkSideOf(j, c.survivor, c.dataFrom); j.Refused() != c.refused {
			t.Errorf("%+v finds %+v", c, j.Findings)
		}
	}
}

func TestRefusalWithAQuorumSaysWhyAndWhatToRun(t *testing.T) {
	j := &job.Job{Facts: &cluster.Facts{}}
	refuseWithQuorum(j, "a")
	if len(j.Findings) != 1 {
		t.Fatalf("got the findings %v, want one", j.Findings)
	}
	got := j.Findings[0]
	if got.Check != checks.Quorum || got.Severity != checks.Fault || !strings.Contains(got.Message.Text, "has a quorum") || !strings.Contains(got.Hint.Command, "etcd-restore doctor") {
		t.Errorf("got %+v", got)
	}
}
