package backup

import (
	"os"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/store"
)

func encrypted(m *Manifest) { m.Format, m.Recipients = encryptedFormat, []string{"age1"} }

func TestNothingIsDeletedForADamagedBackup(t *testing.T) {
	wrongDigest := func(m *Manifest) { m.Snapshot.Plain.SHA256 = "0" }
	suspect := func(m *Manifest) { m.Lasting, m.Suspect = nil, []string{"no quorum"} }
	for name, c := range map[string]struct {
		all, newest []trait
		changed     bool
	}{
		"a changed byte":         {changed: true},
		"encrypted, with no key": {all: []trait{encrypted}, changed: true},
		"a changed manifest":     {newest: []trait{wrongDigest}},
		"all are suspect":        {all: []trait{suspect}, changed: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSchedule(t, day)
			first, second, damaged := s.take(100, c.all...), s.take(100, c.all...), s.take(100, append(c.all, c.newest...)...)
			if c.changed {
				changeOneByte(s.snapshotOf(damaged))
			}
			for _, dryRun := range []bool{true, false} {
				err := s.tryPrune(PruneOptions{Policy: Policy{Last: 1}, DryRun: dryRun})
				if err == nil || outcome.Of(err).Code != outcome.Refused || !strings.Contains(err.Error(), damaged.ID) {
					t.Errorf("got %v", err)
				}
			}
			s.wantOnly(first, second, damaged)
			// This is what the hint says to do.
			next := s.take(100, c.all...)
			s.keepLast(1)
			s.wantOnly(next)
		})
	}
}

func TestADamagedBackupFromBeforeALossIsReplaced(t *testing.T) {
	s := newSchedule(t, day)
	oldest, valid, damaged := s.take(1000), s.take(1000), s.take(1000)
	s.take(600)
	changeOneByte(s.snapshotOf(damaged))
	for range 2 {
		if s.keepLast(1); !s.has(valid) || s.has(oldest) {
			t.Fatalf("the valid backup before it stays: %t; the oldest: %t", s.has(valid), s.has(oldest))
		}
	}
}

func TestADamagedBackupPushesNoSuspectOneOut(t *testing.T) {
	s := newSchedule(t, day)
	s.take(1000)
	suspect, cut := s.take(100), s.take(100)
	must(0, os.Truncate(s.snapshotOf(cut), 1))
	if s.keepLast(1); !s.has(suspect) {
		t.Error("the only valid backup of the latest data is gone")
	}
}

func TestACopyThatReadsBackDamagedIsNotReportedAsStored(t *testing.T) {
	s := newSchedule(t, day)
	earlier, m := s.take(100), s.take(100)
	changeOneByte(s.snapshotOf(m))
	p := &Prepared{facts: &cluster.Facts{}, options: TakeOptions{Policy: Policy{Last: 1}}, targets: []target{{path: store.Local(s.dir)}}, report: progress.Silent{}}
	taken := Taken{Entry: s.entry(m), Copies: []Copy{{Location: s.entry(m).Location}}}
	if err := p.prune(t.Context(), &taken); err == nil || outcome.Of(err).Code != outcome.Failed || taken.Good() || taken.Copies[0].Error == "" {
		t.Errorf("got %v, and the copies %+v", err, taken.Copies)
	}
	s.wantOnly(earlier, m)
}
