package changelog

import (
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/signature"
	"github.com/etcd-restore/etcd-restore/internal/store"
)

type keylessCluster struct{ Cluster }

func (keylessCluster) Signer() *signature.Signer { return nil }

func TestALateTTLWaitsForASegmentThatAReplayReads(t *testing.T) {
	f := NewFollower(keylessCluster{}, Options{MaxLag: 10 * time.Millisecond}, progress.Silent{})
	r := f.newRecorder(&Lineage{ID: "one", path: store.Local(t.TempDir())}, position{revision: 10}, time.Now(), time.Now())
	write := func() {
		r.revision++
		revision := numbered(r.revision)
		revision.Seen = r.clock
		r.records = revision.appendTo(r.records)
		must(0, r.closeSegment())
	}
	answer := make(chan struct{})
	r.leases.lookUp(7, func(int64) int64 { <-answer; return 10 })
	write()
	close(answer)
	r.options.MaxLag = time.Minute
	must(0, r.closeSegment())
	write()

	last := f.outbox.waiting[2]
	s, _ := parseSegmentName(last.path.Base())
	s.of = &origin{lineage: "one"}
	if c := must(unpack(s, last.content)); c.Leases[7] != 10 {
		t.Errorf("the segment with the next write has the TTLs %v", c.Leases)
	}
}
