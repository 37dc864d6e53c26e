package backup

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/outcome"
)

func atRevision(revision int64) trait {
	return func(m *Manifest) { m.Etcd.Revision, m.Etcd.Mark = revision, "mark" }
}

// follow writes an encrypted log with one segment from each backup to the next, and returns the segments' files.
func (s *schedule) follow(backups ...*Manifest) (files []string) {
	lineage := filepath.Join(s.dir, "log", "one")
	must(0, os.MkdirAll(filepath.Join(lineage, "hour"), 0o700))
	text := fmt.Appendf(nil, `{"format":1,"id":"one","started":%q,"cluster":"uid","etcdClusterID":"1"}`, backups[0].Created.Format(time.RFC3339Nano))
	must(0, os.WriteFile(filepath.Join(lineage, "lineage.json"), text, 0o600))
	for i, m := range backups[1:] {
		after, last := backups[i].Etcd.Revision, m.Etcd.Revision
		header := fmt.Appendf(nil, `{"format":1,"lineage":"one","after":%d,"afterMark":"mark","last":%d,"lastMark":"mark","until":%q,"encrypted":true}`+"\n",
			after, last, m.Created.Format(time.RFC3339Nano))
		sum := sha256.Sum256(header)
		files = append(files, filepath.Join(lineage, "hour", fmt.Sprintf("%d-%d-%d-w.seg", after, last, m.Created.UnixMicro())))
		must(0, os.WriteFile(files[i], append(header, sum[:]...), 0o600))
	}
	return files
}

func TestTheChangeLogIsNotCutBackToADamagedBase(t *testing.T) {
	for _, damaged := range []bool{false, true} {
		s := newSchedule(t, day)
		first, second, base, last := s.take(100, atRevision(10)), s.take(100, atRevision(20)), s.take(100, atRevision(30)), s.take(100, atRevision(40))
		segments := s.follow(first, second, base, last)
		if damaged {
			changeOneByte(s.snapshotOf(base))
		}
		must(0, s.tryPrune(PruneOptions{Policy: Policy{Log: 30 * time.Minute}}))
		// The first segment ends at the second backup's revision, and so has its mark.
		if _, err := os.Stat(segments[0]); (err == nil) != damaged {
			t.Errorf("the base is damaged: %t; the log from the backup before it: %v", damaged, err)
		}
	}
}

func TestAnIncompleteBackupIsReadBackBehindASuspectOne(t *testing.T) {
	incomplete := func(m *Manifest) { m.Incomplete = true }
	s := newSchedule(t, day)
	valid, damaged, suspect := s.take(1000, incomplete), s.take(1000, incomplete), s.take(1000, incomplete, uncounted, func(m *Manifest) { m.Suspect = []string{"no quorum"} })
	changeOneByte(s.snapshotOf(damaged))
	if err := s.tryPrune(PruneOptions{Policy: Policy{Last: 1}}); err == nil || outcome.Of(err).Code != outcome.Refused {
		t.Errorf("got %v", err)
	}
	s.wantOnly(valid, damaged, suspect)
}
