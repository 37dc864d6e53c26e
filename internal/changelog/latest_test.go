package changelog

import (
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/progress"
)

func TestWhetherABackupIsNewerThanTheChangeLog(t *testing.T) {
	s := newScribe(t)
	s.write(1*minute, 9*minute) // 11 to 19
	log := s.read(t)
	restored := func(b Base) Base { b.EtcdClusterID = "restored"; return b }
	rewound := func(b Base) Base { b.Mark = "another"; return b }
	for name, c := range map[string]struct {
		backup Base
		want   string
	}{
		"taken after the follower stopped":       {s.backup(27*minute, 30), "backup"},
		"taken before it stopped":                {s.backup(5*minute, 14), "log"},
		"by a slightly slow clock":               {s.backup(8*minute+halfPast, 20), "backup"},
		"by a fast clock, and in the log":        {s.backup(fast, 14), "log"},
		"dated in the future, and past the log":  {s.backup(100*time.Hour, 30), "backup"},
		"of an idle etcd":                        {s.backup(27*minute, 19), "backup"},
		"after a restore":                        {restored(s.backup(27*minute, 1e9)), "backup"},
		"before a restore":                       {restored(s.backup(-time.Hour, 1e9)), "log"},
		"before a restore, dated in the future":  {restored(s.backup(100*time.Hour, 5)), "log"},
		"after a restore with stock tools":       {rewound(s.backup(27*minute, 14)), "backup"},
		"before a restore with stock tools":      {s.backup(-time.Hour, 30), "log"},
		"with writes that the log went on after": {s.backup(5*minute, 30), "refused"},
	} {
		end, err := log.Latest(t.Context(), s.bases, append([]Base{c.backup}, s.bases...), Target{Latest: true}, nil, progress.Silent{})
		got := "log"
		if err != nil {
			got = "refused"
		} else if len(end.Newer) > 0 {
			got = "backup"
		}
		if got != c.want || end.Target.Revision != 19 {
			t.Errorf("%s: got %s (%+v, %v)", name, got, end, err)
		}
	}
}

func TestAGoodBackupBeatsASuspectLineage(t *testing.T) {
	s := newScribe(t)
	s.write(1*minute, 2*minute)
	s.bases[0].Suspect = true
	bases := append(s.bases, s.backup(-time.Hour, 500))
	end, err := s.read(t).Latest(t.Context(), bases, bases, Target{Latest: true}, nil, progress.Silent{})
	if err != nil || !end.Target.Latest || len(end.Newer) != 2 {
		t.Errorf("got %+v, %v", end, err)
	}
}
