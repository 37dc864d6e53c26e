package engine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

// change makes a file on a node through a lock's view of it, and reports whether the file is there.
func change(t *testing.T, lock *Lock, name string) (changed bool, err error) {
	node := lock.Node(name)
	file := node.Path("/changed")
	_, err = node.Run(t.Context(), nodes.Command{Script: `: >"$1"`, Args: []string{file}})
	return os.Remove(file) == nil, err
}

func wantHolds(t *testing.T, lock *Lock) {
	t.Helper()
	for name := range lock.held {
		if changed, err := change(t, lock, name); !changed || err != nil {
			t.Errorf("the holder cannot change %s: %v", name, err)
		}
	}
}

func wantShutOut(t *testing.T, lock *Lock) {
	t.Helper()
	for name := range lock.held {
		if changed, err := change(t, lock, name); changed || !LostLock(err) {
			t.Errorf("without the lock, %s changed: %t, with the error %v", name, changed, err)
		}
	}
}

// silentHolder takes the lock as a command that sent its last heartbeat some time ago.
func silentHolder(t *testing.T, on map[string]*nodes.Node, silence time.Duration) *Lock {
	t.Helper()
	lock := NewLock(on)
	for _, held := range lock.held {
		check(t, lock.take(t.Context(), held, false))
		check(t, lock.beat(t.Context(), held.node, fmt.Sprint(nodeTime-int(silence.Seconds()))))
	}
	return lock
}

func TestNodesRefuseChangesUntilTheLockIsHeld(t *testing.T) {
	lock := NewLock(newNodes(t))
	wantShutOut(t, lock)
	_, err := lock.Node("a").Run(t.Context(), nodes.Command{Script: ":", ReadOnly: true})
	check(t, err)

	check(t, lock.Acquire(t.Context()))
	defer lock.Release()
	wantHolds(t, lock)
	if lock.Node("stranger") != nil {
		t.Error("there is a view of a node that is not locked")
	}
}

func TestOneOfTwoRacersGetsTheLock(t *testing.T) {
	on := newNodes(t)
	racers := []*Lock{NewLock(on), NewLock(on)}
	errs := wait.Each(racers, func(_ int, lock *Lock) error { return lock.Acquire(t.Context()) })
	for _, lock := range racers {
		defer lock.Release()
	}
	winner := slices.Index(errs, nil)
	if winner < 0 {
		t.Fatalf("neither got the lock: %v", errs)
	}
	loser := 1 - winner
	wantIs(t, errs[loser], ErrLocked)
	if blamed := FailedNodes(errs[loser]); len(blamed) > 0 {
		t.Errorf("the error blames %v", blamed)
	}
	wantHolds(t, racers[winner])
	wantShutOut(t, racers[loser])
}

func TestALiveLeaseIsRespected(t *testing.T) {
	on := newNodes(t)
	holder := silentHolder(t, map[string]*nodes.Node{"b": on["b"]}, lease-time.Second)
	wantIs(t, NewLock(on).Acquire(t.Context()), ErrLocked)
	wantHolds(t, holder)
	if name, err := Holder(t.Context(), on["a"]); name != "" || err != nil {
		t.Errorf("after the refusal, a is still held by %q (%v)", name, err)
	}
}

func TestAStaleLeaseIsTakenOver(t *testing.T) {
	for name, silence := range map[string]time.Duration{"the holder died": lease, "the clock was set back": -time.Hour} {
		t.Run(name, func(t *testing.T) {
			on := newNodes(t)
			old := silentHolder(t, on, silence)
			taker := acquire(t, on)
			if err := old.beat(t.Context(), on["a"], ""); !LostLock(err) {
				t.Errorf("the old holder's heartbeat gives %v", err)
			}
			wantShutOut(t, old)
			wantHolds(t, taker)
		})
	}
}

func TestReleaseFreesTheNodesAtOnce(t *testing.T) {
	on := newNodes(t)
	first := acquire(t, on)
	if name, err := Holder(t.Context(), on["a"]); name != operator() {
		t.Errorf("the holder is %q (%v)", name, err)
	}
	first.Release()
	wantHolds(t, acquire(t, on))
	wantShutOut(t, first)
}

// A cut link leaves a script running on the node. It passed the check at its start, and must still change nothing.
func TestAScriptFromAnOldEpochChangesNothing(t *testing.T) {
	lock := acquire(t, newNodes(t))
	node := lock.Node("a")
	asleep, from, to := node.Path("/asleep"), node.Path("/from"), node.Path("/to")
	check(t, os.WriteFile(from, nil, 0o600))
	slow := nodes.Command{
		Script: `: >"$1"; while [ -e "$1" ]; do sleep 0.02; done; fenced_mv "$2" "$3"`,
		Args:   []string{asleep, from, to},
	}
	ended, attempts := make(chan error, 1), 0
	check(t, lock.Retry(t.Context(), "a", func() error {
		if attempts++; attempts > 1 {
			return os.Remove(asleep)
		}
		go func() {
			_, err := node.Run(t.Context(), slow)
			ended <- err
		}()
		for !exists(asleep) && len(ended) == 0 {
			time.Sleep(10 * time.Millisecond)
		}
		return nodes.ErrConnectionLost
	}))
	if err := <-ended; !LostLock(err) || exists(to) {
		t.Errorf("the old script renamed the file: %t, with the error %v", exists(to), err)
	}
	wantHolds(t, lock)
}

func TestWorkOnAllNodesWaitsOnceForALostNode(t *testing.T) {
	attempts := 0
	err := NewLock(nil).Retry(t.Context(), "", func() error {
		attempts++
		return wait.Until(t.Context(), "the pods", time.Millisecond, func(context.Context) error { return nodes.ErrConnectionLost })
	})
	if attempts != 1 || !errors.Is(err, nodes.ErrConnectionLost) {
		t.Errorf("got %d attempts and %v", attempts, err)
	}
}

func TestWorkIsRetriedOnlyAfterADroppedConnection(t *testing.T) {
	on := newNodes(t)
	lock := silentHolder(t, on, 0)
	attempt := func(failure error) (attempts int, err error) {
		err = lock.Retry(t.Context(), "a", func() error {
			attempts++
			return failure
		})
		return attempts, err
	}
	if attempts, err := attempt(errBroken); attempts != 1 || !errors.Is(err, errBroken) {
		t.Errorf("an ordinary failure gives %d attempts and %v", attempts, err)
	}
	if attempts, err := attempt(nodes.ErrConnectionLost); attempts < 2 || !errors.Is(err, nodes.ErrConnectionLost) {
		t.Errorf("a connection that always drops gives %d attempts and %v", attempts, err)
	}

	// Another command came and went while the link was down, so the node may no longer be as this one left it.
	check(t, lock.beat(t.Context(), on["a"], "0"))
	acquire(t, map[string]*nodes.Node{"a": on["a"]}).Release()
	if attempts, err := attempt(nodes.ErrConnectionLost); attempts != 1 || !LostLock(err) {
		t.Errorf("after a takeover there are %d attempts and %v", attempts, err)
	}
}

func TestAHeartbeatOutlivesItsOwnNewEpoch(t *testing.T) {
	lock := acquire(t, newNodes(t))
	held := lock.held["a"]
	// The first read finds that the epoch has just been raised, as after a dropped connection.
	raise := `raised=''; read() { if [ -z "$raised" ]; then raised=yes; mv "$lock_dir/1" "$lock_dir/2"; return 1; fi; command read "$@"; }`
	check(t, lock.beat(t.Context(), held.node.Guarded(func() string { return raise }), ""))
}
