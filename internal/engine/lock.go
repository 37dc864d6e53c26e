package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

// engine.sh says how the lock works on a node.
const (
	lockDir   = StateDir + "/lock"
	lease     = 5 * time.Second
	heartbeat = 1500 * time.Millisecond
	// redialLimit is how long a node may stay out of reach before its step fails.
	redialLimit = 20 * time.Second

	statusLocked, statusLost = 96, 97
)

// ErrLocked means that another command holds the lock.
var ErrLocked = errors.New("another command holds the lock")

// LostLock reports whether err means that another command took over the lock.
func LostLock(err error) bool { return exitStatus(err) == statusLost }

func exitStatus(err error) int {
	if exit, ok := errors.AsType[*nodes.ExitError](err); ok {
		return exit.Status
	}
	return 0
}

var leaseSeconds = strconv.Itoa(int(lease.Seconds()))

// Holder names whoever holds a node's lock now, or returns "".
func Holder(ctx context.Context, node *nodes.Node) (string, error) {
	out, err := node.Run(ctx, nodes.Command{Script: scripts.Call("lock_print_holder"), Args: []string{node.Path(lockDir), leaseSeconds}, ReadOnly: true})
	return strings.TrimSpace(string(out)), err
}

func operator() string {
	name := os.Getenv("USER")
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	host, _ := os.Hostname()
	return strings.Join(strings.Fields(fmt.Sprintf("%s@%s (process %d)", name, host, os.Getpid())), " ")
}

// Lock is a lease on every node of a run.
type Lock struct {
	token string
	held  map[string]*nodeLock
	stop  context.CancelFunc
	beats sync.WaitGroup
	// ours ends, with the reason, when a heartbeat finds that another command has the lock.
	ours context.Context
	lose context.CancelCauseFunc
}

type nodeLock struct {
	node     *nodes.Node
	renewing sync.Mutex
	epoch    atomic.Int64
}

// NewLock returns a lock that is not held yet, so its nodes refuse every change.
func NewLock(on map[string]*nodes.Node) *Lock {
	l := &Lock{token: rand.Text(), held: map[string]*nodeLock{}, stop: func() {}}
	l.ours, l.lose = context.WithCancelCause(context.Background())
	for name, node := range on {
		l.held[name] = &nodeLock{node: node}
	}
	return l
}

// Acquire locks the nodes. If the last holder has died, it waits for that lease to expire.
func (l *Lock) Acquire(ctx context.Context) error {
	beating, stop := context.WithCancel(context.WithoutCancel(ctx))
	l.stop = stop
	// Always lock in the same order, so that one of two simultaneous commands wins.
	for _, name := range slices.Sorted(maps.Keys(l.held)) {
		held := l.held[name]
		var last error
		err := wait.Until(ctx, "the lock", lease+2*time.Second, func(context.Context) error {
			last = l.take(ctx, held, false)
			if exitStatus(last) == statusLocked || errors.Is(last, nodes.ErrConnectionLost) {
				time.Sleep(heartbeat / 10)
				return last
			}
			return nil
		})
		if last != nil || err != nil {
			l.Release()
			if exitStatus(last) == statusLocked {
				return fmt.Errorf("%w on %s: %w", ErrLocked, name, last)
			}
			return OnNode(name, fmt.Errorf("lock %s: %w", name, last))
		}
		l.beats.Go(func() { l.keep(beating, held.node) })
	}
	return nil
}

func (l *Lock) take(ctx context.Context, held *nodeLock, renewing bool) error {
	held.renewing.Lock()
	defer held.renewing.Unlock()
	out, err := held.node.Run(ctx, nodes.Command{
		Script: scripts.Call("lock_take"),
		Args:   []string{held.node.Path(lockDir), l.token, operator(), leaseSeconds, strconv.FormatBool(renewing)},
	})
	if err != nil {
		return err
	}
	epoch, err := strconv.ParseInt(strings.TrimSpace(string(out)), 10, 64)
	held.epoch.Store(epoch)
	return err
}

// keep renews the lease. A missed heartbeat is harmless: the epoch check in each command protects the node.
func (l *Lock) keep(ctx context.Context, node *nodes.Node) {
	for {
		select {
		case <-ctx.Done():
			// This goroutine sends the heartbeats, so none can come after the release.
			last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lease)
			_ = l.beat(last, node, "0")
			cancel()
			return
		case <-time.After(heartbeat):
			one, cancel := context.WithTimeout(context.WithoutCancel(ctx), lease)
			_ = l.beat(one, node, "")
			cancel()
		}
	}
}

func (l *Lock) beat(ctx context.Context, node *nodes.Node, at string) error {
	_, err := node.Run(ctx, nodes.Command{Script: scripts.Call("lock_renew"), Args: []string{node.Path(lockDir), l.token, at}})
	if LostLock(err) {
		l.lose(err)
	}
	return err
}

var errLeaseUnsure = errors.New("the masters have not confirmed the lock in time")

// WhileLeased runs work only for as long as no other command can have the lock. A request to etcd passes no guard on a node,
// so this is for one that cannot be undone.
func (l *Lock) WhileLeased(ctx context.Context, work func(context.Context) error) error {
	const sure = lease - time.Second // A node counts whole seconds.
	var renewing sync.WaitGroup
	defer renewing.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	expiry := time.AfterFunc(sure, func() { cancel(errLeaseUnsure) })
	defer expiry.Stop()
	renew := func() error {
		began := time.Now()
		err := wait.All(slices.Collect(maps.Values(l.held)), func(_ int, held *nodeLock) error { return l.beat(ctx, held.node, "") })
		if err == nil {
			expiry.Reset(sure - time.Since(began))
		}
		return err
	}
	if err := renew(); err != nil {
		return err
	}
	renewing.Go(func() {
		for wait.Sleep(ctx, heartbeat/3) == nil && renew() == nil {
		}
	})
	return work(ctx)
}

// whileOurs runs work until it ends or the lock is lost. Work that only makes requests would not notice that by itself.
func (l *Lock) whileOurs(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(l.ours, func() { cancel(context.Cause(l.ours)) })()
	err := work(ctx)
	if err != nil && l.ours.Err() != nil {
		return context.Cause(l.ours)
	}
	return err
}

// Release gives the lock up. Where a node does not answer, the lease runs out by itself.
func (l *Lock) Release() {
	l.stop()
	l.beats.Wait()
}

// Node returns a view of a locked node whose changing commands fail once the lock is lost.
// It returns nil for a node that is not locked.
func (l *Lock) Node(name string) *nodes.Node {
	held := l.held[name]
	if held == nil {
		return nil
	}
	return held.node.Guarded(func() string {
		ours := fmt.Sprintf("%d %s", held.epoch.Load(), l.token)
		return fmt.Sprintf("lock_dir=%s lock_ours=%s\n%slock_require", shell.Quote(held.node.Path(lockDir)), shell.Quote(ours), scripts.Define())
	})
}

// Retry runs work on a node, and runs it again after a dropped connection. It raises the epoch first, so that commands
// left running by the old connection can change nothing.
func (l *Lock) Retry(ctx context.Context, name string, work func() error) error {
	const attempts = 5
	err := work()
	for i := 1; i < attempts && errors.Is(err, nodes.ErrConnectionLost); i++ {
		if held := l.held[name]; held != nil {
			err = wait.Until(ctx, "the connection to come back", redialLimit, func(ctx context.Context) error {
				err := l.take(ctx, held, true)
				if LostLock(err) {
					return wait.GiveUp(err)
				}
				return err
			})
			if err != nil {
				return err
			}
		} else if errors.Is(err, wait.ErrTimeout) {
			// Work on all nodes has waited for the connection itself, and each attempt would wait as long again.
			return err
		}
		err = work()
	}
	return err
}
