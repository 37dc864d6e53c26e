package changelog

import (
	"sync"
	"testing"
)

// The follower starts several of etcd's batches behind, while the writes go on.
func TestAFollowerCatchesUpDuringAFlood(t *testing.T) {
	t.Parallel()
	s, o := startServer(t, "3.7"), newOperator(t)
	s.put("first", "")
	f := o.follow("--endpoints", s.url)
	o.await(1, 0)
	f.stop()
	flood(s, 0, 3000, func(int64) {})
	var writers sync.WaitGroup
	writers.Go(func() { flood(s, 3000, 5000, func(int64) {}) })
	o.follow("--endpoints", s.url)
	writers.Wait()
	o.await(1, s.revision())
	o.wantChain()
}
