package changelog

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/seal"
	"github.com/etcd-restore/etcd-restore/internal/signature"
	"github.com/etcd-restore/etcd-restore/internal/store"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// scribe writes a lineage as followers with wrong clocks would have. Its times are durations after its origin.
type scribe struct {
	dir     string
	origin  time.Time
	lineage Lineage
	writer  string
	// fast is the follower's error, and storeFast the store's.
	fast, storeFast time.Duration
	revision        int64
	clock           time.Time
	// resumed goes into the next segment.
	resumed time.Time
	bases   []Base
	// signer may be nil.
	signer *signature.Signer
}

// newScribe starts a log two days ago, with a base at revision 10.
func newScribe(t *testing.T) *scribe {
	s := &scribe{dir: t.TempDir(), origin: time.Now().UTC().Add(-48 * time.Hour).Truncate(time.Second), revision: 10}
	s.begin("one", 0)
	return s
}

func (s *scribe) time(at time.Duration) time.Time { return s.origin.Add(at) }

func (s *scribe) begin(id string, at time.Duration) {
	s.clock, s.writer = s.time(at+s.fast), id
	s.lineage = Lineage{Format: format, ID: id, Started: s.clock, EtcdClusterID: "etcd", Revision: s.revision, Previous: s.lineage.ID}
	if s.lineage.Previous != "" {
		s.lineage.PreviousRevision = s.revision
	}
	s.file(lineageFile, must(json.Marshal(s.lineage)), at)
	s.bases = append(s.bases, s.backup(at+s.fast, s.revision))
	s.seal(at, s.clock, nil)
}

func (s *scribe) backup(at time.Duration, revision int64) Base {
	created := s.time(at)
	return Base{Signed: s.signer != nil, Location: fmt.Sprint("backup-", at), Created: created, Future: inFuture(created), EtcdClusterID: "etcd", Revision: revision, Mark: numbered(revision).mark()}
}

func numbered(revision int64) Revision {
	return Revision{Number: revision, Writes: []Write{{Record: fmt.Append(nil, revision)}}}
}

// restart is this release's: it goes on by its own clock, and says that it was away.
func (s *scribe) restart(at, fast time.Duration) {
	s.fast, s.writer = fast, randomName()
	s.resumed = s.time(at + fast)
	s.seal(at, earlier(s.clock, s.resumed), nil)
	s.resumed = s.time(at + fast)
	s.idle(at + time.Second)
}

// restartOld is an earlier release's, whose times never go back.
func (s *scribe) restartOld(at, fast time.Duration) {
	s.fast, s.writer = fast, randomName()
	s.seal(at, s.clock, nil)
	if s.time(at + fast).After(s.clock) {
		s.idle(at)
	}
}

func (s *scribe) idle(at time.Duration) { s.seal(at, s.time(at+s.fast), nil) }

// write makes one write a minute from one time up to another, each in a segment of its own.
func (s *scribe) write(from, to time.Duration) {
	for at := from; at <= to; at += time.Minute {
		r := numbered(s.revision + 1)
		r.Seen = later(s.time(at+s.fast), s.clock.Add(time.Microsecond))
		s.seal(at, later(r.Seen, s.time(at+s.fast+time.Second)), &r)
	}
}

func (s *scribe) seal(at time.Duration, until time.Time, r *Revision) {
	h := header{Lineage: s.lineage.ID, After: s.revision, AfterMark: numbered(s.revision).mark(), Since: s.clock, Until: until, Complete: until, Resumed: s.resumed}
	var records []byte
	if r != nil {
		records, s.revision = r.appendTo(nil), r.Number
	}
	h.Last, h.LastMark = s.revision, numbered(s.revision).mark()
	if s.signer != nil {
		h.Writer, h.LineageSHA256 = s.writer, sumOf(must(json.Marshal(s.lineage)))
	}
	name := Segment{After: h.After, Last: h.Last, Until: until, writer: s.writer, signed: s.signer != nil}.name()
	s.file(filepath.Join(until.Format(hourFolder), name), must(pack(h, records, seal.Recipients{}, s.signer)), at)
	s.clock, s.resumed = until, time.Time{}
}

func (s *scribe) file(name string, content []byte, at time.Duration) {
	path, stored := filepath.Join(s.dir, logFolder, s.lineage.ID, name), s.time(at+s.storeFast+2*time.Second)
	must(0, os.MkdirAll(filepath.Dir(path), 0o700))
	must(0, os.WriteFile(path, content, 0o600))
	must(0, os.Chtimes(path, stored, stored))
}

func (s *scribe) read(t *testing.T) Log {
	return must(Read(t.Context(), store.Local(s.dir), signature.Trust{}, progress.Silent{}))
}
