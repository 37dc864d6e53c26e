package scenarios

import (
	"bytes"
	"os"
	"testing"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
)

// One value rots on one master after it was staged. Its member is healthy all the same.
func TestMembersThatDisagreeNeverServeTheAPI(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 2})
	n := s.Nodes[1]
	point := s.pointAt(after, "stage", s.restoreArgs()...)
	w := s.watch(point, false, func() {
		for _, file := range s.glob(n, "/var/lib/etcd-restore/data/*/new/member/snap/db") {
			db, _ := os.ReadFile(file)
			_ = os.WriteFile(file, bytes.ReplaceAll(db, []byte("early"), []byte("eerie")), 0o600)
		}
	})
	s.wantFailedAt(s.json(1, s.restoreArgs()...), "agree:", "master-0", "master-1", "different data")
	w.end()
	s.wantData(s.original)
}

// The old data is back under etcd, as if the restore had gone to a place that etcd does not read.
func TestMemberOnOtherDataIsNoticed(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1})
	n := s.Nodes[0]
	point := s.pointAt(after, "swap", s.restoreArgs()...)
	w := s.watch(point, false, func() {
		_ = os.RemoveAll(n.MemberDir())
		_ = os.CopyFS(n.MemberDir(), os.DirFS(s.glob(n, "/var/lib/etcd-restore/data/*/old/member")[0]))
	})
	s.wantText(s.json(1, s.restoreArgs()...).Error.Message, "staged data")
	w.end()
	s.wantData(s.original)
}
