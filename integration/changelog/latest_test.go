package changelog

import (
	"os"
	"strings"
	"testing"
	"time"
)

func TestLatestIsABackupThatIsNewerThanTheLog(t *testing.T) {
	s, o, f := followed(t)
	logEnd, _ := step(s, o, 1)
	f.stop()
	newer := s.put("step", "after the log")
	o.run(0, "backup", "--endpoints", s.url, "--to", o.store)
	l := o.list()
	o.wantReaches(s.all(newer), newer, "--at", "latest")
	o.wantReplayed(logEnd, o.extraction("--at", "latest", "--lineage", l.Ranges[0].Lineage)...)
	o.says(3, o.extraction("--at", time.Now().Format(time.RFC3339Nano)), "before it", l.Backups[0].Location)

	// A damaged backup must not send the operator back to older data in silence.
	snapshot := l.Backups[0].Location + "/snapshot.db.zst"
	must(0, os.Rename(snapshot, snapshot+".aside"))
	_, refusal := o.run(3, o.extraction("--at", "latest")...)
	_, offered, _ := strings.Cut(refusal, "use it with: etcd-restore ")
	o.wantReplayed(logEnd, strings.Fields(offered)...)
	must(0, os.Rename(snapshot+".aside", snapshot))

	must(0, os.RemoveAll(o.store+"/log"))
	o.wantReaches(s.all(newer), newer, "--at", "latest")
}
