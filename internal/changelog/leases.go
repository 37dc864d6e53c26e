package changelog

import (
	"sync"
	"time"
)

// lookUpsAtOnce bounds the requests that wait for etcd's leader.
const lookUpsAtOnce = 32

// leases learns the TTLs of the leases that the open segment names. Only the leader knows them, and may be slow or gone, so a segment waits only briefly.
type leases struct {
	mu sync.Mutex
	// ttls go into the open segment.
	ttls map[int64]int64
	// unanswered are queued, or have been asked for.
	unanswered map[int64]bool
	queue      []int64
	workers    int
	// ask uses the newest watch's connection.
	ask func(id int64) int64
}

func newLeases() *leases { return &leases{ttls: map[int64]int64{}, unanswered: map[int64]bool{}} }

// lookUp asks at once, since the lease may expire before the segment is closed.
func (l *leases) lookUp(id int64, ask func(id int64) int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, named := l.ttls[id]; named {
		return
	}
	if l.ttls[id] = leaseUnknown; l.unanswered[id] {
		return
	}
	l.ask, l.unanswered[id], l.queue = ask, true, append(l.queue, id)
	if l.workers < lookUpsAtOnce {
		l.workers++
		go l.work()
	}
}

func (l *leases) work() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.queue) > 0 {
		id, ask := l.queue[0], l.ask
		l.queue = l.queue[1:]
		l.mu.Unlock()
		ttl := ask(id)
		l.mu.Lock()
		delete(l.unanswered, id)
		// A late answer goes into the next segment that has writes, where a replay finds it too. A late failure adds nothing.
		if _, named := l.ttls[id]; named || ttl != leaseUnknown {
			l.ttls[id] = ttl
		}
	}
	l.workers--
}

// take returns the TTLs for the segment that is being closed, after waiting for answers up to a limit.
func (l *leases) take(limit time.Duration) map[int64]int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	for began := time.Now(); l.workers > 0 && time.Since(began) < limit; {
		l.mu.Unlock()
		time.Sleep(time.Millisecond)
		l.mu.Lock()
	}
	ttls := l.ttls
	l.ttls = map[int64]int64{}
	return ttls
}
