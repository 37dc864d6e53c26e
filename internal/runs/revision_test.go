package runs

import (
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

var trueTime = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func firstMembers(count int) (members []snapshot.Member) {
	for i := range count {
		members = append(members, snapshot.Member{ID: fmt.Sprint(i), Name: fmt.Sprint("master-", i)})
	}
	return members
}

func emptyMaster(i int) *cluster.Master {
	return &cluster.Master{Name: fmt.Sprint("master-", i), CAs: []string{"ca"}, Disk: cluster.Disk{Clock: trueTime}}
}

func stoppedMaster(i, members int, revision int64) *cluster.Master {
	m := emptyMaster(i)
	m.Stored = &cluster.Stored{Members: firstMembers(members), Revision: revision}
	return m
}

func servingMaster(i, members int, revision int64, uid string) *cluster.Master {
	m := emptyMaster(i)
	m.Status = &etcd.Status{ID: fmt.Sprint(i), Quorum: true, Members: firstMembers(members), Revision: revision, ClusterUID: uid}
	return m
}

func TestNextRevision(t *testing.T) {
	const day = 24 * time.Hour
	byClock := trueTime.UnixMicro()
	ours, foreign := &kube.Identity{UID: "uid", CAFingerprint: "ca"}, &kube.Identity{UID: "other", CAFingerprint: "other"}
	started := func(revision int64) Journals {
		return Journals{{Run: engine.Run{Steps: map[string]engine.Record{StartEtcd + "/master-0": {}}}, Spec: Spec{Revision: revision}}}
	}
	fast := emptyMaster(1)
	fast.Disk.Clock = trueTime.Add(200 * day)
	remembering := emptyMaster(0)
	pod, err := staticpods.Parse("etcd.yaml", fmt.Appendf(nil, `{"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [{"name": "etcd"}]},
		"metadata": {"name": "etcd", "namespace": "kube-system", "annotations": {%q: "%d"}}}`, RevisionAnnotation, 2*byClock))
	if err != nil {
		t.Fatal(err)
	}
	remembering.Pods = map[staticpods.Component]staticpods.Manifest{staticpods.Etcd: pod}

	type masters = []*cluster.Master
	for name, c := range map[string]struct {
		masters  masters
		journals Journals
		backup   *kube.Identity
		want     int64
	}{
		"a quorum serves":                   {masters{servingMaster(0, 3, 900, "uid"), emptyMaster(1)}, nil, ours, 900 + RevisionMargin},
		"a majority's data is on disk":      {masters{stoppedMaster(0, 3, 800), stoppedMaster(1, 3, 900), emptyMaster(2)}, nil, ours, 900 + RevisionMargin},
		"a lone master's data is on disk":   {masters{stoppedMaster(0, 1, 900)}, nil, ours, 900 + RevisionMargin},
		"the backup is another cluster's":   {masters{servingMaster(0, 1, 50, "uid")}, nil, foreign, 500 + RevisionMargin},
		"a restored cluster serves":         {masters{servingMaster(0, 1, 7001, "uid")}, started(7000), nil, 7001 + RevisionMargin},
		"only a minority's data is left":    {masters{stoppedMaster(0, 3, 900), emptyMaster(1), emptyMaster(2)}, nil, ours, byClock},
		"all data is gone":                  {masters{emptyMaster(0)}, started(7000), ours, byClock},
		"an emptied master serves":          {masters{servingMaster(0, 1, 900, "new")}, nil, ours, byClock},
		"an emptied master is stopped":      {masters{stoppedMaster(0, 1, 900), emptyMaster(1)}, nil, ours, byClock},
		"the data is behind the backup":     {masters{servingMaster(0, 1, 400, "uid")}, nil, ours, byClock},
		"the data is behind an earlier run": {masters{servingMaster(0, 1, 900, "uid")}, started(7000), nil, byClock},
		"one of three clocks is fast":       {masters{emptyMaster(0), fast, emptyMaster(2)}, nil, ours, byClock},
		"only a manifest remembers":         {masters{remembering}, nil, ours, 2*byClock + RevisionMargin},
	} {
		evidence := RevisionEvidence{Facts: &cluster.Facts{Masters: c.masters}, Journals: c.journals, Source: 500, Backup: c.backup}
		for _, laptop := range []time.Duration{0, 200 * day, -200 * day} {
			if got, _ := evidence.Next(trueTime.Add(laptop)); got != c.want {
				t.Errorf("%s, with this machine %s ahead: the revision is %d, want %d", name, laptop, got, c.want)
			}
		}
	}
	if got := mastersClock(&cluster.Facts{Masters: masters{fast, emptyMaster(0)}}, trueTime.Add(time.Minute)); !got.Equal(trueTime) {
		t.Errorf("of two clocks, the one at %s was taken", got)
	}
}

func TestNextRevisionIsAboveAllThatIsKnown(t *testing.T) {
	revision := rapid.Int64Range(0, 2*trueTime.UnixMicro())
	rapid.Check(t, func(t *rapid.T) {
		stored, journalled, source := revision.Draw(t, "stored"), revision.Draw(t, "journalled"), revision.Draw(t, "source")
		facts := &cluster.Facts{Masters: []*cluster.Master{stoppedMaster(0, rapid.IntRange(1, 3).Draw(t, "members"), stored)}}
		got, _ := RevisionEvidence{Facts: facts, Journals: Journals{{Spec: Spec{Revision: journalled}}}, Source: source}.Next(trueTime)
		if got < max(stored, journalled, source)+RevisionMargin {
			t.Fatalf("the revision is %d", got)
		}
	})
}
