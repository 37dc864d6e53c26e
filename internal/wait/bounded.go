package wait

import (
	"sync"
	"sync/atomic"
)

// Bounded calls job for the items in their order, with at most limit running at once. After a failure it starts
// no more, and waits for those that are running. It returns the error that came first.
func Bounded[T any](limit int, items []T, job func(i int, item T) error) error {
	var started atomic.Int64
	var first atomic.Pointer[error]
	var group sync.WaitGroup
	for range min(limit, len(items)) {
		group.Go(func() {
			for first.Load() == nil {
				i := int(started.Add(1)) - 1
				if i >= len(items) {
					return
				}
				if err := job(i, items[i]); err != nil {
					first.CompareAndSwap(nil, &err)
				}
			}
		})
	}
	group.Wait()
	if err := first.Load(); err != nil {
		return *err
	}
	return nil
}
