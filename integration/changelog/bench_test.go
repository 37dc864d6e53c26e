package changelog

import (
	"context"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"runtime/metrics"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/changelog"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

const (
	baseBytes      = 345e6
	revisions      = 130_000
	maxReplayRatio = 0.20
	maxReplayHeap  = 300e6
	maxLag         = 5 * time.Second
)

// object is 1.8 KB that compress about sixfold.
func object(i int) (key, value string) {
	noise := make([]byte, 270)
	must(rand.NewChaCha8([32]byte{byte(i), byte(i >> 8), byte(i >> 16)}).Read(noise))
	return fmt.Sprintf("/registry/pods/namespace-%d/pod-%d", i%500, i%150_000), base64.StdEncoding.EncodeToString(noise) + strings.Repeat("image: registry/app\n", 72)
}

// flood writes as fast as etcd takes it, one put for each revision.
func flood(s *server, from, to int, each func(revision int64)) {
	var next atomic.Int64
	var writers sync.WaitGroup
	for range 32 {
		writers.Go(func() {
			for i := from + int(next.Add(1)) - 1; i < to; i = from + int(next.Add(1)) - 1 {
				each(s.put(object(i)))
			}
		})
	}
	writers.Wait()
}

// BenchmarkReplay records a flood of writes, and then takes a store to a data directory in two ways.
func BenchmarkReplay(b *testing.B) {
	s, o, ctx := startServer(b, "3.7"), newOperator(b), b.Context()
	filled := 0
	for must(s.Status(ctx, s.url)).DbSize < baseBytes {
		var ops []clientv3.Op
		for range 100 {
			ops, filled = append(ops, clientv3.OpPut(object(filled))), filled+1
		}
		must(s.Txn(ctx).Then(ops...).Commit())
	}
	f := o.follow("--endpoints", s.url, "--max-lag", maxLag.String(), "--base-after", "1GiB")
	base := o.await(1, 0).Backups[0].Location

	var acknowledged sync.Map
	began, first := time.Now(), s.revision()
	flood(s, filled, filled+revisions, func(revision int64) { acknowledged.Store(revision, time.Now()) })
	rate := revisions / time.Since(began).Seconds()
	o.await(1, first+revisions)
	f.stop()
	var lag time.Duration
	for _, path := range o.segments() {
		var after, last int64
		must(fmt.Sscanf(filepath.Base(path), "%d-%d", &after, &last))
		if written, isOurs := acknowledged.Load(after + 1); isOurs && last > after {
			lag = max(lag, must(os.Stat(path)).ModTime().Sub(written.(time.Time)))
		}
	}
	fmt.Printf("follow    %.0f writes a second; the slowest was in the store after %.1f s; %.1f s on a CPU\n",
		rate, lag.Seconds(), (f.cmd.ProcessState.UserTime() + f.cmd.ProcessState.SystemTime()).Seconds())
	s.stop()
	acknowledged.Clear()

	var ours, theirs []float64
	var heap float64
	for range 3 {
		theirs = append(theirs, timed(func() {
			plain := b.TempDir() + "/snapshot.db"
			must(0, snapshot.Unwrap(ctx, must(os.Open(base+"/snapshot.db.zst")), "", plain))
			s.restore(plain)
			for i := range revisions {
				must(s.Txn(ctx).Then(clientv3.OpPut(object(filled + i))).Commit())
			}
			s.stop()
		}))
		stop := watchHeap(ctx, &heap)
		ours = append(ours, timed(func() {
			opened := must(backup.Open(ctx, backup.OpenOptions{Location: o.store, At: changelog.Target{Latest: true}}, progress.Silent{}))
			defer opened.Close()
			if opened.File.Info().Revision != first+revisions {
				b.Fatalf("got %+v", opened.File.Info())
			}
			must(opened.File.Build(ctx, b.TempDir(), snapshot.Cluster{Token: "bench", Revision: 1e9, Members: []snapshot.Member{{Name: "one", PeerURLs: []string{advertised}}}}))
		}))
		stop()
	}
	median := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[1] }
	ratio := median(ours) / median(theirs)
	fmt.Printf("replay    %.1f s, and %.1f s through etcd: %.2f; %.0f MB of heap\n", median(ours), median(theirs), ratio, heap/1e6)
	if ratio > maxReplayRatio || heap > maxReplayHeap || lag > maxLag {
		b.Error("a target is missed")
	}
}

// BenchmarkReplayAfterAnOutage writes ten times what a follower may hold while its store is out.
func BenchmarkReplayAfterAnOutage(b *testing.B) {
	s, o := startServer(b, "3.7"), newOperator(b)
	f := o.follow("--endpoints", s.url, "--base-after", "10GiB")
	o.await(1, 0)
	fixStore, noise, source := o.breakStore(f), make([]byte, 100_000), rand.NewChaCha8([32]byte{})
	var last int64
	for i := range 6400 {
		must(source.Read(noise))
		last = s.put(fmt.Sprint("key", i%10), string(noise))
	}
	fixStore()
	o.await(1, last)
	status := must(os.ReadFile(fmt.Sprintf("/proc/%d/status", f.cmd.Process.Pid)))
	peak := 1024 * must(strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s+(\d+)`).FindSubmatch(status)[1]), 64))
	o.wantReaches(s.all(last), last, "--at", "latest")
	if fmt.Printf("outage    640 MB were written, and the follower took %.0f MB at most\n", peak/1e6); peak > maxReplayHeap {
		b.Error("that is too much")
	}
}

func timed(work func()) float64 {
	began := time.Now()
	work()
	return time.Since(began).Seconds()
}

// watchHeap counts garbage too.
func watchHeap(ctx context.Context, peak *float64) (stop func()) {
	runtime.GC()
	ctx, cancel := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
			metrics.Read(sample)
			*peak = max(*peak, float64(sample[0].Value.Uint64()))
		}
	})
	return func() { cancel(); watcher.Wait() }
}
