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

// The lock is a folder of files named by epoch. The highest is in force and holds one line: the
// node's time at the last heartbeat, the holder's token and the holder's name. Taking the lock is
// linking the next number, which only one can do. Every changing command first checks that its
// epoch is still the highest, so the commands that a cut link leaves behind cannot act later.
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

// LostLock reports whether err came of another command's taking over.
func LostLock(err error) bool { return exitStatus(err) == statusLost }

func exitStatus(err error) int {
	if exit, ok := errors.AsType[*nodes.ExitError](err); ok {
		return exit.Status
	}
	return 0
}

// The scripts' variables share a shell with the guarded command, hence the prefix.
const lookScript = `
look() {
  lock_epoch=0 lock_beat=0 lock_token= lock_holder=
  for lock_file in "$lock_dir"/*; do
    lock_file=${lock_file##*/}
    case $lock_file in *[!0-9]*) ;; *) [ "$lock_file" -le "$lock_epoch" ] || lock_epoch=$lock_file ;; esac
  done
  [ "$lock_epoch" = 0 ] || read -r lock_beat lock_token lock_holder <"$lock_dir/$lock_epoch" || :
  case $lock_beat in '' | *[!0-9]*) lock_beat=0 ;; esac
}
lost() { echo "the lock was taken over by ${lock_holder:-another command}" >&2; exit 97; }
fresh() { age=$(($(date +%s) - lock_beat)); [ "${age#-}" -lt "$1" ]; }
`

// A script can be held up for any time by a slow disk or a cut link, so it checks again ahead of each rename and removal.
const guardScript = `
held() { look; [ "$lock_epoch $lock_token" = "$lock_ours" ] || lost; }
mv() { held; command mv "$@"; }
rm() { held; command rm "$@"; }
held`

const takeScript = lookScript + `
lock_dir=$1 token=$2 holder=$3 lease=$4 renewing=$5
mkdir -p "$lock_dir"
look
if [ "$lock_token" != "$token" ]; then
  [ "$renewing" = false ] || lost
  if fresh "$lease"; then echo "$lock_holder" >&2; exit 96; fi
fi
draft=$lock_dir/.$$
trap 'rm -f "$draft"' EXIT
printf '%s %s %s\n' "$(date +%s)" "$token" "$holder" >"$draft"
if ! ln "$draft" "$lock_dir/$((lock_epoch + 1))"; then
  [ -e "$lock_dir/$((lock_epoch + 1))" ] || exit 1
  exit 96
fi
rm -f "$lock_dir/$lock_epoch"
echo $((lock_epoch + 1))`

const beatScript = lookScript + `
lock_dir=$1
look
[ "$lock_token" = "$2" ] || lost
printf '%s %s %s\n' "${3:-$(date +%s)}" "$2" "$lock_holder" >"$lock_dir/.$$"
mv -f "$lock_dir/.$$" "$lock_dir/$lock_epoch"`

const holderScript = lookScript + `lock_dir=$1; look; if fresh "$2"; then echo "$lock_holder"; fi`

var leaseSeconds = strconv.Itoa(int(lease.Seconds()))

// Holder names whoever holds a node's lock now, or returns "".
func Holder(ctx context.Context, node *nodes.Node) (string, error) {
	out, err := node.Run(ctx, nodes.Command{Script: holderScript, Args: []string{node.Path(lockDir), leaseSeconds}, ReadOnly: true})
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
}

type nodeLock struct {
	node     *nodes.Node
	renewing sync.Mutex
	epoch    atomic.Int64
}

// Acquire locks the nodes, waiting out the lease of a holder that has died.
func Acquire(ctx context.Context, on map[string]*nodes.Node) (*Lock, error) {
	beating, stop := context.WithCancel(context.WithoutCancel(ctx))
	l := &Lock{token: rand.Text(), held: map[string]*nodeLock{}, stop: stop}
	// In one order, so that of two commands that start together one wins.
	for _, name := range slices.Sorted(maps.Keys(on)) {
		held := &nodeLock{node: on[name]}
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
				return nil, fmt.Errorf("%w on %s: %w", ErrLocked, name, last)
			}
			return nil, OnNode(name, fmt.Errorf("lock %s: %w", name, last))
		}
		l.held[name] = held
		l.beats.Go(func() { l.keep(beating, held.node) })
	}
	return l, nil
}

func (l *Lock) take(ctx context.Context, held *nodeLock, renewing bool) error {
	held.renewing.Lock()
	defer held.renewing.Unlock()
	out, err := held.node.Run(ctx, nodes.Command{
		Script: takeScript,
		Args:   []string{held.node.Path(lockDir), l.token, operator(), leaseSeconds, strconv.FormatBool(renewing)},
	})
	if err != nil {
		return err
	}
	epoch, err := strconv.ParseInt(strings.TrimSpace(string(out)), 10, 64)
	held.epoch.Store(epoch)
	return err
}

// keep renews the lease. A missed beat is harmless by itself: the guard is what protects the node.
func (l *Lock) keep(ctx context.Context, node *nodes.Node) {
	for {
		select {
		case <-ctx.Done():
			// The beats come from here alone, so none can follow the release.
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
	_, err := node.Run(ctx, nodes.Command{Script: beatScript, Args: []string{node.Path(lockDir), l.token, at}})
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
		return fmt.Sprintf("lock_dir=%s lock_ours=%s%s%s", shell.Quote(held.node.Path(lockDir)), shell.Quote(ours), lookScript, guardScript)
	})
}

// Persist runs work on a node, and runs it again after a dropped connection. It raises the epoch
// first, which shuts out whatever the old connection left behind.
func (l *Lock) Persist(ctx context.Context, name string, work func() error) error {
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
		}
		err = work()
	}
	return err
}
