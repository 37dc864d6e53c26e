package simulation

import (
	"context"
	"fmt"
	"hash/fnv"
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/server/v3/storage/wal/walpb"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/platform/all"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

const tick = 200 * time.Millisecond

// world is one cluster, its client and its operators.
type world struct {
	*installation
	seed uint64
	// latency is the usual round trip to a master.
	latency                  time.Duration
	hasVolumes, hasDataMount bool

	// mu guards the rest, and all that the hosts and sessions hold. Nothing sleeps while it has the lock.
	mu       sync.Mutex
	random   *rand.Rand
	hosts    []*host
	elected  *member
	laggard  *host
	sessions []*session
	// gone names the masters that are off for good, and damaged has the WALs that the disaster has ruined.
	gone    []string
	damaged map[*inode]bool
	// plot is the command that the run is about, and target the master that it replaces.
	plot   string
	target *host
	// hinted is the master that a refusal has told the operators to name.
	hinted []string
	faults
	model
	events []event

	background, rivals sync.WaitGroup
	stop               context.CancelFunc
	turns              sync.Map
}

// installation is a cluster as it was when its backup was taken. The runs with one layout share it.
type installation struct {
	layout
	keys
	files  map[string]files
	backup string
}

var (
	installations   = map[layout]*installation{}
	installationsMu sync.Mutex
)

func install(l layout) (*installation, error) {
	installationsMu.Lock()
	defer installationsMu.Unlock()
	if installations[l] != nil {
		return installations[l], nil
	}
	made := &installation{layout: l, files: map[string]files{}}
	w := newWorld(made, 0)
	made.keys = newKeys(w.hosts)
	w.found()
	w.start()
	defer w.end()
	time.Sleep(10 * time.Second)
	s := w.newSession("backup")
	prepared, err := backup.Prepare(context.Background(), backup.TakeOptions{Stores: []string{must(os.MkdirTemp("", "store"))}, Access: s.access(), Assess: all.Assess, Stall: time.Minute}, s)
	if err != nil {
		return nil, err
	}
	defer prepared.Close()
	if _, err = prepared.Take(context.Background()); err == nil {
		made.backup, installations[l] = prepared.Store, made
	}
	return made, err
}

func newWorld(from *installation, seed uint64) *world {
	w := &world{installation: from, seed: seed, random: rand.New(rand.NewPCG(seed, 1)), damaged: map[*inode]bool{}, model: newModel()}
	w.latency = pick(w.random, 10*time.Millisecond, 40*time.Millisecond, 150*time.Millisecond)
	w.hasVolumes, w.hasDataMount = pick(w.random, true, false), pick(w.random, true, false, false)
	for i := range w.masters {
		w.hosts = append(w.hosts, &host{
			world: w, name: fmt.Sprint("master-", i), address: fmt.Sprint("10.0.0.", i+1), disk: &disk{root: newFolder()}, clockError: time.Duration(w.random.Int64N(int64(time.Second))),
			running: map[staticpods.Component]*task{}, brokenUntil: map[staticpods.Component]time.Time{},
		})
	}
	w.laggard = pick(w.random, w.hosts...)
	return w
}

// found makes the masters' files.
func (w *world) found() {
	first := contents{keys: map[string]*mvccpb.KeyValue{}, revision: 1, index: 1}
	for i, h := range w.hosts {
		first.peers = append(first.peers, peer{ID: uint64(0xa0 + i), Name: h.memberName(), PeerURLs: []string{h.url(peerPort)}})
	}
	objects := w.firstObjects()
	for _, key := range slices.Sorted(maps.Keys(objects)) {
		first.revision++
		first.keys[key] = &mvccpb.KeyValue{Key: []byte(key), Value: objects[key], CreateRevision: first.revision, ModRevision: first.revision, Version: 1}
	}
	for i, h := range w.hosts {
		log := writeAheadLog{file: &inode{}, id: first.peers[i].ID, clusterID: 0xc1, start: &walpb.Snapshot{Index: &first.index, Term: new(uint64(1))}}
		log.writeHeader()
		w.files[h.name] = h.installedFiles()
		w.files[h.name][databaseFile], w.files[h.name][path.Join(h.walDir(), firstWAL)] = must(first.database()), log.file.data
	}
}

func (w *world) start() {
	for _, h := range w.hosts {
		for name, data := range w.files[h.name] {
			h.disk.install(name, data)
		}
		h.boot()
	}
	var ctx context.Context
	ctx, w.stop = context.WithCancel(context.Background())
	w.background.Go(func() {
		for count := 0; ctx.Err() == nil; count++ {
			time.Sleep(tick)
			w.locked(func() { w.tick(count) })
		}
	})
}

func (w *world) tick(count int) {
	for _, h := range w.hosts {
		h.tick()
	}
	w.tickRaft()
	if leader := w.leader(); leader != nil && w.isClientOn {
		w.clientWrites(leader)
	}
	if w.workingAPI() == nil {
		return
	}
	if count%10 == 0 {
		w.renewLeases(w.leader())
	}
	if w.platform == openShift && w.runsAnywhere("kube-controller-manager") && w.runsAnywhere("kube-scheduler") {
		w.runOperators(w.leader())
	}
}

func (w *world) end() {
	w.locked(func() {
		for _, h := range w.hosts {
			h.bootAt = time.Time{}
			h.halt()
		}
	})
	w.stop()
	w.background.Wait()
	time.Sleep(time.Minute) // This lets the clients' timers end.
}

func (w *world) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

func (w *world) runsAnywhere(component string) bool {
	return slices.ContainsFunc(w.hosts, func(h *host) bool { return h.running[staticpods.Component(component)] != nil })
}

// jitter varies a time by the seed, by what it is for, and by how often that has come up. So things happen at different
// instants, and a seed gives the same run whichever goroutine is first.
func (w *world) jitter(usual time.Duration, who, what string) time.Duration {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(who + " " + what))
	counter, _ := w.turns.LoadOrStore(hash.Sum64(), new(atomic.Uint64))
	turn := counter.(*atomic.Uint64).Add(1)
	return usual/2 + time.Duration(rand.NewPCG(w.seed+turn<<32, hash.Sum64()).Uint64()%uint64(usual))
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// event is a line of a run's story. It is formatted only if the run fails.
type event struct {
	at       time.Time
	isDetail bool
	format   string
	values   []any
}

func (w *world) log(format string, values ...any) {
	w.events = append(w.events, event{time.Now(), false, format, values})
}

func (w *world) trace(format string, values ...any) {
	w.events = append(w.events, event{time.Now(), true, format, values})
}

func (w *world) story(withDetails bool) string {
	var text strings.Builder
	for _, e := range w.events {
		if withDetails || !e.isDetail {
			fmt.Fprintf(&text, "%s %s\n", e.at.UTC().Format("04:05.000"), fmt.Sprintf(e.format, e.values...))
		}
	}
	return text.String()
}
