package engine

import (
	"context"
	"maps"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/wait"
)

// readyShells turns nodes.Node.KeepShellsReady on and off for all nodes of a lock.
type readyShells struct {
	lock  *Lock
	stops []func()
}

func (s *readyShells) keep(ctx context.Context, areWanted bool) {
	if !areWanted {
		for _, stop := range s.stops {
			stop()
		}
		s.stops = nil
	} else if s.stops == nil {
		s.stops = make([]func(), len(s.lock.held))
		wait.Each(slices.Collect(maps.Values(s.lock.held)), func(i int, held *nodeLock) error {
			s.stops[i] = held.node.KeepShellsReady(ctx)
			return nil
		})
	}
}
