package changelog

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"

	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/wait"
)

// position is how far a lineage has been followed.
type position struct {
	etcdClusterID string
	revision      int64
	mark          string
}

// broken says why a member's history does not go on from a position.
type broken struct{ reason string }

func (b broken) Error() string { return b.reason }

// observed is a revision from the watch, with the leases that it names and its writes as they arrived.
type observed struct {
	Revision
	leases []int64
	pairs  []*mvccpb.KeyValue
}

// probe is the cluster's revision as measured at one time.
type probe struct {
	etcdClusterID string
	revision      int64
	time          time.Time
}

// watch is one unbroken stream from one member. The client library's watch would reconnect automatically, and so could
// continue in another history.
type watch struct {
	member    etcd.Endpoint
	client    *clientv3.Client
	ctx       context.Context
	end       context.CancelCauseFunc
	revisions chan observed
	// first is a revision that has been received, and not yet recorded.
	first *observed
}

const (
	// probeTimeout is longer than a leader election, and leaves time to switch to another member.
	probeTimeout = 3 * time.Second
	// stallTimeout is how long a watch that is behind may send nothing.
	stallTimeout = 30 * time.Second
)

func dial(ctx context.Context, member etcd.Endpoint) (*watch, probe, error) {
	client, err := member.Connect(ctx)
	if err != nil {
		return nil, probe{}, err
	}
	w := &watch{member: member, client: client, revisions: make(chan observed)}
	w.ctx, w.end = context.WithCancelCause(clientv3.WithRequireLeader(ctx))
	now, err := w.probe()
	if err != nil {
		w.close()
	}
	return w, now, err
}

func (w *watch) close() {
	w.end(nil)
	_ = w.client.Close()
}

// probe makes a linearizable read, so that a partitioned member cannot look like an idle one.
func (w *watch) probe() (probe, error) {
	ctx, cancel := context.WithTimeout(w.ctx, probeTimeout)
	defer cancel()
	asked := time.Now()
	answer, err := w.client.Get(ctx, "\x00", clientv3.WithCountOnly())
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("no answer within %s", probeTimeout)
	}
	if err != nil {
		return probe{}, fmt.Errorf("etcd at %s: %w", w.member.URL, err)
	}
	return probe{strconv.FormatUint(answer.Header.GetClusterId(), 16), answer.Header.GetRevision(), asked}, nil
}

// watchFrom proves that a member has the history up to a position, by reading that revision again.
func watchFrom(ctx context.Context, member etcd.Endpoint, from position) (*watch, error) {
	w, now, err := dial(ctx, member)
	if err != nil {
		return nil, err
	}
	if err := w.prove(from, now); err != nil {
		w.close()
		return nil, err
	}
	return w, nil
}

// watchFromNow learns the present revision's mark too, unless that has left no write, as in a new or restored cluster.
func watchFromNow(ctx context.Context, member etcd.Endpoint) (w *watch, at position, when time.Time, err error) {
	w, now, err := dial(ctx, member)
	if err != nil {
		return nil, at, when, err
	}
	go func() { w.end(w.stream(now.revision)) }()
	at = position{etcdClusterID: now.etcdClusterID, revision: now.revision}
	select {
	case first := <-w.revisions:
		if first.Number == now.revision {
			at.mark = first.mark()
		} else {
			w.first = &first
		}
	case <-w.ctx.Done():
		defer w.close()
		return nil, at, when, context.Cause(w.ctx)
	case <-time.After(time.Second):
	}
	return w, at, now.time, nil
}

func (w *watch) prove(from position, now probe) error {
	switch {
	case now.etcdClusterID != from.etcdClusterID:
		return broken{"the cluster was restored or re-created"}
	case now.revision < from.revision:
		return broken{fmt.Sprintf("the cluster went back from revision %d to %d", from.revision, now.revision)}
	case from.mark == "":
		go func() { w.end(w.stream(from.revision + 1)) }()
		// Any first response shows that etcd has not compacted the revision.
		if now.revision == from.revision {
			return nil
		}
	default:
		go func() { w.end(w.stream(from.revision)) }()
	}
	select {
	case first := <-w.revisions:
		if from.mark == "" {
			w.first = &first
		} else if first.Number != from.revision || first.mark() != from.mark {
			return broken{fmt.Sprintf("the cluster's write at revision %d differs from the change log's, as after a restore", from.revision)}
		}
		return nil
	case <-w.ctx.Done():
		return context.Cause(w.ctx)
	case <-time.After(stallTimeout):
		if now.revision == from.revision {
			return broken{fmt.Sprintf("etcd has compacted revision %d", from.revision)}
		}
		return fmt.Errorf("etcd at %s: the watch sent nothing for %s", w.member.URL, stallTimeout)
	}
}

// stream sends whole revisions. Fragments keep a large batch from arriving as one message.
func (w *watch) stream(start int64) error {
	stream, err := pb.NewWatchClient(w.client.ActiveConnection()).Watch(w.ctx, grpc.MaxCallRecvMsgSize(math.MaxInt32))
	if err != nil {
		return fmt.Errorf("etcd at %s: %w", w.member.URL, err)
	}
	r := relay{request: stream.Send, start: start, emit: func(o observed) {
		select {
		case w.revisions <- o:
		case <-w.ctx.Done():
		}
	}}
	for err = r.create(0, start); err == nil; {
		var response *pb.WatchResponse
		if response, err = stream.Recv(); err == nil {
			err = r.receive(response)
		}
	}
	if errors.As(err, new(broken)) {
		return err
	}
	return fmt.Errorf("etcd at %s: %w", w.member.URL, err)
}

// probeEvery ends the watch at the first probe that fails.
func (w *watch) probeEvery(interval time.Duration) <-chan probe {
	probes := make(chan probe)
	go func() {
		for w.ctx.Err() == nil {
			p, err := w.probe()
			if err != nil {
				w.end(err)
				return
			}
			select {
			case probes <- p:
			case <-w.ctx.Done():
			}
			_ = wait.Sleep(w.ctx, interval)
		}
	}()
	return probes
}

// leaseTTL returns what the lease was granted with, or else leaseEnded or leaseUnknown.
func (w *watch) leaseTTL(id int64) int64 {
	ctx, cancel := context.WithTimeout(w.ctx, probeTimeout)
	defer cancel()
	answer, err := w.client.TimeToLive(ctx, clientv3.LeaseID(id))
	switch {
	case err != nil:
		return leaseUnknown
	case answer.GrantedTTL <= 0:
		return leaseEnded
	}
	return answer.GrantedTTL
}
