package steps

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// Agreement proves that the members are the one cluster that was built, and hold the same data.
type Agreement struct {
	Members  []Master
	Lock     *engine.Lock
	Dropouts *Dropouts
	Timeout  time.Duration

	// early gets the result of the attempt that Beside has begun. It is nil if there is none.
	early chan error
}

// Beside returns start, with one attempt at the proof as soon as the last member listens. The proof only reads, so it
// need not wait for that member's probe or for the journal. That saves round trips of the outage.
func (a *Agreement) Beside(start Work) Work {
	return func(ctx context.Context, m Master) error {
		if m.Name != a.Members[len(a.Members)-1].Name {
			return start(ctx, m)
		}
		starting, started := context.WithCancel(ctx)
		defer started()
		proving, giveUp := context.WithTimeout(ctx, a.Timeout)
		result := make(chan error, 1)
		go func() {
			defer giveUp()
			// If the start ends first, the member listens too.
			_ = wait.Until(starting, "the member to listen", a.Timeout, m.Etcd.Listens)
			result <- a.attempt(proving)
		}()
		err := start(ctx, m)
		if a.early = result; err != nil {
			giveUp()
			a.early = nil
		}
		return err
	}
}

// attempt asks each member once. It passes only if all have answered, and nothing is left to do.
func (a *Agreement) attempt(ctx context.Context) error {
	hashes := make(chan error, 1)
	go func() { hashes <- SameHashes(ctx, Machines(a.Members)) }()
	err := wait.All(a.Members, func(_ int, m Master) error {
		status, err := m.Etcd.Status(ctx)
		if err != nil {
			return err
		}
		if len(status.Alarms) > 0 {
			return errors.New("the member has an alarm")
		}
		return belongs(status, m.Spec.ID, m.Journal.Spec)
	})
	if err != nil {
		return err
	}
	return <-hashes
}

// Prove waits until the members agree, and fails if they cannot.
func (a *Agreement) Prove(ctx context.Context) error {
	if early := a.early; early != nil {
		a.early = nil
		if <-early == nil {
			return nil
		}
	}
	var alarmed atomic.Bool
	err := wait.All(a.Dropouts.Left(a.Members), func(_ int, m Master) error {
		err := a.Lock.Retry(ctx, m.Name, func() error {
			return m.Service.Await(ctx, staticpods.Etcd, func(ctx context.Context) error {
				status, err := m.Etcd.Status(ctx)
				if err != nil {
					return err
				}
				if len(status.Alarms) > 0 {
					alarmed.Store(true)
				}
				return belongs(status, m.Spec.ID, m.Journal.Spec)
			})
		})
		if err = a.Dropouts.Tolerate(ctx, m.Name, err); err != nil {
			return fmt.Errorf("%s: %w", m.Name, err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	left := Machines(a.Dropouts.Left(a.Members))
	return wait.Until(ctx, "the members' hashes", a.Timeout, func(ctx context.Context) error {
		err := SameHashes(ctx, left)
		// Only etcd's root role may ask for hashes. Each member has just shown that it runs on the staged data, whose digest was checked.
		if etcd.Denied(err) {
			err = nil
		}
		if err != nil || !alarmed.Load() {
			return err
		}
		return left[0].Etcd.DisarmAll(ctx) // Data that an earlier release staged has the snapshot's alarms, which refuse every write.
	})
}

// Machines returns the masters as the survey found them.
func Machines(masters []Master) (all []*cluster.Master) {
	for _, m := range masters {
		all = append(all, m.Master)
	}
	return all
}

// belongs returns nil once a member has a quorum in the new cluster.
func belongs(status etcd.Status, id string, spec runs.Spec) error {
	members, initial := cluster.MemberIDs(status.Members), cluster.MemberIDs(spec.InitialMembers())
	switch {
	case status.ClusterID != spec.ClusterID || status.ID != id:
		return wait.GiveUp(fmt.Errorf("etcd is member %s of cluster %s, not %s of %s, so it is not running on the staged data", status.ID, status.ClusterID, id, spec.ClusterID))
	case !slices.Equal(members, initial):
		return wait.GiveUp(fmt.Errorf("etcd lists the members %v, not %v", members, initial))
	case status.Revision < spec.Revision:
		return wait.GiveUp(fmt.Errorf("etcd is at revision %d, below the staged revision %d", status.Revision, spec.Revision))
	case !status.Quorum:
		return errors.New("the member has no quorum")
	}
	return nil
}

// ErrDiverged means that two members' hashes differ at one revision.
var ErrDiverged = errors.New("hold different data")

// SameHashes returns nil if the masters' members hold the same data.
func SameHashes(ctx context.Context, masters []*cluster.Master) error {
	var endpoints []etcd.Endpoint
	for _, m := range masters {
		endpoints = append(endpoints, m.Etcd)
	}
	hashes, err := etcd.Hashes(ctx, endpoints)
	if i := slices.IndexFunc(hashes, func(hash uint32) bool { return hash != hashes[0] }); i >= 0 && err == nil {
		return wait.GiveUp(fmt.Errorf("%s and %s %w: their hashes are %d and %d", masters[0].Name, masters[i].Name, ErrDiverged, hashes[0], hashes[i]))
	}
	return err
}
