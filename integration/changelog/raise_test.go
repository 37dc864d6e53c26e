package changelog

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"filippo.io/age"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// raise returns the snapshot of extract --raise-revision, and the revision that the command gave for it.
func (o *operator) raise(flags ...any) (snapshot string, revision int64) {
	o.t.Helper()
	args := o.extraction(append(flags, "--raise-revision")...)
	revision = o.json(0, args...).Revision
	return args[3] + "/snapshot.db", revision
}

// wantRaised checks what a client sees on a restored server, if it saw the revision seen before the restore.
func (s *server) wantRaised(revision, seen int64, want *clientv3.GetResponse) {
	s.t.Helper()
	if got := s.revision(); got != revision || got <= seen {
		s.t.Fatalf("etcd is at revision %d; extract gave %d, and clients have seen %d", got, revision, seen)
	}
	wantSame(s.t, revision, s.all(0), want)
	ctx, cancel := context.WithTimeout(s.t.Context(), hangTimeout)
	defer cancel()
	if r := <-s.Watch(ctx, "", clientv3.WithPrefix(), clientv3.WithRev(seen+1)); !errors.Is(r.Err(), rpctypes.ErrCompacted) {
		s.t.Errorf("an old watch got %+v", r)
	}
	watch := s.Watch(ctx, "", clientv3.WithPrefix(), clientv3.WithRev(revision+1))
	if got := s.put("new", "1"); got != revision+1 {
		s.t.Errorf("a write got the revision %d, after %d", got, revision)
	}
	if r := <-watch; len(r.Events) != 1 || string(r.Events[0].Kv.Key) != "new" {
		s.t.Errorf("a new watch got %+v", r)
	}
}

func digests(dir string) map[string][sha256.Size]byte {
	files := map[string][sha256.Size]byte{}
	must(0, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[path] = sha256.Sum256(must(os.ReadFile(path)))
		}
		return err
	}))
	return files
}

func TestRaisedRevisionSurvivesAStockRestore(t *testing.T) {
	for _, version := range []string{"3.5", "3.6"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			s, o := startServer(t, version), newOperator(t)
			for i := range 30 {
				s.put(fmt.Sprint("key-", i%20), fmt.Sprint(i))
			}
			must(s.Put(t.Context(), "leased", "1", clientv3.WithLease(must(s.Grant(t.Context(), 3600)).ID)))
			must(s.Delete(t.Context(), "key-7"))
			want := s.all(0)
			o.run(0, "backup", "--endpoints", s.url, "--to", o.store)
			stored, seen := digests(o.store), s.put("lost", "1")

			// The second restore is from the same backup, which knows nothing of the first.
			for range 2 {
				snapshot, revision := o.raise()
				dir := t.TempDir() + "/data"
				restore := exec.Command(filepath.Join(filepath.Dir(s.program), "etcdutl"), "snapshot", "restore", snapshot, "--data-dir", dir,
					"--name", "one", "--initial-cluster", "one="+advertised, "--initial-advertise-peer-urls", advertised)
				if out, err := restore.CombinedOutput(); err != nil {
					t.Fatalf("etcdutl: %v\n%s", err, out)
				}
				// k3s and RKE2 start etcd, stop it and start it again before they serve.
				s.stop()
				s.start(dir).stop()
				s.start(dir).wantRaised(revision, seen, want)
				seen = s.revision()
			}
			if !maps.Equal(digests(o.store), stored) {
				t.Error("the store changed")
			}
		})
	}
}

func TestRaisedRevisionAtAPointInAnEncryptedLog(t *testing.T) {
	key, identity := must(age.GenerateX25519Identity()), t.TempDir()+"/key.txt"
	must(0, os.WriteFile(identity, []byte(key.String()), 0o600))
	s, o, f := followed(t, "--recipient", key.Recipient().String())
	point := s.put("step", "1")
	want, seen := s.all(point), s.put("step", "2")
	o.await(1, seen)
	f.stop()

	plan := o.extraction("--raise-revision", "--dry-run", "-i", identity)
	o.says(0, plan, "New revision", "one restore only")
	if written := digests(plan[3]); len(written) > 0 {
		t.Errorf("a dry run wrote %v", written)
	}
	snapshot, revision := o.raise("--revision", point, "-i", identity)
	s.restore(snapshot).wantRaised(revision, seen, want)
}
