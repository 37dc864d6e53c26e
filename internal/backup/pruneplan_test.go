package backup

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/changelog"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/signature"
	"github.com/etcd-restore/etcd-restore/internal/store"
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

func TestALogWithNoGoodSignatureLosesOnlyUnsignedSegments(t *testing.T) {
	s := newSchedule(t, day)
	var backups []*Manifest
	for i := range int64(5) {
		backups = append(backups, s.take(100, atRevision(10+10*i)))
	}
	segments := s.follow(backups...)
	// No signature of this one can be checked, so it may be real.
	signed := strings.TrimSuffix(segments[0], ".seg") + ".signed.seg"
	must(0, os.Rename(segments[0], signed))
	must(0, s.tryPrune(PruneOptions{Policy: Policy{Log: 30 * time.Minute}}))
	for file, stays := range map[string]bool{signed: true, segments[1]: false, segments[3]: true} {
		if _, err := os.Stat(file); (err == nil) != stays {
			t.Errorf("%s should stay: %t; got %v", file, stays, err)
		}
	}
}

func TestAnArchivedSignedLogIsTrimmedOnlyByATrustedBackup(t *testing.T) {
	for state, wantTrimmed := range map[signature.State]bool{signature.Trusted: true, signature.Untrusted: false} {
		s := newSchedule(t, day)
		for _, file := range s.follow(s.take(100, atRevision(10)), s.take(100, atRevision(20)), s.take(100, atRevision(30))) {
			must(0, os.Rename(file, strings.TrimSuffix(file, ".seg")+".signed.seg"))
		}
		s.take(100, atRevision(40))
		entries := s.list()
		for i := range entries {
			entries[i].Signature.State = state
		}
		p := planner{PruneOptions: PruneOptions{Policy: Policy{Log: 30 * time.Minute}}, now: time.Now(), report: progress.Silent{}}
		p.log = must(changelog.Read(t.Context(), archivedLog(t, s.dir), signature.Trust{}, p.report))
		if trim := p.judgeLog(t.Context(), entries, p.Policy.judge(entries)); (trim.Segments() > 0) != wantTrimmed {
			t.Errorf("with %s backups, %d segments go", state, trim.Segments())
		}
	}
}

// archivedLog serves a folder as an S3 bucket whose segments are in Glacier.
func archivedLog(t *testing.T, dir string) store.Path {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch prefix := r.URL.Query().Get("prefix"); {
		case r.URL.Query().Has("list-type"):
			text := "<ListBucketResult><IsTruncated>false</IsTruncated>"
			children, _ := os.ReadDir(filepath.Join(dir, prefix))
			for _, child := range children {
				if child.IsDir() {
					text += "<CommonPrefixes><Prefix>" + prefix + child.Name() + "/</Prefix></CommonPrefixes>"
				} else {
					text += "<Contents><Key>" + prefix + child.Name() + "</Key><Size>1</Size><LastModified>" + changelog.Time(time.Now()) + "</LastModified><StorageClass>GLACIER</StorageClass></Contents>"
				}
			}
			_, _ = fmt.Fprint(w, text, "</ListBucketResult>")
		case strings.HasSuffix(r.URL.Path, ".seg"):
			http.Error(w, "<Error><Code>InvalidObjectState</Code></Error>", http.StatusForbidden)
		default:
			http.StripPrefix("/bucket", http.FileServer(http.Dir(dir))).ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "secret", "AWS_EC2_METADATA_DISABLED": "true", "AWS_PROFILE": "",
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	} {
		t.Setenv(name, value)
	}
	return must(store.Parse(t.Context(), "s3://bucket?use_path_style=true&region=us-east-1&endpoint="+server.URL, store.Options{}))
}
