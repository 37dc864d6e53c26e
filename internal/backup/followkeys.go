package backup

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// keyLookInterval keeps a value that no master has the key for from causing a survey at every write.
const keyLookInterval = 15 * time.Second

// watchedKeys are the masters' keys for encryption at rest, as a follower last read them.
type watchedKeys struct {
	mu   sync.Mutex
	ring kube.Keyring
	// read is false until a master's files have been read. Without them no base could hold a key.
	read bool
	// doubted is true once a value was recorded that the keys do not decrypt. grown is true until the follower has been told of a new key.
	doubted, grown bool
	// partial is true while a master lacks its API server's manifest, which names the keys. A pod cannot see a parked one.
	partial bool
	looked  time.Time
}

func (w *watchedKeys) learn(facts *cluster.Facts) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(facts.Masters) == 0 {
		return
	}
	ring := facts.Keyring()
	partial := slices.ContainsFunc(facts.Masters, func(m *cluster.Master) bool {
		return m.Role == cluster.Stacked && m.Has(staticpods.Etcd) && !m.Has(staticpods.APIServer)
	})
	w.grown = w.grown || w.read && !containsAll(w.ring.IDs(), ring.IDs()) || w.partial && !partial
	w.ring, w.read, w.partial = ring, true, partial
}

func (w *watchedKeys) areAmong(ids []string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return containsAll(ids, w.ring.IDs())
}

func containsAll(list, wanted []string) bool {
	return !slices.ContainsFunc(wanted, func(item string) bool { return !slices.Contains(list, item) })
}

func (w *watchedKeys) takeDoubt() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.doubted && !w.partial || time.Since(w.looked) < keyLookInterval {
		return false
	}
	w.doubted, w.looked = false, time.Now()
	return true
}

func (w *watchedKeys) takeGrowth() (grown bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	grown, w.grown = w.grown, false
	return grown
}

// Notice implements changelog.Cluster. It tries the key, since a key's name can stay while its secret changes.
func (f *Followed) Notice(key, value []byte) {
	if sealed, isSealed := kube.ParseSealed(string(key), value); isSealed && f.isSealedByMasters(string(key)) {
		f.keys.mu.Lock()
		defer f.keys.mu.Unlock()
		f.keys.doubted = f.keys.doubted || f.keys.read && f.keys.ring.Opens(sealed) != nil
	}
}

// isSealedByMasters leaves out OpenShift's own API servers and other clusters in the same etcd, whose keys no master's file has.
func (f *Followed) isSealedByMasters(key string) bool {
	if live := f.live.Load(); live != nil && live.prefix() != "" {
		return live.prefix().Holds(key)
	}
	return !kube.OpenShiftOwnPrefix.Holds(key)
}

// HasNewKey implements changelog.Cluster. It reads the masters only after a value that their known keys do not decrypt,
// or while a run has their manifests parked.
func (f *Followed) HasNewKey(ctx context.Context) bool {
	if f.keys.takeDoubt() {
		facts := cluster.Survey(ctx, f.options.Access, cluster.ForBackup, cluster.Past{Members: f.live.Load().Etcd.Members})
		defer facts.Close()
		f.keys.learn(facts)
		if len(facts.Masters) == 0 {
			f.keys.mu.Lock()
			f.keys.doubted = true
			f.keys.mu.Unlock()
		}
	}
	if !f.keys.takeGrowth() {
		return false
	}
	f.report.Note("The masters have a key for encryption at rest or a manifest that the newest base lacks, so the store needs a new base backup")
	return true
}
