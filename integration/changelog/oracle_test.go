package changelog

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

var (
	seed   = flag.Uint64("seed", 1, "for the oracle's writes")
	rounds = flag.Int("rounds", 4, "how often the oracle kills the follower, and how many revisions it then compares")
)

// workload writes at random, and remembers each lease's TTL.
type workload struct {
	*server
	random  *rand.Rand
	live    []clientv3.LeaseID
	granted map[int64]int64
	revoked map[int64]bool
}

func (w *workload) key() string { return fmt.Sprintf("k/%02d", w.random.IntN(60)) }

func (w *workload) putOp(key string) clientv3.Op {
	value := strings.Repeat(fmt.Sprint(w.random.Uint64()), w.random.IntN(4)*w.random.IntN(100))
	if len(w.live) > 0 && w.random.IntN(3) == 0 {
		return clientv3.OpPut(key, value, clientv3.WithLease(w.live[w.random.IntN(len(w.live))]))
	}
	return clientv3.OpPut(key, value)
}

func (w *workload) step() {
	switch ctx, choice := w.t.Context(), w.random.IntN(40); {
	case choice < 4:
		must(w.Delete(ctx, w.key()))
	case choice < 6:
		must(w.Delete(ctx, w.key()[:3], clientv3.WithPrefix()))
	case choice < 14:
		var ops []clientv3.Op
		for _, n := range w.random.Perm(60)[:2+w.random.IntN(10)] {
			if key := fmt.Sprintf("k/%02d", n); w.random.IntN(3) == 0 {
				ops = append(ops, clientv3.OpDelete(key))
			} else {
				ops = append(ops, w.putOp(key))
			}
		}
		must(w.Txn(ctx).If(clientv3.Compare(clientv3.Version(w.key()), ">", 0)).Then(ops...).Else(ops[1:]...).Commit())
	case choice < 17:
		lease := must(w.Grant(ctx, 1000+w.random.Int64N(1000)))
		w.live, w.granted[int64(lease.ID)] = append(w.live, lease.ID), lease.TTL
	case choice < 18 && len(w.live) > 0:
		must(w.Revoke(ctx, w.live[0]))
		w.live, w.revoked[int64(w.live[0])] = w.live[1:], true
	case choice < 19:
		// This one expires by itself, in mid-run.
		lease := must(w.Grant(ctx, 1))
		must(w.Put(ctx, w.key(), "brief", clientv3.WithLease(lease.ID)))
		w.granted[int64(lease.ID)], w.revoked[int64(lease.ID)] = lease.TTL, true
	default:
		must(w.Do(ctx, w.putOp(w.key())))
	}
}

func TestReplayAgreesWithEtcd(t *testing.T) {
	for i, version := range []string{"3.5", "3.6", "3.7"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(*seed, uint64(i)))
			w := &workload{server: startServer(t, version), random: random, granted: map[int64]int64{}, revoked: map[int64]bool{}}
			o, write := newOperator(t), func(steps int) {
				for range steps {
					w.step()
					time.Sleep(time.Duration(random.IntN(4)) * time.Millisecond)
				}
			}
			write(50)
			follow := func() *follower { return o.follow("--endpoints", w.url, "--base-every", "3s") }
			f := follow()
			first := o.await(1, 0).Ranges[0].From.Revision
			for range *rounds {
				write(100 + random.IntN(200))
				f.kill()
				write(random.IntN(60))
				f = follow()
			}
			last := w.revision()
			o.await(1, last)
			f.stop()
			o.says(0, []string{"verify", o.store}, "form a chain")

			revisions := []int64{first, last}
			for range *rounds {
				revisions = append(revisions, first+random.Int64N(last-first))
			}
			for _, revision := range revisions {
				w.wantRestored(revision, newServer(t, w.program).restore(o.extract("--revision", revision)))
			}
		})
	}
}

func (w *workload) wantRestored(revision int64, restored *server) {
	defer restored.stop()
	got := restored.all(revision)
	wantSame(w.t, revision, got, w.all(revision))
	brief := false
	for _, pair := range got.Kvs {
		if pair.Lease == 0 {
			continue
		}
		brief = brief || w.revoked[pair.Lease]
		// A lease that had ended when the follower asked has a TTL that stands in, and may have run out again.
		switch lease := must(restored.TimeToLive(w.t.Context(), clientv3.LeaseID(pair.Lease))); {
		case lease.GrantedTTL == w.granted[pair.Lease], w.revoked[pair.Lease] && lease.GrantedTTL > 0:
		case !w.revoked[pair.Lease] || must(restored.Get(w.t.Context(), string(pair.Key))).Count > 0:
			w.t.Errorf("at revision %d, %s has a lease of %d s, and had one of %d", revision, pair.Key, lease.GrantedTTL, w.granted[pair.Lease])
		}
	}
	if got.Header.Revision != revision && !brief {
		w.t.Errorf("etcd is at revision %d, not %d", got.Header.Revision, revision)
	}
}
