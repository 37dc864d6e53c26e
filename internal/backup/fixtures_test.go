package backup

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/signature"
	"github.com/etcd-restore/etcd-restore/internal/store"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

func digestOf(content []byte) Digest {
	d := newDigester()
	must(d.Write(content))
	return d.digest()
}

// schedule is a folder of backups whose manifests are made as a backup makes them, around a few made-up bytes.
type schedule struct {
	t   *testing.T
	dir string
	// clock is the time of the last backup. The next is an hour later.
	clock time.Time
	// signer is nil for unsigned backups.
	signer *signature.Signer
	trust  signature.Trust
}

func newSchedule(t *testing.T, ago time.Duration) *schedule {
	return &schedule{t: t, dir: t.TempDir(), clock: time.Now().Add(-ago).UTC().Truncate(time.Millisecond)}
}

// trait changes a manifest before it is compared with the store's.
type trait func(*Manifest)

func onMasters(names ...string) trait {
	return func(m *Manifest) {
		m.Etcd.Members = nil
		for _, name := range names {
			m.Etcd.Members = append(m.Etcd.Members, snapshot.Member{Name: name, PeerURLs: []string{"https://" + name + ".example:2380"}})
		}
	}
}

func inEtcd(id string) trait { return func(m *Manifest) { m.Etcd.ClusterID = id } }

func dated(t time.Time) trait {
	return func(m *Manifest) { m.ID, m.Created = newID(t), t.UTC().Truncate(time.Millisecond) }
}

func withEvents(n int64) trait { return func(m *Manifest) { m.Etcd.Keys += n } }

// uncounted is a manifest of a release that counted only keys, and knew a cluster only by its data.
func uncounted(m *Manifest) { m.Lasting, m.ControlPlane = nil, ControlPlane{} }

func (s *schedule) take(objects int64, traits ...trait) *Manifest {
	s.clock = s.clock.Add(time.Hour)
	plain := []byte("made up")
	packed := must(zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))).EncodeAll(plain, nil)
	m := &Manifest{
		Format: plainFormat, Cluster: kube.Identity{UID: "uid", CAFingerprint: "ca"}, ControlPlane: ControlPlane{CAs: []string{"ca"}, EtcdCA: "etcd-ca"},
		Etcd: Etcd{ClusterID: "1", Keys: objects}, Lasting: &Lasting{Count: objects}, Snapshot: Payload{digestOf(packed), digestOf(plain)},
	}
	for _, change := range append([]trait{dated(s.clock), onMasters("a", "b", "c")}, traits...) {
		change(m)
	}
	if m.Lasting != nil {
		m.Suspect = m.placeAmong(s.list())
	}
	folder := filepath.Join(s.dir, m.ID)
	must(0, errors.Join(os.Mkdir(folder, 0o700), os.WriteFile(s.snapshotOf(m), packed, 0o600), os.WriteFile(filepath.Join(folder, manifestFile), must(json.Marshal(m)), 0o600)))
	if s.signer != nil {
		must(0, os.WriteFile(filepath.Join(folder, signatureFile), must(s.signer.Sign(signature.Manifest, must(json.Marshal(m)))), 0o600))
	}
	return m
}

func (s *schedule) snapshotOf(m *Manifest) string {
	return filepath.Join(s.dir, m.ID, m.named(snapshotFile))
}

func (s *schedule) list() []Entry {
	return must(List(s.t.Context(), store.Local(s.dir), s.trust, progress.Silent{}))
}

func (s *schedule) entry(m *Manifest) Entry {
	entries := s.list()
	return entries[slices.IndexFunc(entries, func(e Entry) bool { return e.ID == m.ID })]
}

func (s *schedule) tryPrune(o PruneOptions) error {
	_, err := Prune(s.t.Context(), store.Local(s.dir), o, progress.Silent{})
	return err
}

func (s *schedule) keepLast(n int) {
	must(0, s.tryPrune(PruneOptions{Policy: Policy{Last: n}, Trust: s.trust, signer: s.signer}))
}

// choice is the ID of the backup that the store stands for, or why there is none.
func (s *schedule) choice(cluster string) string {
	chosen, err := newest(must(OfCluster(s.list(), cluster)), store.Local(s.dir), progress.Silent{})
	if err != nil {
		return err.Error()
	}
	return chosen.ID
}

func (s *schedule) has(m *Manifest) bool {
	_, err := os.Stat(s.snapshotOf(m))
	return err == nil
}

// wantOnly judges by the folders that are left.
func (s *schedule) wantOnly(manifests ...*Manifest) {
	s.t.Helper()
	var got, want []string
	for _, folder := range must(os.ReadDir(s.dir)) {
		got = append(got, folder.Name())
	}
	for _, m := range manifests {
		want = append(want, m.ID)
	}
	if slices.Sort(want); !slices.Equal(got, want) {
		s.t.Errorf("the store holds %v; want %v", got, want)
	}
}

func changeOneByte(path string) {
	content := must(os.ReadFile(path))
	content[len(content)/2] ^= 1
	must(0, os.WriteFile(path, content, 0o600))
}
