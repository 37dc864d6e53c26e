package changelog

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
)

var (
	lagDuration = flag.Duration("lag-duration", 10*time.Minute, "how long BenchmarkLag writes")
	lagRate     = flag.Int("lag-rate", 2000, "BenchmarkLag's writes a second")
)

const allowedLag = time.Second

// trio is an etcd of three members, with fsync and etcd's own timeouts.
type trio struct {
	*clientv3.Client
	members []*server
	urls    []string
}

func startTrio(b *testing.B) *trio {
	t := &trio{}
	var peers []string
	for i := range 3 {
		s := newServer(b, etcdProgram(b, "3.7"))
		t.members, t.urls, peers = append(t.members, s), append(t.urls, s.url), append(peers, fmt.Sprint(i, "=", s.peerURL))
	}
	var starting sync.WaitGroup
	for i, s := range t.members {
		dir := b.TempDir()
		starting.Go(func() {
			s.start(dir, fmt.Sprint("--name=", i), "--initial-advertise-peer-urls="+s.peerURL, "--initial-cluster="+strings.Join(peers, ","),
				"--unsafe-no-fsync=false", "--heartbeat-interval=100", "--election-timeout=1000", "--auto-compaction-retention=30s")
		})
	}
	starting.Wait()
	t.Client = must(clientv3.New(clientv3.Config{Endpoints: t.urls, Logger: zap.NewNop()}))
	b.Cleanup(func() { _ = t.Close() })
	return t
}

// killLeader returns when etcd takes writes again.
func (t *trio) killLeader(b *testing.B) {
	leader := slices.IndexFunc(t.urls, func(url string) bool {
		status := must(t.Status(b.Context(), url))
		return status.Leader == status.Header.MemberId
	})
	t.members[leader].stop()
	for {
		ctx, cancel := context.WithTimeout(b.Context(), 100*time.Millisecond)
		_, err := t.Put(ctx, "elected", "")
		if cancel(); err == nil {
			return
		}
	}
}

// hasSlowWatcher reports whether a member serves a watch from its database, in batches, and no longer as the writes happen.
func hasSlowWatcher(urls ...string) bool {
	return slices.ContainsFunc(urls, func(url string) bool {
		answer, err := http.Get(url + "/metrics")
		if err != nil {
			return false
		}
		defer func() { _ = answer.Body.Close() }()
		text, _ := io.ReadAll(answer.Body)
		return strings.Contains(string(text), "\netcd_debugging_mvcc_slow_watcher_total 1")
	})
}

// writeSteadily returns when each revision was acknowledged. One write in ten has a lease, as events do.
func (t *trio) writeSteadily(ctx context.Context) map[int64]time.Time {
	acknowledged := map[int64]time.Time{}
	var mu sync.Mutex
	var writers sync.WaitGroup
	var lease clientv3.LeaseID
	slots := make(chan struct{}, 256)
	for i, began := 0, time.Now(); time.Since(began) < *lagDuration; i++ {
		time.Sleep(time.Until(began.Add(time.Duration(i) * time.Second / time.Duration(*lagRate))))
		slots <- struct{}{}
		writers.Go(func() {
			defer func() { <-slots }()
			ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
			defer cancel()
			if i%1000 == 0 {
				if granted, err := t.Grant(ctx, 3600); err == nil {
					mu.Lock()
					lease = granted.ID
					mu.Unlock()
				}
			}
			var options []clientv3.OpOption
			if i%10 == 0 {
				mu.Lock()
				options = append(options, clientv3.WithLease(lease))
				mu.Unlock()
			}
			key, _ := object(i % 20_000)
			_, value := object(i)
			if answer, err := t.Put(ctx, key, value, options...); err == nil {
				now := time.Now()
				mu.Lock()
				acknowledged[answer.Header.Revision] = now
				mu.Unlock()
			}
		})
	}
	writers.Wait()
	return acknowledged
}

// arrival is when a segment got its last write, and when it got its name, which is after its fsync.
type arrival struct {
	after, last   int64
	until, stored time.Time
}

// noteArrivals must be called as the follower runs, since that merges its segments.
func (o *operator) noteArrivals(arrivals map[string]arrival) {
	for _, path := range o.segments() {
		if _, known := arrivals[path]; known {
			continue
		}
		var a arrival
		var until int64
		must(fmt.Sscanf(filepath.Base(path), "%d-%d-%d", &a.after, &a.last, &until))
		a.until, a.stored = time.UnixMicro(until), time.Unix(must(os.Stat(path)).Sys().(*syscall.Stat_t).Ctim.Unix())
		arrivals[path] = a
	}
}

// BenchmarkLag writes at a steady rate, kills the leader halfway, and finds the write that took longest to reach the store.
func BenchmarkLag(b *testing.B) {
	t, o := startTrio(b), newOperator(b)
	must(t.Put(b.Context(), "first", ""))
	f := o.follow("--endpoints", strings.Join(t.urls, ","), "--max-lag", allowedLag.String(), "--base-every", (*lagDuration / 3).String())
	o.await(1, 0)

	arrivals, began := map[string]arrival{}, time.Now()
	var killed, elected time.Time
	var slowSeconds int
	var helpers sync.WaitGroup
	helpers.Go(func() {
		time.Sleep(*lagDuration / 2)
		killed = time.Now()
		t.killLeader(b)
		elected = time.Now()
	})
	helpers.Go(func() {
		for ; time.Since(began) < *lagDuration; time.Sleep(time.Second) {
			if o.noteArrivals(arrivals); hasSlowWatcher(t.urls...) {
				slowSeconds++
			}
		}
	})
	acknowledged := t.writeSteadily(b.Context())
	helpers.Wait()
	bases := len(o.await(1, must(t.Get(b.Context(), "any")).Header.Revision).Backups)
	f.stop()
	o.noteArrivals(arrivals)

	var lags []time.Duration
	var inElection time.Duration
	for _, a := range arrivals {
		var first time.Time
		for revision := a.after + 1; revision <= a.last; revision++ {
			switch written, isOurs := acknowledged[revision]; {
			case !isOurs:
			case written.After(killed) && written.Before(elected):
				inElection = max(inElection, a.stored.Sub(written))
			default:
				if lags = append(lags, a.stored.Sub(written)); first.IsZero() {
					first = written
				}
			}
		}
		if !first.IsZero() && a.stored.Sub(first) > allowedLag {
			fmt.Printf("late      at %.1f s: %.2f s until the segment had its last write, and %.2f s more until it was stored\n",
				first.Sub(began).Seconds(), a.until.Sub(first).Seconds(), a.stored.Sub(a.until).Seconds())
		}
	}
	slices.Sort(lags)
	rate, slowest := float64(len(acknowledged))/lagDuration.Seconds(), lags[len(lags)-1]
	fmt.Printf("load      %.0f writes a second for %s, with %d bases; etcd had a slow watcher in %d samples, one a second\n", rate, *lagDuration, bases, slowSeconds)
	fmt.Printf("election  from %.1f s, for %.1f s; its slowest write was in the store after %.2f s\n", killed.Sub(began).Seconds(), elected.Sub(killed).Seconds(), inElection.Seconds())
	fmt.Printf("lag       median %.2f s, 99.9%% %.2f s, slowest %.2f s\n", lags[len(lags)/2].Seconds(), lags[len(lags)*999/1000].Seconds(), slowest.Seconds())
	if slowest > allowedLag || rate < 0.98*float64(*lagRate) {
		b.Error("a target is missed")
	}
}
