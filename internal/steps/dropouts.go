package steps

import (
	"context"
	"slices"
	"sync"

	"github.com/etcd-restore/etcd-restore/internal/engine"
)

// Dropouts are the masters that a run continues without, because their pods will not start. The zero value allows none.
type Dropouts struct {
	// Allowed is how many may drop out.
	Allowed int
	Warn    func(format string, args ...any)

	mu      sync.Mutex
	reasons map[string]error
}

// Tolerate returns nil if the master that failed with err may drop out, and otherwise err.
func (d *Dropouts) Tolerate(ctx context.Context, name string, err error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err == nil || ctx.Err() != nil || engine.LostLock(err) || len(d.reasons) >= d.Allowed {
		return err
	}
	if d.reasons == nil {
		d.reasons = map[string]error{}
	}
	d.reasons[name] = err
	d.Warn("continuing without %s: %v", name, err)
	return nil
}

// Reason says why a master has dropped out. It is nil for one that has not.
func (d *Dropouts) Reason(name string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.reasons[name]
}

// Left returns the masters that have not dropped out.
func (d *Dropouts) Left(masters []Master) []Master {
	return slices.DeleteFunc(slices.Clone(masters), func(m Master) bool { return d.Reason(m.Name) != nil })
}
