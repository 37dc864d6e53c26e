package defrag

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

// The lease keeps two defragmentations apart even if they share no host. etcd grants a lease ID only once, and a lease
// with no key changes no revision. The ID spells "defrag".
const (
	leaseID      = 0x646566726167
	leaseSeconds = 30
)

// lock is the masters' lock, on those that were reached, and the lease in etcd.
type lock struct {
	hosts  *engine.Lock
	names  []string
	voters []*member
	// endLease is nil while no lease is held.
	endLease func()
}

func (j *Job) takeLock(ctx context.Context) (*lock, error) {
	l := &lock{voters: j.voters()}
	on := map[string]*nodes.Node{}
	for _, m := range j.facts.Masters {
		on[m.Name] = m.Connection()
		l.names = append(l.names, m.Name)
	}
	l.hosts = engine.NewLock(on)
	err := l.hosts.Acquire(ctx)
	if err == nil {
		err = j.checkSameJournals(ctx)
	}
	if err == nil {
		err = l.takeLease(ctx)
	}
	if err == nil {
		return l, nil
	}
	l.release()
	switch {
	case errors.Is(err, rpctypes.ErrLeaseExist):
		return nil, outcome.New(outcome.Refused, "another defrag command is working on this cluster").
			Hint("wait for that command to end; if it was killed, its lease in etcd expires in %d seconds", leaseSeconds)
	case errors.Is(err, engine.ErrLocked) || errors.Is(err, job.ErrOvertaken):
		return nil, outcome.New(outcome.Refused, "%w", err).Hint("see the current state with: %s", j.facts.Command("status"))
	}
	return nil, err
}

// checkSameJournals makes sure that no run began or went on while the operator read the plan.
func (j *Job) checkSameJournals(ctx context.Context) error {
	return wait.All(j.facts.Masters, func(_ int, m *cluster.Master) error {
		now, err := engine.ReadRuns(ctx, m.Kubelet.Node)
		if err != nil {
			return fmt.Errorf("%s: %w", m.Name, err)
		}
		for _, run := range now {
			if !slices.ContainsFunc(j.facts.Runs, func(known engine.Run) bool {
				return known.ID == run.ID && (known.Turn > run.Turn || known.Turn == run.Turn && known.Sequence >= run.Sequence)
			}) {
				return job.ErrOvertaken
			}
		}
		return nil
	})
}

// takeLease does without a lease where there are no writes to protect: under NOSPACE, when etcd grants none, and on a
// lone member, which could not renew one while it is defragmented.
func (l *lock) takeLease(ctx context.Context) error {
	if len(l.voters) == 1 {
		return nil
	}
	if err := l.voters[0].endpoint.GrantLease(ctx, leaseID, leaseSeconds); errors.Is(err, rpctypes.ErrNoSpace) {
		return nil
	} else if err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	renewing, stop := context.WithCancel(ctx)
	var renewer sync.WaitGroup
	renewer.Go(func() {
		for {
			select {
			case <-renewing.Done():
				return
			case <-time.After(leaseSeconds * time.Second / 6):
				_ = l.renewLease(renewing) // check finds out if the lease has expired.
			}
		}
	})
	l.endLease = func() {
		stop()
		renewer.Wait()
		// If no member answers, the lease expires by itself.
		for _, m := range l.voters {
			if err := m.endpoint.RevokeLease(ctx, leaseID); err == nil || errors.Is(err, rpctypes.ErrLeaseNotFound) {
				return
			}
		}
	}
	return nil
}

// renewLease asks every member, since one of them may be serving nothing.
func (l *lock) renewLease(ctx context.Context) error {
	return wait.Any(ctx, l.voters, func(ctx context.Context, m *member) error { return m.endpoint.RenewLease(ctx, leaseID) })
}

// check fails if the lock was lost. Unlike a script on a master, a request to etcd cannot check that for itself.
func (l *lock) check(ctx context.Context) error {
	if l.endLease != nil {
		if err := l.renewLease(ctx); err != nil {
			return fmt.Errorf("renew the lease that keeps other defrag commands out: %w", err)
		}
	} else if err := l.takeLease(ctx); err != nil { // Someone else may have cleared NOSPACE, so that there are writes again.
		return fmt.Errorf("take the lease that keeps other defrag commands out: %w", err)
	}
	return wait.All(l.names, func(_ int, name string) error {
		_, err := l.run(ctx, name, nodes.Command{Script: scripts.Call("hold_lock")})
		return err
	})
}

func (l *lock) run(ctx context.Context, name string, command nodes.Command) (out []byte, err error) {
	err = l.hosts.Retry(ctx, name, func() (err error) {
		out, err = l.hosts.Node(name).Run(ctx, command)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return out, nil
}

// freeSpace reads the free bytes in a master's data directory.
func (l *lock) freeSpace(ctx context.Context, host *cluster.Master) (int64, error) {
	out, err := l.run(ctx, host.Name, nodes.Command{Script: scripts.Call("print_free_kib"), Args: []string{host.Kubelet.Node.Path(host.DataDir)}})
	if err != nil {
		return 0, err
	}
	kib, err := strconv.ParseInt(strings.TrimSpace(string(out)), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%s: df gives %q as the free space in %s", host.Name, out, host.DataDir)
	}
	return kib << 10, nil
}

func (l *lock) release() {
	if l.endLease != nil {
		l.endLease()
	}
	l.hosts.Release()
}
